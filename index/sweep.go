package index

import (
	"bytes"

	"github.com/beacon/beacon/index/internal/lsm"
)

// Expired Tells cost a reader nothing, since reads start at the horizon; they only take space.
// Pebble has no compaction filter, and deleting each key costs more than writing it did. So the
// sweep copies what is live in one slice of keys after another into a table that replaces the slice.
const sweepSliceBytes = 4 << 20

// sweep is a pass over all keys.
type sweep struct {
	horizon Offset
	next    []byte // Where the next slice starts; nil between passes.
}

// sweepDue reports whether half of the index has expired, so that a Tell is copied about once in its life.
func sweepDue(c Checkpoint, swept Offset) bool {
	return c.Horizon > swept && c.Horizon-swept >= c.End-c.Horizon
}

func (w *worker) sweepSlice() error {
	s, horizon := &w.sweep, w.written.Horizon
	if s.next == nil {
		s.horizon, s.next = horizon, []byte{guidSpace}
	}
	start, end := s.next, []byte(nil)
	err := w.db.Replace(start, func(table lsm.Writer) (_ []byte, err error) {
		end, err = w.copyLive(table, start, horizon)
		return end, err
	})
	if err != nil {
		return err
	}
	switch s.next = end; end[0] {
	case guidSpace + 1:
		s.next = []byte{mailboxSpace}
	case mailboxSpace + 1:
		s.next, w.written.swept = nil, s.horizon
		w.copyHeadsAnew() // The copies were right for readers all along, but have the expired Tells too.
	}
	var key []byte
	return w.publish(0, func(b box) bool {
		key = b.appendKey(key[:0])
		return bytes.Compare(key, start) >= 0 && bytes.Compare(key, end) < 0
	})
}

// copyLive copies one slice of one key space, and returns the key that it ends before.
func (x *Index) copyLive(w lsm.Writer, start []byte, horizon Offset) ([]byte, error) {
	it, err := x.iterator()
	if err != nil {
		return nil, err
	}
	defer it.Release()
	m := &mailbox{index: x}
	if m.it, err = x.iterator(); err != nil {
		return nil, err
	}
	defer m.it.Release()
	var prefix, scratch []byte
	var rows []row
	for size, valid := 0, it.SeekGE(start); valid && it.Key()[0] == start[0] && err == nil; valid = it.Next() {
		key := it.Key()
		if next := key[:prefixSize(key)]; size < sweepSliceBytes {
			prefix = append(prefix[:0], next...)
		} else if !bytes.Equal(next, prefix) { // Pebble replaces whole prefixes only.
			return bytes.Clone(next), nil
		}
		var value []byte
		value, err = it.ValueAndErr()
		switch size += len(key) + len(value); {
		case err != nil:
		case key[0] == guidSpace:
			if p, ok := decodePlacement(key, value); !ok {
				err = x.badKey(it, key)
			} else if p.offset >= horizon {
				err = w.Set(key, value)
			}
		case len(key) == headKeySize:
			if rows, err = m.load(decodeBox(key[1:]), value, rows); err == nil {
				err = m.trim(horizon)
			}
			if err == nil {
				scratch, err = m.writeAll(w, scratch)
			}
		}
	}
	if err == nil {
		err = it.Error()
	}
	return []byte{start[0] + 1}, err
}

// load makes the mailbox what a head says, with the given memory for its rows.
func (m *mailbox) load(b box, head []byte, rows []row) ([]row, error) {
	rows, err := m.decodeHead(b, head, rows[:0])
	if err != nil {
		return rows, err
	}
	return rows, m.apply(rows)
}

// trim tidies the mailbox, and also takes the expired Tells out of the chunk that has the horizon.
func (m *mailbox) trim(horizon Offset) error {
	if err := m.tidy(horizon); err != nil || len(m.chunks) == 0 || m.chunks[0].first >= horizon {
		return err
	}
	b, err := m.edit(&m.chunks[0])
	if err != nil {
		return err
	}
	for b.entries[0].Offset < horizon {
		b.remove(0)
	}
	m.chunks[0].summarize()
	return nil
}
