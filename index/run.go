package index

import (
	"hash/maphash"
	"slices"

	"github.com/beacon/beacon/qmail"
)

// change is what a row does. The values are those on disk.
type change uint8

const (
	putTell change = iota
	removeTell
	addAck
	forgetAck
)

// row is one change to a mailbox's order or acks.
type row struct {
	Entry
	box      box
	reach    Offset // The highest offset in this row and its mailbox's earlier rows in the run.
	previous rowID  // The mailbox's row before this one.
	change   change
	device   qmail.Device
}

// rowID is one more than an index into a run's rows or names, so that zero means none.
type rowID int32

// rowCount numbers the rows of all runs since Open.
type rowCount int64

// name is a GUID within a mailbox.
type name struct {
	box  box
	guid qmail.GUID
}

// placement is where a name was last put. Only the mailbox's order says whether it is still there.
type placement struct {
	offset Offset
	sender qmail.Mailbox
}

// naming gives a name its placement, or takes it away.
type naming struct {
	name
	placement
	purged bool
}

// hashSeed is random, so that no sender can aim at collisions or false positives.
var hashSeed = maphash.MakeSeed()

func (n name) hash() uint32 { return uint32(maphash.Comparable(hashSeed, n)) }
func (b box) hash() uint32  { return uint32(maphash.Comparable(hashSeed, b)) }

// run is the changes since the run before it. They hold no pointers, so the collector skips them.
type run struct {
	start      Offset
	checkpoint Checkpoint
	before     rowCount // The rows of all earlier runs.
	rows       []row
	newest     table // Each mailbox's last row.
	names      []naming
	named      table // Each name's last naming.
}

func newRun(after Checkpoint) *run {
	r := &run{start: after.End, checkpoint: after}
	r.newest.reserve(1)
	r.named.reserve(1)
	return r
}

// successor returns an empty run with this one's capacity. The rows are not reused, since readers
// keep them after they have let go of the lock.
func (r *run) successor() *run {
	next := &run{rows: make([]row, 0, cap(r.rows)), names: make([]naming, 0, cap(r.names)), newest: r.newest, named: r.named}
	next.newest.empty()
	next.named.empty()
	return next
}

func (r *run) end() rowCount { return r.before + rowCount(len(r.rows)) }

func (r *run) findBox(b box, hash uint32) *cell {
	return r.newest.find(hash, func(id rowID) bool { return r.rows[id-1].box == b })
}

func (r *run) findName(n name, hash uint32) *cell {
	return r.named.find(hash, func(id rowID) bool { return r.names[id-1].name == n })
}

// makeRoom grows a slice of a run in few steps, and not far past a full run. The quarters by which
// append grows it were a fourth of a replay's time.
func makeRoom[T any](s []T, more, runSize int) []T {
	if len(s)+more <= cap(s) || len(s) >= runSize {
		return s
	}
	return append(make([]T, 0, min(8*len(s), runSize+runSize/16)+more), s...)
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
	r.named.reserve(len(b.names))
	for _, n := range b.names {
		hash := n.hash()
		r.named.replace(r.findName(n.name, hash), hash, rowID(len(r.names)+1))
		r.names = append(r.names, n)
	}
	r.checkpoint = c
}

// chain is a mailbox's rows in one run, from its newest back to just after another. It can be read without a lock.
type chain struct {
	rows          []row
	newest, after rowID
}

// appendTo appends the rows, oldest first.
func (c chain) appendTo(rows []row) []row {
	start := len(rows)
	for id := c.newest; id > c.after; id = c.rows[id-1].previous {
		rows = append(rows, c.rows[id-1])
	}
	slices.Reverse(rows[start:])
	return rows
}

// since cuts off the rows of which none reaches an offset. It fails if more than limit would remain.
func (c chain) since(from Offset, limit int) (_ chain, ok bool) {
	for c.after = c.newest; c.after != 0 && c.rows[c.after-1].reach >= from; c.after = c.rows[c.after-1].previous {
		if limit--; limit < 0 {
			return c, false
		}
	}
	return c, true
}
