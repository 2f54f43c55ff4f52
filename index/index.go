// Package index is the log's projection in Pebble: each mailbox's order, GUID to version, and
// acks by device. It is disposable, and whoever opens it replays the log from its Checkpoint.
//
// Changes collect as rows in a hash table in memory, a run. A worker sorts each full run and hands it
// to Pebble as finished tables together with its checkpoint, so Pebble's write path and write-ahead
// log are never used, and Apply never waits for Pebble. There a mailbox is a head and chunks of up
// to 128 Tells. The head sums up each chunk, so a count reads none but those that it cuts through.
// A read applies the runs' rows to the head, and a cache keeps the result if that was dear.
//
// One goroutine at a time, the writer, may call Apply, Pace, Lookup, LookupAcks and Close.
// Every other method is safe for concurrent use until Close.
package index

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/index/internal/lsm"
	"github.com/beacon/beacon/log"
)

// Offset is the log's.
type Offset = log.Offset

// Checkpoint says how much of the log an index reflects.
type Checkpoint struct {
	Epoch   log.Epoch // Of the last event.
	End     Offset    // Where replay goes on.
	Horizon Offset    // Tells before it have expired, and their keys may be gone.
}

// Options configure Open. A zero field means its default.
type Options struct {
	FS           vfs.FS // The real one.
	CacheSize    int64  // For all caches: 64 MiB and a quarter of the files, up to 256 MiB.
	MaxOpenFiles int    // 256.
	RunSize      int    // Rows in a run, 131,072. With maxRunLogBytes it bounds the replay after a crash.
	ReadOnly     bool   // Keep applied changes in memory and change nothing on disk.
}

func (o Options) withDefaults() Options {
	o.FS = cmp.Or(o.FS, vfs.Default)
	o.MaxOpenFiles = cmp.Or(o.MaxOpenFiles, 256)
	o.RunSize = min(cmp.Or(o.RunSize, 1<<17), maxRunSize)
	return o
}

const (
	maxRunLogBytes = 64 << 20
	maxBacklog     = 2 // Full runs that may wait for the worker.
)

// ErrCorrupt marks an index that must be destroyed and rebuilt.
var ErrCorrupt = lsm.ErrCorrupt

// Index is an open index directory.
type Index struct {
	dir        string
	opts       Options
	db         *lsm.DB
	chunkTells int // Fewer than maxChunkTells only with the tiny runs of tests.
	cache      mailboxCache
	senders    senderCache

	// These belong to the writer.
	filters  filters
	lastGUID lastGUID

	mu         sync.RWMutex // Guards what follows, and the contents of the open run.
	progress   *sync.Cond   // Signals a change in runs or err.
	view       *lsm.View    // All that the runs before these have left in Pebble.
	heads      *headTable   // A copy of the view's heads, or nil.
	generation generation   // Only the worker changes it.
	runs       []*run       // Oldest first. The last is open, and the others wait for the worker.
	spare      *run         // The next run, made ready by the worker.
	swept      Offset       // The horizon of the last whole sweep.
	census     census
	tallies    tallies
	err        error

	work    chan struct{}
	closing chan struct{}
	workers sync.WaitGroup
}

// Open opens an index, or creates one if none Exists. After any error, Destroy and another Open are the remedy.
func Open(dir string, opts Options) (_ *Index, err error) {
	x := &Index{dir: dir, opts: opts.withDefaults(), work: make(chan struct{}, 1), closing: make(chan struct{})}
	x.progress, x.generation = sync.NewCond(&x.mu), 1
	x.chunkTells = min(max(x.opts.RunSize/4, 2), maxChunkTells)
	x.cache.byBox = map[box]*cachedMailbox{}
	x.senders.byBox = map[box]*senderCounts{}
	x.db, err = lsm.Open(dir, lsm.Options{
		FS: x.opts.FS, MaxOpenFiles: x.opts.MaxOpenFiles, ReadOnly: opts.ReadOnly,
		Prefix: prefixSize, Failed: x.noteFailure, Compacted: x.wakeWorker,
	})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	x.setMemory(x.memory())
	if x.view, err = x.db.View(); err != nil {
		return nil, fmt.Errorf("read %s: %w", dir, errors.Join(err, x.db.Close()))
	}
	stored, err := x.readStored()
	if err != nil {
		x.view.Close()
		return nil, fmt.Errorf("read %s: %w", dir, errors.Join(err, x.db.Close()))
	}
	x.swept, x.tallies, x.census = stored.swept, stored.tallies, slices.Clone(stored.census)
	x.runs = []*run{newRun(stored.Checkpoint)}
	x.filters.loading = stored.End > 0
	if !opts.ReadOnly {
		x.startWorker(stored)
	}
	return x, nil
}

// Exists reports whether dir holds an index that Open would keep. One of an earlier format does not count.
func Exists(fs vfs.FS, dir string) bool { return lsm.Exists(fs, dir) }

// Destroy removes an index, and an interruption leaves no half of one. The directory stays, since it
// may be a mount point or a link, and so do files in it that are not the index's.
func Destroy(fs vfs.FS, dir string) error {
	_ = fs.RemoveAll(dir + ".old") // Format 1 was deleted under this name, and a crash may have left it.
	return lsm.Destroy(fs, dir)
}

// iterator reads what is in Pebble now.
func (x *Index) iterator() (*lsm.Iterator, error) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.view.Iterator()
}

// Checkpoint is the one given to the last Apply, or else the one on disk.
func (x *Index) Checkpoint() Checkpoint {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.runs[len(x.runs)-1].checkpoint
}

// Apply makes a batch of at most 12 million rows visible at once. It does no I/O and cannot fail.
func (x *Index) Apply(b *Batch, c Checkpoint) {
	x.filters.add(b.names, c)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.tallies.add(b.names, c)
	open := x.runs[len(x.runs)-1]
	expired, worthWriting := c.Horizon > open.checkpoint.Horizon, x.worthWriting(open)
	open.rows, open.names = makeRoom(open.rows, len(b.rows), x.opts.RunSize), makeRoom(open.names, len(b.names), x.opts.RunSize)
	open.add(b, c)
	x.census.add(b.rows, c.Horizon)
	full := len(open.rows) >= x.opts.RunSize || c.End-open.start >= maxRunLogBytes
	// The sweep trusts only a horizon that has been written with a checkpoint.
	if full || expired && len(x.runs) == 1 && sweepDue(c, x.swept) {
		x.sealRunLocked()
	} else if !worthWriting && x.worthWriting(open) {
		x.wakeWorker()
	}
}

func (x *Index) sealRunLocked() {
	if x.opts.ReadOnly {
		return
	}
	full, next := x.runs[len(x.runs)-1], x.spare
	c := full.checkpoint
	if x.spare = nil; next == nil {
		next = newRun(c)
	}
	next.start, next.checkpoint, next.before = c.End, c, full.end()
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

func (x *Index) noteFailure(err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.err == nil || errors.Is(err, ErrCorrupt) {
		x.err = err
	}
	x.progress.Broadcast()
}

// DiskBytes is the size of the index's files.
func (x *Index) DiskBytes() int64 { return x.db.DiskBytes() }

// Close writes what is in memory and closes Pebble. An error only means a longer replay.
func (x *Index) Close() error {
	x.mu.Lock()
	if open := x.runs[len(x.runs)-1]; open.checkpoint.End > open.start {
		x.sealRunLocked()
	}
	x.mu.Unlock()
	close(x.closing)
	x.workers.Wait()
	x.view.Close()
	return errors.Join(x.db.Close(), x.Err())
}
