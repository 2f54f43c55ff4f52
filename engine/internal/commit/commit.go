// Package commit decides writes, and takes every change of state from its decision to its wake-ups.
//
// # The way of a write
//
//  1. Submit checks the write, does its slow look-ups on the submitter's goroutine (prepare.go), and
//     adds it to the queue (queue.go).
//  2. Lead makes the caller the leader, unless there is one. The leader takes all that is queued and
//     hands it to Journal.Route. Writes that arrive meanwhile wait for the next batch, and share its sync.
//  3. Route runs Committer.Commit on them (local.go). In a cluster it may have another node do that
//     instead (package member).
//  4. The queue's leader calls each write's Done, or leaves those of a large batch to helpers (help.go).
//
// # The steps of a commit
//
// Committer.Commit holds the projection's commit lock through all four, so commits never overlap:
//
//  1. Decide. Each write is judged against the index and the writes before it in the batch
//     (decide.go). What was decided goes into an event, and the event into the batch's draft.
//  2. Append. Journal.Append makes the batch's events durable, with one sync.
//  3. Apply. Projection.Apply makes the draft visible to readers.
//  4. Announce. Config.Announce wakes the watchers.
//
// The reaper and the operator's calls skip the queue, and run the same Commit with a decision of their own.
//
// # Invariants
//
//   - Nothing is visible before it is durable. A cursor handed out before the sync could name a Tell
//     that a crash takes back.
//   - Nothing can fail once Journal.Append has succeeded, so an accepted event is never missing from the index.
//   - If the append fails, every write of the batch gets the error, even one that added no event: it
//     may have been decided by an event that is now void.
//   - An event carries every decision, so neither a replay nor a standby needs a clock or an option.
//   - Every writer waits for the leader, so the leader does only work that its own batch bounds.
package commit

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/projection"
)

// ErrReadOnly refuses a change to a store that is only read.
var ErrReadOnly = errors.New("the store is open for reading only")

// Stats describe one durable batch.
type Stats struct {
	Writes int           // Zero for Tells that another node of a cluster decided.
	Sync   time.Duration // Of the append with its sync.
}

// Committer is safe for concurrent use.
type Committer struct {
	parts   *Parts
	queue   *queue
	commits atomic.Uint64
	created time.Time // Reading the time since then costs half as much as time.Now.

	batch Batch // The commit lock guards it. It is kept for its memory.
}

func newCommitter(parts *Parts) *Committer {
	c := &Committer{parts: parts, created: time.Now()}
	c.batch.parts = parts
	c.queue = newQueue(parts)
	return c
}

// Commit is the one way of every change that this node decides. It makes the events that decide adds
// durable, and only then visible. If decide fails or adds none, nothing happens.
func (c *Committer) Commit(decide func(*Batch) error) error {
	draft := c.parts.Projection.Begin()
	defer c.parts.Projection.End()

	b := &c.batch
	b.reset(draft)
	if err := decide(b); err != nil {
		return err
	}
	if b.Events.Empty() {
		return nil
	}

	began := time.Now()
	if err := c.parts.Journal.Append(b); err != nil {
		return err
	}
	stats := Stats{Writes: b.writes, Sync: time.Since(began)}
	if b.writes > 0 {
		c.commits.Add(1)
	}

	c.parts.Projection.Apply(b.Events.End())
	c.parts.Config.Announce(draft, stats)
	return nil
}

// Commits is how many syncs writes have shared.
func (c *Committer) Commits() uint64 { return c.commits.Load() }

// Submit queues a write; a call of Lead must follow. If it returns an error, Done is not called.
func (c *Committer) Submit(w *Write) error {
	if timeout := c.parts.Journal.WriteTimeout(); timeout > 0 {
		w.routing.Deadline = w.arrivedOrNow().Add(timeout)
	}
	if err := c.Prepare(w); err != nil {
		return err
	}
	return c.Enqueue(w)
}

