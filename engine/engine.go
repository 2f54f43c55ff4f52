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
	"sync"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/index"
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

// eventLog is what serving needs of a log, and what a replicated one would have to provide.
type eventLog interface {
	Next() Offset
	End() Offset
	Append(b *log.Batch, state []byte) error
	Read(at Offset, size int, buf []byte) (record, extended []byte, err error)
	Scan(from, to Offset, visit func(at, end Offset, record []byte) error, damaged func(*log.Damage)) error
	EpochAt(at Offset) (log.Epoch, bool)
}

// Engine is an open store.
type Engine struct {
	opts     Options
	store    *store
	log      eventLog
	segments *log.Log // The same log, for the upkeep of its files.

	// Locks are taken in this order.
	surveys sync.RWMutex // Shared by long reads of the index, which must not see it closed.
	writer  sync.Mutex   // Held from deciding a batch until it is visible. Guards state, batch and quotas.
	indexMu sync.RWMutex // Guards index, which changes only under writer too.

	index  *index.Index // Nil while it is being rebuilt, and after Close.
	state  state
	batch  batch
	quotas quotas

	view     atomic.Pointer[view]
	queue    queue
	watches  watches
	damage   damageSet
	space    space
	upkeep   upkeep
	counters counters

	// Running time was runningBase when the monotonic clock showed clockBase.
	runningBase, clockBase time.Duration
	indexFault             error  // Why Open could not use the index it found.
	scratchIndex           string // The temporary index of a read-only engine, if it needed one.

	life      context.Context // Ends when Close begins.
	end       context.CancelFunc
	closeOnce func() error
}

// Open opens or creates the store in dir, and returns when the index has caught up with the log.
// ctx bounds that replay only. One process at a time can have a store open for writing.
func Open(ctx context.Context, dir string, opts Options) (*Engine, error) {
	e, err := openLog(dir, opts)
	if err != nil {
		return nil, err
	}
	if err := e.start(ctx); err != nil {
		return nil, errors.Join(err, e.release())
	}
	return e, nil
}

// openLog returns an engine that has its log and state, but no index yet.
func openLog(dir string, opts Options) (*Engine, error) {
	if err := opts.complete(); err != nil {
		return nil, err
	}
	s, err := openStore(dir, opts)
	if err != nil {
		return nil, err
	}
	e := &Engine{opts: opts, store: s}
	e.life, e.end = context.WithCancel(context.Background())
	e.closeOnce = sync.OnceValue(e.close)
	e.batch.published, e.batch.acked = map[tellName]pendingTell{}, map[delivery]index.Devices{}
	e.queue.init()
	e.watches.init(opts.MaxParkedPerMailbox)
	e.space.init(s, opts)
	e.segments, err = log.Open(s.path(logDir), log.Options{
		FS: s.fs, SegmentSize: opts.SegmentSize, MaxOpenFiles: opts.segmentFiles(), ReadOnly: opts.ReadOnly,
	})
	if err == nil {
		e.log = e.segments
		err = e.loadState()
	}
	if err != nil {
		return nil, errors.Join(err, e.release())
	}
	return e, nil
}

func (e *Engine) start(ctx context.Context) (err error) {
	if e.index, e.indexFault, err = e.openIndex(ctx); err != nil {
		return err
	}
	e.clockBase = e.opts.Clock.Monotonic() // Nobody could fetch during the replay, so it does not count.
	e.space.check()
	if e.opts.ReadOnly {
		_, err := e.findHorizon()
		return err
	}
	// This begins the epoch, and so fixes where the last one ended. Without it reads still work.
	if err := e.logState(ClockEvent, nil); err != nil {
		e.opts.Logger.Error("cannot write to the log", "error", err)
	}
	e.startUpkeep()
	return nil
}

// RAIDA is the id of the server that the store belongs to.
func (e *Engine) RAIDA() qmail.RAIDA { return e.store.raida }

// Close ends every watch, finishes the writes that were submitted, and releases the store.
// Nothing that was accepted depends on it.
func (e *Engine) Close() error { return e.closeOnce() }

func (e *Engine) close() error {
	e.end()
	e.EndWatches()
	e.drainQueue()
	e.upkeep.workers.Wait()
	if !e.opts.ReadOnly {
		if err := e.logState(ClockEvent, nil); err != nil {
			e.opts.Logger.Warn("cannot log the running time; Tells will be kept a little longer", "error", err)
		}
	}
	return e.release()
}

// release closes whatever is open.
func (e *Engine) release() error {
	e.end()
	e.surveys.Lock()
	defer e.surveys.Unlock()
	e.writer.Lock()
	defer e.writer.Unlock()
	e.indexMu.Lock()
	defer e.indexMu.Unlock()

	e.closeIndexLocked()
	if e.scratchIndex != "" {
		_ = e.store.fs.RemoveAll(e.scratchIndex) // It is in the temporary directory.
	}
	if e.segments != nil {
		if err := e.segments.Close(); err != nil {
			e.opts.Logger.Warn("cannot mark the log as closed; nothing is lost", "error", err)
		}
	}
	return e.store.lock.Close()
}

// running is how long the store has been served, over all its openings.
func (e *Engine) running() time.Duration {
	if e.opts.ReadOnly {
		return e.runningBase
	}
	return e.runningBase + e.opts.Clock.Monotonic() - e.clockBase
}

// unavailable says why there is no index.
func (e *Engine) unavailable() error {
	if e.life.Err() != nil {
		return ErrClosed
	}
	return errRebuilding
}
