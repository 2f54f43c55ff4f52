package index

import (
	"fmt"
	"slices"
	"time"

	"github.com/beacon/beacon/index/internal/lsm"
)

// The worker is the only goroutine that changes Pebble's contents. It works in bounded steps, and
// before each it takes the first of these jobs that there is:
//
//  1. Write the oldest sealed run. The writer may be waiting for that in Pace.
//  2. Load some of the copy of the heads, or of the filter of stored GUIDs.
//  3. Sweep one range of keys.
//
// Invariants:
//
//   - Readers see Pebble only through Index.view, so a step's changes stay invisible until the worker
//     installs a new view. Under the same hold of Index.mu it drops the run that it wrote, begins a new
//     generation, and hands out the copy of the heads.
//   - Between steps the view has all that is in Pebble, so the worker reads through it too.
//   - The worker holds Index.mu only to look at or swap those fields, and never during I/O.
//   - Its first failure freezes the directory and ends it. The runs then stay in memory, so reads stay
//     right, and Pace refuses more.
//
// The worker's own fields have no lock.
type worker struct {
	index   *Index
	written *storedState // As Pebble has it, but that swept is ahead until the next run is written.
	sweep   sweep

	heads      *headTable    // Nil if the heads do not fit. Once it is loaded, readers get it as Index.heads.
	filterLoad *filterLoader // Nil once the filter of stored GUIDs is loaded.
	nextLoadAt time.Time     // The pause after a step of loading lasts until then.
	sealAt     time.Time     // When the open run is to be sealed. Zero until it is worth writing.
}

const (
	loadStepKeys = 1 << 14
	// loadPauseFactor is the pause after a step of loading, in multiples of the step's time. It leaves the
	// processor to requests, which get by without what is being loaded.
	loadPauseFactor = 3
	// maxRunWait is how long a run that is worth writing stays open. It shortens the replay after a crash.
	maxRunWait = 3 * time.Second
)

// generation numbers the versions of Pebble's contents. A view that only follows a compaction has the
// generation of the view before it.
type generation uint64

const (
	noGeneration generation = iota
	firstGeneration
)

func newWorker(x *Index, stored *storedState) *worker {
	w := &worker{index: x, written: stored}
	if x.filters.loading {
		w.filterLoad = newFilterLoader(stored)
	}
	return w
}

// run ends at the first failure, or when all is written after Close.
func (w *worker) run() {
	x := w.index
	w.restartHeads()
	for x.Err() == nil {
		// Close seals the last run before it says so. Asking in this order, the worker cannot miss that run.
		closing := x.isClosing()
		sealed := w.checkRuns()

		var err error
		switch {
		case sealed != nil:
			err = w.writeRun(sealed)
		case closing:
			return
		case w.loading() && !time.Now().Before(w.nextLoadAt):
			err = w.loadStep()
		case w.sweep.running() || sweepDue(w.written.checkpoint, w.written.swept):
			err = w.sweepStep()
		default:
			err = w.wait()
		}
		if err != nil {
			x.db.Fail(fmt.Errorf("write %s: %w", x.dir, err))
		}
	}
}

func (x *Index) isClosing() bool {
	select {
	case <-x.closing:
		return true
	default:
		return false
	}
}

// checkRuns returns the oldest sealed run. If there is none it returns nil, and keeps the open run's timer.
func (w *worker) checkRuns() *run {
	x := w.index
	x.mu.RLock()
	defer x.mu.RUnlock()
	if len(x.runs) > 1 {
		w.sealAt = time.Time{}
		return x.runs[0]
	}
	if w.sealAt.IsZero() && x.worthWriting(x.runs[0]) {
		w.sealAt = time.Now().Add(maxRunWait)
	}
	return nil
}

// wait returns when there may be a job.
func (w *worker) wait() error {
	var sealDue, loadDue <-chan time.Time
	if !w.sealAt.IsZero() {
		sealDue = time.After(time.Until(w.sealAt))
	}
	if w.loading() {
		loadDue = time.After(time.Until(w.nextLoadAt))
	}
	select {
	case <-w.index.work:
		// A compaction may have ended, and the old view would keep its input on disk.
		return w.installView(viewChange{})
	case <-sealDue:
		w.sealWaitingRun()
	case <-loadDue:
	case <-w.index.closing:
	}
	return nil
}

