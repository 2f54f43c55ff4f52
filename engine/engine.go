// Package engine is the beacon as a Go library: it stores Tells, pages through a mailbox by
// cursor, records acks for each device, wakes watchers and expires what is old.
//
// The log is the truth, the index is a projection of it, and nothing is visible before it is
// durable. A write that returns without an error survives any crash; one that returns an error
// is not visible, but may turn up after a crash.
//
// Publish, Ack, Read, Wait and Status are all that most programs need. Submit, Commit and Watch
// do the same without a goroutine for each request. The engine authenticates nobody. All methods
// are safe for concurrent use.
package engine

import (
	"context"
	"errors"
	"math"
	"sync"

	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// Offset is an event's place in the log. Offsets only grow, and have gaps.
type Offset = log.Offset

// Errors to test for with errors.Is.
var (
	ErrNoStore       = errors.New("no beacon store")
	ErrLocked        = errors.New("in use by another process")
	ErrClosed        = errors.New("the engine is closed")
	ErrBusy          = errors.New("too many writes are waiting for the disk")
	ErrDisk          = errors.New("the disk refuses writes")
	ErrCursorFormat  = errors.New("the cursor has an unknown format")
	ErrForeignCursor = errors.New("the cursor is another RAIDA's")

	errReadOnly   = errors.New("the store is open for reading only")
	errRebuilding = errors.New("the index is being rebuilt")
)

// Engine is an open store. It is the front door to parts that each keep their own state and locks;
// docs/architecture.md shows how they fit.
type Engine struct {
	opts       *Options
	dir        *directory
	space      *space
	clock      *runningClock
	events     *eventLog
	projection *projection
	decider    *decider
	reader     *reader
	watches    *watches
	retention  *retention
	upkeep     *upkeep
	member     *member // Nil for a single beacon.

	calls     *calls
	closeOnce func() error
}

// Open opens or creates the store in dir, and returns when the index has caught up with the log.
// A member of a cluster first catches up with that. ctx bounds only these waits. One process at a time can have a store open for writing.
func Open(ctx context.Context, dir string, opts Options) (*Engine, error) {
	e, err := openParts(dir, &opts)
	if err != nil {
		return nil, err
	}
	if e.member != nil {
		err = e.member.download(ctx)
	}
	if err == nil {
		err = e.loadState()
	}
	if err == nil {
		err = e.start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, e.release())
	}
	return e, nil
}

// openWithoutIndex returns an engine that has its log and state.
func openWithoutIndex(path string, opts *Options) (*Engine, error) {
	opts.Journal = nil // A member's store is then refused.
	e, err := openParts(path, opts)
	if err != nil {
		return nil, err
	}
	if err := e.loadState(); err != nil {
		return nil, errors.Join(err, e.release())
	}
	return e, nil
}

func openParts(path string, opts *Options) (*Engine, error) {
	if err := opts.complete(); err != nil {
		return nil, err
	}
	dir, err := openDirectory(path, opts)
	if err != nil {
		return nil, err
	}
	events, err := openEventLog(dir, opts)
	if err != nil {
		return nil, errors.Join(err, dir.lock.Close())
	}
	return assemble(dir, events, opts), nil
}

func (e *Engine) loadState() error {
	loaded, err := e.projection.loadState()
	if err == nil && !e.opts.ReadOnly {
		e.dir.olderLog = e.dir.olderLog || e.events.beginsUnnamed()
		err = e.dir.saveIdentity(e.events.End() > 0)
	}
	e.clock.resume(loaded.running)
	return err
}

// assemble connects the parts.
func assemble(dir *directory, events *eventLog, opts *Options) *Engine {
	e := &Engine{opts: opts, dir: dir, events: events, calls: newCalls()}
	e.closeOnce = sync.OnceValue(e.close)
	e.space = newSpace(dir, opts)
	e.clock = newRunningClock(opts)
	e.watches = newWatches(opts.MaxParkedPerMailbox)
	e.projection = newProjection(dir, events, opts)
	e.reader = &reader{raida: dir.raida, events: events, projection: e.projection}
	e.projection.applied = (&waker{watches: e.watches, reader: e.reader, onCommit: opts.OnCommit}).wake
	e.decider = newDecider(e.projection, &localJournal{dir.owner, events, e.space, nil}, e.clock, opts)
	e.retention = newRetention(e)
	if opts.Journal != nil && !opts.ReadOnly {
		e.member = newMember(e)
		e.retention.member = e.member
	}
	e.upkeep = &upkeep{
		opts: opts, life: e.calls.life, clock: e.clock, dir: dir, space: e.space, events: events,
		projection: e.projection, decider: e.decider, retention: e.retention, member: e.member,
		reapNow: make(chan struct{}, 1),
	}
	return e
}

func (e *Engine) start(ctx context.Context) error {
	stopped := e.clock.now()
	if err := e.recoverMended(ctx); err != nil {
		return err
	}
	if err := e.projection.open(ctx); err != nil {
		return err
	}
	e.clock.resume(stopped) // Nobody could fetch during the replay, so it does not count.
	e.space.check()
	if e.opts.ReadOnly {
		_, err := e.upkeep.findHorizon(math.MaxInt64, e.projection.noteOldest) // Only for the oldest Tell's age.
		return err
	}
	e.dir.removeScratch()
	if c, ok := e.opts.Clock.(*systemClock); ok {
		go c.tick(e.calls.life)
	}
	if e.member == nil {
		e.beginEpoch()
	} else if err := e.member.start(ctx); err != nil {
		return err
	}
	if err := e.retention.applyOption(); err != nil {
		e.opts.Logger.Error("cannot log the retention yet; the longer one holds meanwhile", "error", err)
	}
	if !e.opts.ManualUpkeep {
		e.upkeep.start()
	}
	return nil
}

// beginEpoch fixes where the last one ended. If it fails, reads still work.
func (e *Engine) beginEpoch() {
	if err := errors.Join(e.decider.logTime(), e.dir.saveIdentity(e.events.End() > 0)); err != nil {
		e.opts.Logger.Error("cannot write to the log", "error", err)
	}
}

// RAIDA is the id of the server that the store belongs to.
func (e *Engine) RAIDA() qmail.RAIDA { return e.dir.raida }

// Close ends every watch, finishes the writes that were submitted, waits for every call in flight,
// and releases the store. Nothing that was accepted depends on it. A function that the engine
// calls must not call it.
func (e *Engine) Close() error { return e.closeOnce() }

func (e *Engine) close() error {
	e.calls.refuse()
	e.watches.endAll()
	e.decider.queue.drain()
	e.upkeep.wait()
	e.calls.wait()
	if !e.opts.ReadOnly && e.member.decides() {
		if err := e.decider.logTime(); err != nil {
			e.opts.Logger.Warn("cannot log the running time; Tells will be kept a little longer", "error", err)
		}
	}
	return e.release()
}

// release closes the files. The lock goes last, since the next owner writes to them.
func (e *Engine) release() error {
	e.calls.refuse()
	if e.member != nil {
		e.member.node.Stop()
	}
	e.projection.close()
	if err := e.events.Close(); err != nil {
		e.opts.Logger.Warn("cannot mark the log as closed; nothing is lost", "error", err)
	}
	return e.dir.lock.Close()
}
