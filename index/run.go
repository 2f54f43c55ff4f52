package index

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/beacon/beacon/qmail"
)

// slot tells a Tell's row from the rows of its acks, and sorts as their keys do.
type slot uint16

const tellSlot slot = 0

func ackSlot(d qmail.Device) slot   { return slot(d) + 1 }
func (s slot) device() qmail.Device { return qmail.Device(s - 1) }

// row sets or removes one order key.
type row struct {
	Entry
	box      box
	reach    Offset // The highest offset in this row and its mailbox's earlier rows in the run.
	previous rowID  // The mailbox's row before this one.
	slot     slot
	removed  bool
}

// rowID is one more than an index into a run's rows, so that zero means none.
type rowID int32

func compareRows(a, b *row) int {
	if a.Offset != b.Offset {
		return cmp.Compare(a.Offset, b.Offset)
	}
	return cmp.Compare(a.slot, b.slot)
}

// name is a GUID within a mailbox.
type name struct {
	box  box
	guid qmail.GUID
}

type namedHolding struct {
	name
	Holding
}

// run is the changes since the run before it. It holds no pointers, so the collector skips it.
type run struct {
	start      Offset
	checkpoint Checkpoint
	rows       []row
	newest     map[box]rowID
	holdings   []namedHolding
	named      map[name]int32 // The latest of each name in holdings.
}

func newRun(after Checkpoint) *run {
	return &run{start: after.End, checkpoint: after, newest: map[box]rowID{}, named: map[name]int32{}}
}

func (r *run) empty() {
	r.rows, r.holdings = r.rows[:0], r.holdings[:0]
	clear(r.newest)
	clear(r.named)
}

func (r *run) add(b *Batch, c Checkpoint) {
	for _, added := range b.rows {
		added.reach, added.previous = added.Offset, r.newest[added.box]
		if added.previous != 0 {
			added.reach = max(added.reach, r.rows[added.previous-1].reach)
		}
		r.rows = append(r.rows, added)
		r.newest[added.box] = rowID(len(r.rows))
	}
	for _, h := range b.holdings {
		r.named[h.name] = int32(len(r.holdings))
		r.holdings = append(r.holdings, h)
	}
	r.checkpoint = c
}

// collect appends a mailbox's rows from an offset on, the newest first. It stops where no earlier
// row can reach that offset, so the end of a deep mailbox is as cheap as an empty one.
func (r *run) collect(into []row, b box, from Offset) []row {
	for id := r.newest[b]; id != 0 && r.rows[id-1].reach >= from; id = r.rows[id-1].previous {
		if r.rows[id-1].Offset >= from {
			into = append(into, r.rows[id-1])
		}
	}
	return into
}

// settle puts rows of one mailbox, collected newest first, in key order and keeps the last change to each key.
func settle(rows []row) []row {
	if len(rows) < 2 {
		return rows
	}
	for i := range rows {
		rows[i].previous = rowID(i) // The link is spent, and serves as the row's age.
	}
	slices.SortFunc(rows, func(a, b row) int {
		if c := compareRows(&a, &b); c != 0 {
			return c
		}
		return cmp.Compare(a.previous, b.previous)
	})
	return slices.CompactFunc(rows, func(a, b row) bool { return compareRows(&a, &b) == 0 })
}

// keyWriter takes keys in order.
type keyWriter interface {
	Set(key, value []byte) error
	Delete(key []byte) error
}

func (r *run) writeOrder(w keyWriter) error {
	boxes := make([]box, 0, len(r.newest))
	for b := range r.newest {
		boxes = append(boxes, b)
	}
	slices.Sort(boxes)
	var rows []row
	var key, value []byte
	for _, b := range boxes {
		rows = settle(r.collect(rows[:0], b, 0))
		for i := range rows {
			var err error
			if key = rows[i].appendKey(key[:0]); rows[i].removed {
				err = w.Delete(key)
			} else {
				value = rows[i].appendValue(value[:0])
				err = w.Set(key, value)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) writeGUIDs(w keyWriter) error {
	type place struct {
		head  uint64 // The key's first bytes, which nearly always decide.
		index int32
	}
	order := make([]place, 0, len(r.named))
	for n, i := range r.named {
		order = append(order, place{uint64(n.box)<<24 | uint64(be.Uint32(n.guid[:])>>8), i})
	}
	slices.SortFunc(order, func(a, b place) int {
		if a.head != b.head {
			return cmp.Compare(a.head, b.head)
		}
		return bytes.Compare(r.holdings[a.index].guid[:], r.holdings[b.index].guid[:])
	})
	var key, value []byte
	for _, p := range order {
		h := &r.holdings[p.index]
		key, value = h.appendKey(key[:0]), h.appendValue(value[:0])
		if err := w.Set(key, value); err != nil {
			return err
		}
	}
	return nil
}