// sealWaitingRun seals the run whose timer has run out, unless Apply has just done so.
func (w *worker) sealWaitingRun() {
	x := w.index
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(x.runs) == 1 {
		x.sealRunLocked()
	}
}

// writeRun moves a run into Pebble. Its keys and its checkpoint arrive in one atomic step.
func (w *worker) writeRun(r *run) error {
	x := w.index
	w.written.add(r)
	writeMailboxes := func(table lsm.Writer) error {
		if w.heads != nil {
			w.withdrawHeads()
			table = headCopier{pebble: table, heads: w.heads}
		}
		return x.writeMailboxes(table, r)
	}
	if err := x.db.Ingest(stateKey, w.written.write, r.writeGUIDs, writeMailboxes); err != nil {
		return err
	}
	if err := w.installView(viewChange{wroteRun: true, changed: r.changes}); err != nil {
		return err
	}
	spare := r.recycle()
	x.mu.Lock()
	defer x.mu.Unlock()
	x.spareRun = spare
	return nil
}

func (w *worker) loadingHeads() bool { return w.heads != nil && !w.heads.complete() }
func (w *worker) loading() bool      { return w.loadingHeads() || w.filterLoad != nil }

func (w *worker) loadStep() error {
	start := time.Now()
	var err error
	if w.loadingHeads() {
		err = w.loadSomeHeads()
	} else {
		err = w.loadSomeGUIDs()
	}
	w.nextLoadAt = time.Now().Add(loadPauseFactor * time.Since(start))
	return err
}

func (w *worker) loadSomeHeads() error {
	if err := w.heads.loadStep(w.index); err != nil {
		return err
	}
	return w.installView(viewChange{})
}

func (w *worker) loadSomeGUIDs() error {
	done, err := w.filterLoad.step(w.index)
	if err != nil {
		return err
	}
	if done {
		w.index.filters.loaded.Store(w.filterLoad.filter)
		w.filterLoad = nil
	}
	return nil
}

// restartHeads begins an empty copy of the heads, unless the index has too many Tells for one to fit.
func (w *worker) restartHeads() {
	w.withdrawHeads()
	w.heads = nil
	maxBytes := w.index.budget().maxHeads
	if minHeadBytesPerTell*w.index.Tells() < maxBytes {
		w.heads = newHeadTable(maxBytes)
	}
}

// withdrawHeads sends readers to Pebble until the next view, so that the copy can be changed.
func (w *worker) withdrawHeads() {
	w.index.mu.Lock()
	defer w.index.mu.Unlock()
	w.index.heads = nil
}

// viewChange says how Pebble's contents differ from the current view. The zero value says that they do not.
type viewChange struct {
	wroteRun bool           // They include the oldest run.
	changed  func(box) bool // Reports whether a mailbox's keys may differ. Nil if no key of any space does.
}

// installView shows readers what is in Pebble.
func (w *worker) installView(change viewChange) error {
	x := w.index
	view, err := x.db.View()
	if err != nil {
		return err
	}
	w.shareMemory()

	x.mu.Lock()
	oldView := x.view
	x.view = view
	if change.wroteRun {
		x.runs = slices.Delete(x.runs, 0, 1)
	}
	if change.changed != nil {
		x.generation++
	}
	current := x.generation
	x.swept = w.written.swept
	x.heads = nil
	if w.heads != nil && w.heads.complete() {
		x.heads = w.heads
	}
	x.progress.Broadcast()
	x.mu.Unlock()

	oldView.Close()
	if change.changed != nil {
		x.cache.carryOver(current, change.changed)
	}
	return nil
}

// shareMemory gives up a copy of the heads that has outgrown its budget, and gives Pebble what is left.
func (w *worker) shareMemory() {
	b := w.index.budget()
	if w.heads != nil && w.heads.bytes > b.maxHeads {
		w.heads = nil
	}
	if w.heads != nil {
		b.blocks -= w.heads.bytes
	}
	w.index.resizeCaches(b)
}
