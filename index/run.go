package index

import (
	"cmp"
	"hash/maphash"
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

// rowID is one more than an index into a run's rows or holdings, so that zero means none.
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

// hashSeed is random, so that no sender can aim at collisions or false positives.
var hashSeed = maphash.MakeSeed()

func (n name) hash() uint64 { return maphash.Comparable(hashSeed, n) }
func (b box) hash() uint32  { return uint32(maphash.Comparable(hashSeed, b)) }

type namedHolding struct {
	name
	Holding
}

// run is the changes since the run before it. It holds no pointers, so the collector skips it.
type run struct {
	start      Offset
	checkpoint Checkpoint
	rows       []row
	newest     table // Each mailbox's last row.
	holdings   []namedHolding
	named      table // Each name's last holding.
}

func newRun(after Checkpoint) *run {
	r := &run{start: after.End, checkpoint: after}
	r.newest.reserve(1)
	r.named.reserve(1)
	return r
}

func (r *run) empty() {
	r.rows, r.holdings = r.rows[:0], r.holdings[:0]
	r.newest.empty()
	r.named.empty()
}

func (r *run) findBox(b box, hash uint32) *cell {
	return r.newest.find(hash, func(id rowID) bool { return r.rows[id-1].box == b })
}

func (r *run) findName(n name, hash uint32) *cell {
	return r.named.find(hash, func(id rowID) bool { return r.holdings[id-1].name == n })
}

func (r *run) add(b *Batch, c Checkpoint) {
	r.newest.reserve(len(b.rows))
	for _, added := range b.rows {
		hash := added.box.hash()
		added.reach = added.Offset
		added.previous = r.newest.replace(r.findBox(added.box, hash), hash, rowID(len(r.rows)+1))
		if added.previous != 0 {
			added.reach = max(added.reach, r.rows[added.previous-1].reach)
		}
		r.rows = append(r.rows, added)
	}
	r.named.reserve(len(b.holdings))
	for _, h := range b.holdings {
		hash := uint32(h.hash())
		r.named.replace(r.findName(h.name, hash), hash, rowID(len(r.holdings)+1))
		r.holdings = append(r.holdings, h)
	}
	r.checkpoint = c
}

// collect appends a mailbox's rows from an offset on, the newest first. It stops where no earlier
// row can reach that offset, so the end of a deep mailbox is as cheap as an empty one.
func (r *run) collect(into []row, newest rowID, from Offset) []row {
	for id := newest; id != 0 && r.rows[id-1].reach >= from; id = r.rows[id-1].previous {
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
