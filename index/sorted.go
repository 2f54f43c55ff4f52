package index

import (
	"bytes"
	"slices"
)

// keyWriter takes keys in order.
type keyWriter interface {
	Set(key, value []byte) error
	Delete(key []byte) error
}

// place is a mailbox above a rowID. Plain numbers sort several times faster than anything that
// takes a comparison function.
type place uint64

const (
	rowIDBits  = 24
	maxRunSize = 1 << 22 // It leaves a place room for the batch that fills the run.
)

func (p place) box() box  { return box(p >> rowIDBits) }
func (p place) id() rowID { return rowID(p & (1<<rowIDBits - 1)) }

// sortedByBox lists a table's rows in the order of their mailboxes.
func sortedByBox(t *table, boxOf func(rowID) box) []place {
	places := make([]place, 0, t.used)
	for _, c := range t.cells {
		if c.id != 0 {
			places = append(places, place(boxOf(c.id))<<rowIDBits|place(c.id))
		}
	}
	slices.Sort(places)
	return places
}

func (r *run) writeOrder(w keyWriter) error {
	var rows []row
	var key, value []byte
	for _, newest := range sortedByBox(&r.newest, func(id rowID) box { return r.rows[id-1].box }) {
		rows = settle(r.collect(rows[:0], newest.id(), 0))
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
	byGUID := func(a, b place) int { return bytes.Compare(r.holdings[a.id()-1].guid[:], r.holdings[b.id()-1].guid[:]) }
	var key, value []byte
	for places := sortedByBox(&r.named, func(id rowID) box { return r.holdings[id-1].box }); len(places) > 0; {
		n := 1
		for n < len(places) && places[n].box() == places[0].box() {
			n++
		}
		slices.SortFunc(places[:n], byGUID)
		for _, p := range places[:n] {
			h := &r.holdings[p.id()-1]
			key, value = h.appendKey(key[:0]), h.appendValue(value[:0])
			if err := w.Set(key, value); err != nil {
				return err
			}
		}
		places = places[n:]
	}
	return nil
}