// Enqueue is the second half of Submit, after Prepare.
func (c *Committer) Enqueue(w *Write) error { return c.queue.add(w) }

// Lead sees to it that the queued writes are committed, and reports whether the caller did that
// itself, which saves two switches of goroutine. It does not if there is a leader already, if the
// commit waits for helpers, or if the journal may have to wait for other nodes.
func (c *Committer) Lead() (led bool) {
	if c.parts.Journal.WriteTimeout() > 0 {
		c.queue.leadInBackground()
		return false
	}
	return c.queue.lead()
}

// Help calls the Done of writes that a leader has left to helpers. If it has helped, a call of Lead must follow.
func (c *Committer) Help() (helped bool) { return c.queue.help() }

// SubmitAndWait sets the write's Done, and returns its error once it is done.
func (c *Committer) SubmitAndWait(w *Write) error {
	done := make(chan struct{})
	w.Done = func(*Write) { close(done) }
	if err := c.Submit(w); err != nil {
		return err
	}
	c.Lead()
	<-done
	return w.Err
}

// Drain refuses new writes, and waits until the queued ones are done.
func (c *Committer) Drain() { c.queue.drain() }

// Batch is decided events that are not durable yet, with the draft of what they will change. It is
// valid while its Commit runs.
type Batch struct {
	Draft  *projection.Draft
	Events event.Batch
	// Deadline is by when a journal that waits for other nodes must give up. Zero leaves it to the journal.
	Deadline time.Time

	parts  *Parts
	wall   time.Time
	writes int // How many were decided.

	// Scratch memory.
	encoded  []byte
	event    event.Event           // The one being decided.
	replaced []projection.HeldTell // What each of its deliveries replaces.
	held     heldPublication
}

func (b *Batch) reset(draft *projection.Draft) {
	b.Draft = draft
	b.Draft.State.Running = b.parts.Clock.Now()
	b.wall = time.UnixMilli(b.parts.Config.Clock.Wall().UnixMilli()) // As the log will have it.
	b.Events.Reset(b.parts.Journal.Next())
	b.Deadline = time.Time{}
	b.writes = 0
}

// State is that after the batch so far.
func (b *Batch) State() event.State { return b.Draft.State }

// End is the offset that the next event will get.
func (b *Batch) End() event.Offset { return b.Events.End() }

// Add stamps an event and gives it its offset. After an error the batch is as it was.
func (b *Batch) Add(ev *event.Event) error {
	b.encode(ev)
	if err := b.Draft.Add(ev); err != nil {
		return err
	}
	b.Events.Add(b.encoded)
	return nil
}

func (b *Batch) encode(ev *event.Event) {
	ev.Time = b.wall
	ev.Running = b.Draft.State.Running
	b.encoded = ev.Append(b.encoded[:0])
	ev.Offset = b.End()
	ev.Size = uint32(len(b.encoded))
}

// addState adds an event that restates the state.
func (b *Batch) addState(kind event.Kind, s event.State) error {
	ev := s.Event(kind, b.wall)
	return b.Add(&ev)
}

// AppendHeader encodes the header of a segment that the batch would begin.
func (b *Batch) AppendHeader(dst []byte) []byte {
	header := event.Header{Owner: b.parts.Dir.Owner(), State: b.Draft.Before, Time: b.wall}
	header.State.Running = b.Draft.State.Running
	return header.Append(dst)
}

// refusal says why no event that changes the index can be taken now. It waits while the index is
// too far behind with its writing.
func (b *Batch) refusal() error {
	if err := b.Draft.CheckIndex(); err != nil {
		return err
	}
	if b.parts.Dir.ReadOnly() {
		return ErrReadOnly
	}
	if err := b.parts.Dir.Space.RefusesAll(); err != nil {
		return err
	}
	if err := b.parts.Journal.RefusesAll(b.Events.Size()); err != nil {
		return err
	}
	return b.Draft.Pace()
}
