package engine

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// maxBatchRows bounds a batch's memory. One write can change tens of thousands of index rows: a
// retry to 255 recipients carries all their acks along.
const maxBatchRows = 1 << 15

// decider turns writes into events that carry every decision, a batch at a time.
type decider struct {
	opts       *Options
	clock      *runningClock
	projection *projection
	journal    journal
	queue      *queue
	commits    atomic.Uint64
	created    time.Time // Reading the time since then costs half as much as time.Now.

	mu    turn // Held from deciding a batch until it is applied. It guards batch and journal.
	batch batch
}

func newDecider(p *projection, j journal, clock *runningClock, opts *Options) *decider {
	d := &decider{opts: opts, clock: clock, projection: p, journal: j, created: time.Now(), mu: make(turn, 1)}
	d.queue = newQueue(d.commitWrites)
	return d
}

// batch is decided events that are not durable yet, with the draft of what they will change.
type batch struct {
	*draft
	wall   time.Time
	events log.Batch

	// Scratch memory.
	encoded []byte
	event   Event // The one being decided.
	held    Event // A held Tell that it is compared with.
	heldBuf []byte
}

// add stamps an event and gives it its offset. After an error the batch is as it was.
func (b *batch) add(ev *Event) error {
	ev.Time, ev.Running = b.wall, b.state.running
	b.encoded = ev.append(b.encoded[:0])
	ev.Offset, ev.size = b.events.End(), uint32(len(b.encoded))
	if err := b.draft.add(ev); err != nil {
		return err
	}
	b.events.Add(b.encoded)
	return nil
}

// commit is the one way of every change. It makes what decide adds durable and only then visible:
// a cursor handed out before the sync could name a Tell that a crash takes back.
func (d *decider) commit(decide func(*batch) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	b := &d.batch
	b.draft = d.projection.begin()
	defer d.projection.end()
	b.wall, b.state.running = time.UnixMilli(d.opts.Clock.Wall().UnixMilli()), d.clock.now() // As the log will have it.
	b.events.Reset(d.journal.next())
	if err := decide(b); err != nil || b.events.Empty() {
		return err
	}
	start := time.Now()
	if err := d.journal.append(b); err != nil {
		return err
	}
	if b.commit.Sync = time.Since(start); b.commit.Writes > 0 {
		d.commits.Add(1)
	}
	d.projection.apply(b.events.End())
	return nil
}

// commitWrites decides the writes in order and makes them durable, in one batch unless they are huge.
func (d *decider) commitWrites(writes []*Write) {
	for len(writes) > 0 {
		var taken int
		err := d.commit(func(b *batch) error {
			taken = d.decideWrites(b, writes)
			b.commit.Writes = taken
			return nil
		})
		// Even a write that added no event may have been decided by one that is now void.
		for i := 0; i < taken && err != nil; i++ {
			writes[i].Err = err
		}
		writes = writes[taken:]
	}
}

// decideWrites adds writes to the batch until it is full, and returns how many it took.
func (d *decider) decideWrites(b *batch, writes []*Write) int {
	refusal := d.refusal(b)
	for i, w := range writes {
		if b.changes.Len() >= maxBatchRows {
			return i
		}
		w.Outcomes, w.AckResults = w.Outcomes[:0], w.AckResults[:0]
		began := time.Since(d.created)
		switch {
		case refusal != nil && (!d.opts.ReadOnly || !w.Publication.Preview || b.index == nil):
			w.Err = refusal
		case w.isPublication():
			w.Err = d.decidePublication(b, w)
		default:
			w.Err = d.decideAcks(b, w)
		}
		w.Took = time.Since(d.created) - began
	}
	return len(writes)
}

// refusal says why no event that changes the index can be taken now. It waits while the index is
// too far behind.
func (d *decider) refusal(b *batch) error {
	switch {
	case b.index == nil:
		return d.projection.unavailable()
	case d.opts.ReadOnly:
		return errReadOnly
	}
	if err := d.journal.refusesAll(); err != nil {
		return err
	}
	if err := b.index.Pace(0); err != nil {
		return fmt.Errorf("%w: %w", ErrDisk, err)
	}
	return nil
}

func (d *decider) retire(m qmail.Mailbox, device qmail.Device) (acks int, err error) {
	err = d.commit(func(b *batch) error {
		if err := d.refusal(b); err != nil {
			return err
		}
		err := b.add(&Event{Kind: RetirementEvent, Mailbox: m, Device: device})
		if acks = b.changes.Len(); acks > maxRetiredAcks {
			return fmt.Errorf("device %d has %d acks, and no more than %d can be forgotten at once", device, acks, maxRetiredAcks)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return acks, nil
}

// addState adds an event that restates the state.
func (b *batch) addState(kind EventKind, s state) error {
	ev := s.event(kind, b.wall)
	return b.add(&ev)
}

// logTime carries the running time forward.
func (d *decider) logTime() error {
	return d.commit(func(b *batch) error { return b.addState(ClockEvent, b.state) })
}

func (d *decider) resetCursors() error {
	return d.commit(func(b *batch) error {
		after := b.state
		after.reset = resetID(random64())
		return b.addState(ResetEvent, after)
	})
}

// expire logs a horizon and the running time. When no Tell is left it expires the whole log, and
// begins a segment so that all others can go; but it logs nothing if settled says that this is done.
// The horizon counts only if the retention is still the one under which it was found.
func (d *decider) expire(horizon Offset, foundUnder loggedRetention, settled func(horizon Offset) bool) error {
	return d.commit(func(b *batch) error {
		after := b.state
		if after.retention == foundUnder {
			after.horizon = max(after.horizon, horizon)
		}
		if !after.holdsTells() {
			if !b.state.holdsTells() && settled(b.state.horizon) && !d.projection.blocks.worn {
				return nil
			}
			after.horizon = d.journal.seal()
			b.events.Reset(d.journal.next())
		}
		if err := b.carryBlocks(&d.projection.blocks, after.horizon); err != nil {
			return err
		}
		if after.blocksAt = b.state.blocksAt; after.horizon > b.state.horizon {
			return b.addState(ExpiryEvent, after)
		}
		return b.addState(ClockEvent, after)
	})
}
