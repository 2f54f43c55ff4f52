package index

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/beacon/beacon/index/internal/lsm"
)

// sortKey is 40 bits to sort by, above a rowID. Plain numbers sort several times faster than
// anything that takes a comparison function.
type sortKey uint64

const (
	rowIDBits  = 24
	maxRunSize = 1 << 22 // It leaves a sortKey room for the batch that fills the run.
)

func (k sortKey) rank() uint64 { return uint64(k >> rowIDBits) }
func (k sortKey) id() rowID    { return rowID(k & (1<<rowIDBits - 1)) }

func (t *table) sorted(rank func(rowID) uint64) []sortKey {
	keys := make([]sortKey, 0, t.used)
	for _, c := range t.cells {
		if c.id != 0 {
			keys = append(keys, sortKey(rank(c.id))<<rowIDBits|sortKey(c.id))
		}
	}
	slices.Sort(keys)
	return keys
}

// eachMailbox visits the run's mailboxes in the order of their keys, with their rows oldest first.
func (r *run) eachMailbox(visit func(box, []row) error) error {
	var rows []row
	for _, k := range r.newest.sorted(func(id rowID) uint64 { return uint64(r.rows[id-1].box) }) {
		rows = chain{rows: r.rows, newest: k.id()}.appendTo(rows[:0])
		if err := visit(box(k.rank()), rows); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) sortedNames() []sortKey {
	keys := r.named.sorted(func(id rowID) uint64 { return be.Uint64(r.names[id-1].guid[:]) >> rowIDBits })
	byName := func(a, b sortKey) int {
		x, y := &r.names[a.id()-1], &r.names[b.id()-1]
		if x.guid == y.guid {
			return cmp.Compare(x.box, y.box)
		}
		return bytes.Compare(x.guid[:], y.guid[:])
	}
	for rest := keys; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].rank() == rest[0].rank() {
			n++
		}
		slices.SortFunc(rest[:n], byName)
		rest = rest[n:]
	}
	return keys
}

func (r *run) writeGUIDs(w lsm.Writer) (err error) {
	var key, value []byte
	for _, k := range r.sortedNames() {
		n := &r.names[k.id()-1]
		if key, value = n.appendKey(key[:0]), n.appendValue(value[:0]); n.purged {
			err = w.Delete(key)
		} else {
			err = w.Set(key, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
