package engine

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/index"
)

// projection is what the log's events add up to: the index, the state and the counts. It changes
// only by apply, whoever decided the events.
type projection struct {
	opts    *Options
	dir     *directory
	events  *eventLog
	applied func(*draft) // Wakes the watchers. Nil in a replay.
	maxRows int          // At which a replay gives up, if it is not zero.

	// Locks are taken in this order.
	snapshots sync.RWMutex // Shared by long reads of the index, which must not see it closed.
	drafting  turn         // Held from begin to end. It guards the four fields from state on.
	reading   sync.RWMutex // Shared by requests' reads.

	index  *index.Index // Changes only under all three. Nil while it is being rebuilt, and after close.
	state  state
	blocks blockList
	draft  draft
	// lastRetirement is the end of the latest draft that forgot acks.
	lastRetirement Offset

	view       atomic.Pointer[view]
	visible    visibleEnd
	holdsTells atomic.Bool
	oldest     atomic.Int64 // The running time of the oldest publication, while it holds Tells.
	closed     atomic.Bool

	delivered, rebuilds atomic.Uint64

	indexFault   error  // Why open could not use the index that it found.
	scratchIndex string // The temporary index of a read-only engine, if it needed one.
}

func newProjection(dir *directory, events *eventLog, opts *Options) *projection {
	p := &projection{opts: opts, dir: dir, events: events, drafting: make(turn, 1)}
	p.view.Store(&view{})
	return p
}

// begin opens the draft. Nothing else changes the projection until end.
func (p *projection) begin() *draft {
	p.drafting.Lock()
	p.draft.reset(p.index, p.state)
	return &p.draft
}

func (p *projection) end() { p.drafting.Unlock() }

// apply makes the open draft visible, once its events are durable up to end, and leaves an empty
// one open. It does no I/O and cannot fail.
func (p *projection) apply(end Offset) {
	d := &p.draft
	p.setState(d.state) // Before the index may sweep what a new horizon hides.
	if p.index != nil {
		p.index.Apply(&d.changes, p.checkpoint(end))
	}
	for _, edit := range d.blocks {
		p.blocks.apply(edit)
	}
	if len(d.retired) > 0 {
		p.lastRetirement = end
	}
	p.visible.advance(end)
	p.delivered.Add(uint64(len(d.tells)))
	if p.applied != nil {
		p.applied(d)
	}
	d.reset(p.index, p.state)
}

func (p *projection) setState(s state) {
	if s.view != p.state.view {
		p.view.Store(new(s.view))
		if p.applied != nil { // A replay shares the log, but is behind.
			p.events.expired.Store(uint64(s.horizon))
		}
	}
	if !p.state.holdsTells() {
		p.noteOldest(s.running)
	}
	p.holdsTells.Store(s.holdsTells())
	p.state = s
}

func (p *projection) noteOldest(published time.Duration) { p.oldest.Store(int64(published)) }

func (p *projection) checkpoint(end Offset) index.Checkpoint {
	epoch, _ := p.events.EpochAt(end - 1)
	return index.Checkpoint{Epoch: epoch, End: index.Offset(end), Horizon: index.Offset(p.state.horizon)}
}

func (p *projection) horizon() Offset { return p.view.Load().horizon }

// read runs a short read until nothing expired, and no damage came to light, while it ran.
func (p *projection) read(read func(*index.Index, *view) error) error {
	p.reading.RLock()
	defer p.reading.RUnlock()
	if p.index == nil {
		return p.unavailable()
	}
	for {
		v := p.view.Load()
		if err := read(p.index, v); v == p.view.Load() && !errors.Is(err, errDamaged) {
			return err
		}
	}
}

// list leaves out the Tells that are known to be damaged.
func (p *projection) list(x *index.Index, q index.Query, into *index.Listing) error {
	q.Skip = p.events.damage.known()
	return x.List(&q, into)
}

// withSnapshot runs a long read of the index without holding up any request.
func (p *projection) withSnapshot(read func(*index.Snapshot) error) error {
	p.snapshots.RLock()
	defer p.snapshots.RUnlock()
	if p.index == nil {
		return p.unavailable()
	}
	s, err := p.index.Snapshot()
	if err != nil {
		return err
	}
	err = read(s)
	_ = s.Close() // It repeats the error of the read, if any.
	return err
}

// unavailable says why there is no index.
func (p *projection) unavailable() error {
	if p.closed.Load() {
		return ErrClosed
	}
	return errRebuilding
}

func (p *projection) report(s *Stats) {
	s.Delivered, s.IndexRebuilds, s.Horizon = p.delivered.Load(), p.rebuilds.Load(), p.horizon()
	if p.holdsTells.Load() {
		s.OldestTellAge = max(0, s.RunningTime-time.Duration(p.oldest.Load()))
	}
	p.reading.RLock()
	defer p.reading.RUnlock()
	if p.index == nil {
		s.Refusal = p.unavailable()
		return
	}
	s.IndexBytes, s.Tells = p.index.DiskBytes(), p.index.Tells()
	if s.Refusal == nil && p.index.Err() != nil {
		s.Refusal = p.index.Pace(0)
	}
}
