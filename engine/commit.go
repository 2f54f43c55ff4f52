package engine

import (
	"fmt"
	"time"

	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// maxBatchRows bounds a batch's memory. One write can change tens of thousands of index rows: a
// retry to 255 recipients carries all their acks along.
const maxBatchRows = 1 << 15

// batch is decided events that are not durable yet. The engine has one, which it reuses.
type batch struct {
	wall    time.Time
	state   state // As it will be after the batch.
	events  log.Batch
	changes index.Batch
	encoded []byte

	// What later writes of the batch must see, since the index does not show it yet.
	published map[tellName]pendingTell
	acked     map[delivery]index.Devices
	added     []qmail.Mailbox // One for each new GUID.

	delivered []qmail.Mailbox
	event     Event    // Scratch for the event being decided,
	replaced  []Offset // and for each of its deliveries, the publication that it replaces.
	held      Event    // Scratch for reading a held Tell.
	heldBuf   []byte
}

func (e *Engine) beginLocked() *batch {
	b := &e.batch
	b.wall, b.state = e.opts.Clock.Wall(), e.state
	b.state.running = e.running()
	b.events.Reset(e.log.Next())
	b.changes.Reset()
	b.added, b.delivered = b.added[:0], b.delivered[:0]
	clear(b.acked)
	clear(b.published)
	return b
}

// add stamps an event and gives it its offset. It returns the event's size in the log.
func (b *batch) add(ev *Event) int {
	ev.Time, ev.Running = b.wall, b.state.running
	b.encoded = ev.append(b.encoded[:0])
	ev.Offset = b.events.Add(b.encoded)
	b.state.apply(ev)
	return len(b.encoded)
}

// commit decides the writes in order and makes them durable, in one batch unless they are huge. It
// appends the mailboxes that got a Tell to delivered.
func (e *Engine) commit(writes []*Write, delivered []qmail.Mailbox) []qmail.Mailbox {
	e.writer.Lock()
	defer e.writer.Unlock()
	for len(writes) > 0 {
		b := e.beginLocked()
		decided := writes[:e.decide(b, writes)]
		writes = writes[len(decided):]
		if b.events.Empty() {
			continue
		}
		start := time.Now()
		if err := e.appendLocked(b); err != nil {
			// Even a write that added no event may have been decided by one that is now void.
			for _, w := range decided {
				w.Err = err
			}
			continue
		}
		e.counters.commits.Add(1)
		e.counters.delivered.Add(uint64(len(b.delivered)))
		if e.opts.OnCommit != nil {
			e.opts.OnCommit(Commit{Writes: len(decided), Sync: time.Since(start)})
		}
		delivered = append(delivered, b.delivered...)
	}
	return delivered
}

// decide adds writes to the batch until it is full, and returns how many it took.
func (e *Engine) decide(b *batch, writes []*Write) int {
	refusal := e.writableLocked()
	for i, w := range writes {
		if b.changes.Len() >= maxBatchRows {
			return i
		}
		w.Outcomes, w.AckResults = w.Outcomes[:0], w.AckResults[:0]
		last := i == len(writes)-1
		switch {
		case refusal != nil && (!e.opts.ReadOnly || !w.Publication.Preview || e.index == nil):
			w.Err = refusal
		case w.isPublication():
			w.Err = e.decidePublication(b, w, !last)
		default:
			w.Err = e.decideAcks(b, w, !last)
		}
	}
	return len(writes)
}

// writableLocked says why no event that changes the index can be taken now.
func (e *Engine) writableLocked() error {
	switch {
	case e.index == nil:
		return e.unavailable()
	case e.opts.ReadOnly:
		return errReadOnly
	}
	if err := e.space.refusesAll(); err != nil {
		return err
	}
	if err := e.index.Pace(0); err != nil {
		return fmt.Errorf("%w: %w", ErrDisk, err)
	}
	return nil
}

// appendLocked makes a batch durable and only then visible: a cursor handed out before the sync
// could name a Tell that a crash takes back. Nothing after the sync can fail.
func (e *Engine) appendLocked(b *batch) error {
	before := e.state
	before.running = b.state.running
	b.encoded = before.appendHeader(b.encoded[:0], e.store.raida, b.wall)
	if err := e.log.Append(&b.events, b.encoded); err != nil {
		e.space.noteFailure(err)
		return fmt.Errorf("%w: %w", ErrDisk, err)
	}
	if b.state.view != before.view {
		e.view.Store(&view{b.state.horizon, b.state.reset}) // Before the index may sweep what it hides.
	}
	if !before.holdsTells() {
		e.counters.oldest.Store(int64(b.state.running))
	}
	e.counters.holdsTells.Store(b.state.holdsTells())
	e.state = b.state
	if e.index != nil {
		e.index.Apply(&b.changes, e.checkpoint(b.events.End(), b.state.horizon))
	}
	e.quotas.note(b.added)
	e.space.noteAppend(b.events.End())
	return nil
}

func (e *Engine) checkpoint(end, horizon Offset) index.Checkpoint {
	epoch, _ := e.log.EpochAt(end - 1)
	return index.Checkpoint{Epoch: index.Epoch(epoch), End: index.Offset(end), Horizon: index.Offset(horizon)}
}

// logState appends a clock, expiry or reset event, after change has had its say on the state.
func (e *Engine) logState(kind EventKind, change func(*state)) error {
	e.writer.Lock()
	defer e.writer.Unlock()
	return e.logStateLocked(kind, change)
}

func (e *Engine) logStateLocked(kind EventKind, change func(*state)) error {
	b := e.beginLocked()
	if change != nil {
		change(&b.state)
	}
	ev := b.state.event(kind, b.wall)
	b.add(&ev)
	return e.appendLocked(b)
}
