package index

import (
	"bytes"
	"slices"

	"github.com/beacon/beacon/qmail"
)

// Scan visits a mailbox's Tells from an offset on, in order and as of one moment, until visit
// returns false. The caller passes an offset at or after the horizon.
func (x *Index) Scan(m qmail.Mailbox, from Offset, visit func(Entry, Devices) bool) error {
	b := boxOf(m)
	x.mu.RLock()
	// The iterator is taken under the lock so that it is neither older nor newer than the runs.
	it, err := x.iterators.get()
	if err != nil {
		x.mu.RUnlock()
		return err
	}
	defer x.iterators.put(it)
	it.rows = it.rows[:0]
	hash := b.hash()
	for _, r := range slices.Backward(x.runs) {
		it.rows = r.collect(it.rows, r.findBox(b, hash).id, from)
	}
	inPebble := from < x.runs[0].start
	x.mu.RUnlock()

	it.key = appendTellKey(it.key[:0], b, from)
	f := folder{visit: visit}
	recent := settle(it.rows)
	for valid := inPebble && it.SeekPrefixGE(it.key); valid; valid = it.Next() {
		stored, ok := decodeRow(it.Key(), it.Value())
		if !ok {
			return x.badKey(it.Iterator)
		}
		overridden := false
		for ; len(recent) > 0 && compareRows(&recent[0], &stored) <= 0; recent = recent[1:] {
			overridden = compareRows(&recent[0], &stored) == 0
			f.add(&recent[0])
		}
		if !overridden {
			f.add(&stored)
		}
		if f.stopped {
			return nil
		}
	}
	if err := it.Error(); err != nil {
		return err
	}
	for i := range recent {
		f.add(&recent[i])
	}
	f.flush()
	return nil
}

// folder turns rows in key order into Tells with their acks.
type folder struct {
	visit   func(Entry, Devices) bool
	entry   Entry
	acked   Devices
	holding bool
	stopped bool
}

func (f *folder) add(r *row) {
	switch {
	case r.removed:
	case r.slot == tellSlot:
		f.flush()
		f.entry, f.acked, f.holding = r.Entry, Devices{}, true
	case r.Offset == f.entry.Offset:
		f.acked.Add(r.slot.device())
	}
}

func (f *folder) flush() {
	if f.holding && !f.stopped {
		f.stopped = !f.visit(f.entry, f.acked)
	}
}

// Lookup finds the Tell that a mailbox holds under a GUID. For nearly every GUID that it does not
// hold, the answer comes from memory.
func (x *Index) Lookup(m qmail.Mailbox, guid qmail.GUID) (Holding, bool, error) {
	n := name{boxOf(m), guid}
	hash := n.hash()
	if !x.filters.mayHold(hash) {
		return Holding{}, false, nil
	}
	x.mu.RLock()
	horizon := x.runs[len(x.runs)-1].checkpoint.Horizon
	for _, r := range slices.Backward(x.runs) {
		if id := r.findName(n, uint32(hash)).id; id != 0 {
			h := r.holdings[id-1].Holding
			x.mu.RUnlock()
			return h, h.Offset >= horizon, nil
		}
	}
	it, err := x.iterators.get()
	x.mu.RUnlock()
	if err != nil {
		return Holding{}, false, err
	}
	defer x.iterators.put(it)
	if it.key = n.appendKey(it.key[:0]); !it.SeekPrefixGE(it.key) || !bytes.Equal(it.Key(), it.key) {
		return Holding{}, false, it.Error()
	}
	h, ok := decodeHolding(it.Value())
	if !ok {
		return Holding{}, false, x.badKey(it.Iterator)
	}
	return h, h.Offset >= horizon, nil
}

// CountAtMost returns a number that a mailbox's Tells do not exceed, from memory alone.
func (x *Index) CountAtMost(m qmail.Mailbox) int { return x.filters.countAtMost(boxOf(m)) }
