// Package index is the log's projection in Pebble: each mailbox's order, GUID to version, and
// acks by device. It is disposable, and whoever opens it replays the log from its Checkpoint.
//
// Changes collect in a hash table in memory, a run. A worker sorts each full run and hands it to
// Pebble as finished tables together with its checkpoint, so Pebble's write path and write-ahead
// log are never used, and a commit never waits for Pebble. Reads lay the runs over Pebble.
//
// One goroutine at a time, the writer, may call Apply, Pace, Lookup, CountAtMost and Close.
// Every other method is safe for concurrent use until Close.
package index

import (
	"errors"
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Offset is a place in the log.
type Offset uint64

// Epoch is the log's name for the run of appends that wrote an offset.
type Epoch uint64

// Checkpoint says how much of the log an index reflects.
type Checkpoint struct {
	Epoch   Epoch  // Of the last event.
	End     Offset // Where replay goes on.
	Horizon Offset // Tells before it have expired, and their keys may be gone.
}

// Options configure Open.
type Options struct {
	FS           vfs.FS
	CacheSize    int64
	MaxOpenFiles int
	RunSize      int  // Rows in a run. With maxRunLogBytes it bounds the replay after a crash.
	ReadOnly     bool // Keep applied changes in memory and change nothing on disk.
}

const (
	maxRunLogBytes = 64 << 20
	maxBacklog     = 2 // Full runs that may wait for the worker.
)

// ErrCorrupt marks an index that must be destroyed and rebuilt.
var ErrCorrupt = errors.New("the index is corrupt")

// Index is an open index directory.
type Index struct {
	dir       string
	opts      Options
	guard     *guardFS
	pebble    *pebble.Options
	db        *pebble.DB
	iterators iteratorPool
	filters   filters // Belongs to the writer.

	mu       sync.RWMutex // Guards what follows, and the contents of the open run.
	progress *sync.Cond   // Signals a change in runs or err.
	runs     []*run       // Oldest first. The last is open, and the others wait for the worker.
	spare    *run         // An emptied run, kept for its memory.
	swept    Offset       // The horizon of the last whole sweep.
	err      error

	work    chan struct{}
	closing chan struct{}
	workers sync.WaitGroup
}

// Open opens or creates an index. After any error, Destroy and another Open are the remedy.
func Open(dir string, opts Options) (_ *Index, err error) {
	opts.RunSize = min(opts.RunSize, maxRunSize)
	x := &Index{dir: dir, opts: opts, work: make(chan struct{}, 1), closing: make(chan struct{})}
	x.progress = sync.NewCond(&x.mu)
	x.guard = &guardFS{FS: opts.FS, failed: x.fail}
	x.pebble = x.pebbleOptions()
	if x.db, err = openPebble(dir, x.pebble); err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	x.iterators.db = x.db
	stored, err := x.readStored()
	if err != nil {
		close(x.closing)
		return nil, fmt.Errorf("read %s: %w", dir, errors.Join(err, x.db.Close()))
	}
	x.swept = stored.swept
	x.runs = []*run{newRun(stored.Checkpoint)}
	x.filters.loading = stored.End > 0
	if !opts.ReadOnly {
		x.startLoadingFilter(stored.Checkpoint)
		x.workers.Go(func() { x.runWorker(stored.Checkpoint) })
	}
	return x, nil
}

// Destroy removes an index. Its name goes first, so that an interruption leaves no half of one.
func Destroy(fs vfs.FS, dir string) error {
	old := dir + ".old"
	if err := fs.RemoveAll(old); err != nil {
		return err
	}
	if _, err := fs.Stat(dir); isNotExist(err) {
		return nil
	}
	if err := fs.Rename(dir, old); err != nil {
		return err
	}
	parent, err := fs.OpenDir(fs.PathDir(dir))
	if err != nil {
		return err
	}
	if err := errors.Join(parent.Sync(), parent.Close()); err != nil {
		return err
	}
	return fs.RemoveAll(old)
}

// Checkpoint is the one given to the last Apply, or else the one on disk.
func (x *Index) Checkpoint() Checkpoint {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.runs[len(x.runs)-1].checkpoint
}

// Apply makes a batch of at most 12 million rows visible at once. It does no I/O and cannot fail.
func (x *Index) Apply(b *Batch, c Checkpoint) {
	x.filters.add(b.holdings, c)
	x.mu.Lock()
	defer x.mu.Unlock()
	open := x.runs[len(x.runs)-1]
	expired := c.Horizon > open.checkpoint.Horizon
	open.add(b, c)
	full := len(open.rows) >= x.opts.RunSize || c.End-open.start >= maxRunLogBytes
	// The sweep trusts only a horizon that has been written with a checkpoint.
	if full || expired && len(x.runs) == 1 && sweepDue(c, x.swept) {
		x.sealRunLocked()
	}
}

func (x *Index) sealRunLocked() {
	if x.opts.ReadOnly {
		return
	}
	c := x.runs[len(x.runs)-1].checkpoint
	next := x.spare
	if x.spare = nil; next == nil {
		next = newRun(c)
	}
	next.start, next.checkpoint = c.End, c
	x.runs = append(x.runs, next)
	x.wakeWorker()
}

func (x *Index) wakeWorker() {
	select {
	case x.work <- struct{}{}:
	default:
	}
}

// Pace waits while the worker is too far behind, which bounds memory. If the worker has failed it
// returns the cause instead, once the backlog exceeds the usual bound by slack runs.
func (x *Index) Pace(slack int) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	for len(x.runs) > maxBacklog && x.err == nil {
		x.progress.Wait()
	}
	if len(x.runs) > maxBacklog+slack {
		return x.err
	}
	return nil
}

// Err is not nil once the index has stopped writing. It still answers reads, and a new Open with
// a replay mends it, unless the error is ErrCorrupt.
func (x *Index) Err() error {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.err
}

func (x *Index) fail(err error) {
	x.guard.frozen.Store(true)
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.err == nil || errors.Is(err, ErrCorrupt) {
		x.err = err
	}
	x.progress.Broadcast()
}

// DiskBytes is the size of the index's files.
func (x *Index) DiskBytes() int64 { return int64(x.db.Metrics().DiskSpaceUsage()) }

// Close writes what is in memory and closes Pebble. An error only means a longer replay.
func (x *Index) Close() error {
	x.mu.Lock()
	if open := x.runs[len(x.runs)-1]; open.checkpoint.End > open.start {
		x.sealRunLocked()
	}
	x.mu.Unlock()
	close(x.closing)
	x.workers.Wait()
	x.iterators.close()
	return errors.Join(x.db.Close(), x.Err())
}
