package index

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/index/internal/layers"
	"github.com/beacon/beacon/index/internal/lsm"
	"github.com/beacon/beacon/log"
)

// Checkpoint says how much of the log an index reflects.
type Checkpoint struct {
	Epoch   log.Epoch  // Of the last event.
	End     log.Offset // Where a replay goes on.
	Horizon log.Offset // Tells before it have expired, and their keys may be gone.
}

// Options configure Open. A zero field means its default.
type Options struct {
	FS           vfs.FS // The default is the real file system.
	CacheSize    int64  // Bytes for all caches. The default is 64 MiB and a quarter of the files, up to 256 MiB.
	MaxOpenFiles int    // The default is 256.
	RunSize      int    // Rows in a full run. The default is 131,072.
	ReadOnly     bool   // Keep applied changes in memory, and change nothing on disk.
}

func (o Options) withDefaults() Options {
	o.FS = cmp.Or(o.FS, vfs.Default)
	o.MaxOpenFiles = cmp.Or(o.MaxOpenFiles, 256)
	o.RunSize = min(cmp.Or(o.RunSize, 1<<17), maxRunSize)
	return o
}

// ErrCorrupt marks an index that must be destroyed and rebuilt.
var ErrCorrupt = lsm.ErrCorrupt

// Index is an open index directory.
type Index struct {
	// These are fixed by Open.
	dir        string
	opts       Options
	db         *lsm.DB
	layers     *layers.Stack // It belongs to the worker, but for its size.
	chunkTells int           // The Tells in a full chunk. It is below maxChunkTells only with the tiny runs of tests.

	// These have locks of their own.
	cache   mailboxCache
	senders senderCache

	mu         sync.RWMutex // Guards the rest of this group, and the contents of the open run.
	progress   *sync.Cond   // Signals that a run has been written, or that err is set.
	runs       []*run       // Oldest first. The last is open, and the others are sealed.
	spareRun   *run         // Made ready by the worker, so that Apply need not allocate one. It may be nil.
	view       *view        // The disk, with every run before runs[0] and no other.
	generation generation   // Of the view.
	swept      log.Offset   // The horizon of the last whole sweep.
	census     census       // Of the view and the runs together.
	tallies    tallies      // Likewise.
	err        error        // Why the index has stopped writing.

	work        chan struct{} // Wakes the worker.
	closing     chan struct{} // Closed by Close.
	worker      sync.WaitGroup
	viewClosers sync.WaitGroup
}

// Open opens an index, or creates one if none Exists. After any error, Destroy and another Open are the remedy.
func Open(dir string, opts Options) (*Index, error) {
	x := newIndex(dir, opts.withDefaults())
	db, err := lsm.Open(dir, lsm.Options{
		FS:           x.opts.FS,
		MaxOpenFiles: x.opts.MaxOpenFiles / 2,
		ReadOnly:     x.opts.ReadOnly,
		Prefix:       prefixSize,
		Failed:       x.noteFailure,
		Compacted:    x.wakeWorker,
	})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	x.db = db
	if err := x.start(); err != nil {
		return nil, fmt.Errorf("read %s: %w", dir, errors.Join(err, db.Close()))
	}
	return x, nil
}

func newIndex(dir string, opts Options) *Index {
	x := &Index{
		dir:        dir,
		opts:       opts,
		chunkTells: min(max(opts.RunSize/4, 2), maxChunkTells),
		cache:      mailboxCache{byBox: map[box]*cachedMailbox{}},
		senders:    senderCache{byBox: map[box]*senderCounts{}},
		generation: firstGeneration,
		work:       make(chan struct{}, 1),
		closing:    make(chan struct{}),
	}
	x.progress = sync.NewCond(&x.mu)
	return x
}

// start goes on from the state that is in Pebble.
func (x *Index) start() error {
	stored, err := readStoredState(x.db)
	if err != nil {
		return err
	}
	x.layers, err = layers.Open(x.dir, stored.manifest, x.layerOptions())
	if err != nil {
		return err
	}
	x.view, err = x.newView(stored.checkpoint.Horizon)
	if err != nil {
		return err
	}
	x.resizeCaches()
	x.runs = []*run{newRun(stored.checkpoint)}
	x.swept = stored.swept
	x.tallies = stored.tallies
	x.census = slices.Clone(stored.census)
	if !x.opts.ReadOnly {
		w := &worker{index: x, written: stored}
		x.worker.Go(w.run)
	}
	return nil
}

// layerOptions go by the size of a run, so that the tiny runs of tests make merges of many steps and tables.
func (x *Index) layerOptions() layers.Options {
	const tableBytesPerRow = 64 // That is 8 MiB by default, or about two runs.
	rows := int64(x.opts.RunSize)
	return layers.Options{
		FS:           x.opts.FS,
		MaxOpenFiles: max(x.opts.MaxOpenFiles/4, 1), // Pebble has half, and the rest is for the merges' tables.
		ReadOnly:     x.opts.ReadOnly,
		MinTableSize: tableBytesPerRow * rows,
		StepRecords:  rows/8 + 1,
		Prefix:       prefixSize,
		Corrupt:      x.corrupt,
	}
}

// Exists reports whether dir has an index that Open would keep. One of an earlier format does not count.
func Exists(fs vfs.FS, dir string) bool { return lsm.Exists(fs, dir) }

// Destroy removes an index, and an interruption leaves no half of one. The directory stays, since it
// may be a mount point or a link, and so do files in it that are not the index's.
func Destroy(fs vfs.FS, dir string) error {
	_ = fs.RemoveAll(dir + ".old") // A store of format 1 may have half a deleted index under this name.
	return lsm.Destroy(fs, dir)
}

// Checkpoint is the one given to the last Apply, or else the one on disk.
func (x *Index) Checkpoint() Checkpoint {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.openRunLocked().checkpoint
}

// Err is not nil once the index has stopped writing. It still answers reads, and a new Open with
// a replay mends it, unless the error is ErrCorrupt.
func (x *Index) Err() error {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.err
}

// noteFailure keeps the first failure, but lets corruption replace it, since that needs another remedy.
func (x *Index) noteFailure(err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.err == nil || errors.Is(err, ErrCorrupt) {
		x.err = err
	}
	x.progress.Broadcast()
}

// corruptKey stops the index's writing because of a bad key, and returns the error for it. The caller
// must not hold x.mu.
func (x *Index) corruptKey(key []byte) error {
	return x.corrupt(fmt.Errorf("key %x is malformed or missing", key))
}

// corrupt is corruptKey for any cause.
func (x *Index) corrupt(cause error) error {
	err := fmt.Errorf("%w: %w", ErrCorrupt, cause)
	x.db.Fail(err)
	return err
}

// DiskBytes is the size of the index's files.
func (x *Index) DiskBytes() int64 { return x.db.DiskBytes() + x.layers.DiskBytes() }

// Swept is the offset before which the index holds nothing. Tells from there to the horizon still take space.
func (x *Index) Swept() log.Offset {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.swept
}

// Close writes what is in memory and closes the files. An error only means a longer replay.
func (x *Index) Close() error {
	x.mu.Lock()
	open := x.openRunLocked()
	if open.checkpoint.End > open.start {
		x.sealRunLocked()
	}
	x.mu.Unlock()

	close(x.closing)
	x.worker.Wait()
	x.releaseView(x.view)
	x.viewClosers.Wait()
	x.layers.Close()
	err := x.db.Close()
	return errors.Join(err, x.Err())
}
