package index

import (
	"fmt"
	"slices"
	"time"

	"github.com/beacon/beacon/index/internal/lsm"
)

const (
	loadStepKeys = 1 << 14
	// restPerStep leaves the processor to requests, which get by without what is being loaded.
	restPerStep = 3
	// A run that is an eighth full is written after this long, which shortens the replay after a crash.
	maxRunWait = 3 * time.Second
)

// worker is the only goroutine that changes Pebble's contents. It writes full runs, and when there
// are none it loads the heads and the filter, and sweeps.
type worker struct {
	*Index
	written *stored
	sweep   sweep

	copied     *headTable // Nil if the heads do not fit. Readers get it as Index.heads.
	filter     *filter    // Nil once it is loaded.
	filterFrom []byte
	rested     time.Time
	runDue     time.Time // Zero until the open run is worth writing.
}

func (x *Index) startWorker(s *stored) {
	w := &worker{Index: x, written: s}
	if x.filters.loading {
		w.filter, w.filterFrom = newStoredFilter(s), []byte{guidSpace}
	}
	x.workers.Go(w.run)
}

// run ends at the first failure, or when all is written after Close.
func (w *worker) run() {
	w.copyHeadsAnew()
	for {
		closing := w.isClosing()
		w.mu.RLock()
		oldest, full, worthWriting, err := w.runs[0], len(w.runs) > 1, w.worthWriting(w.runs[0]), w.err
		w.mu.RUnlock()
		if worthWriting && w.runDue.IsZero() {
			w.runDue = time.Now().Add(maxRunWait)
		}
		loading := w.filter != nil || w.copied != nil && w.copied.loaded < allMailboxes
		switch {
		case err != nil:
			return
		case full:
			w.runDue, err = time.Time{}, w.writeRun(oldest)
		case closing:
			return
		case loading && !time.Now().Before(w.rested):
			err = w.loadStep()
		case w.sweep.next != nil || sweepDue(w.written.Checkpoint, w.written.swept):
			err = w.sweepSlice()
		default:
			err = w.rest(loading)
		}
		if err != nil {
			w.db.Fail(fmt.Errorf("write %s: %w", w.dir, err))
		}
	}
}

func (x *Index) worthWriting(r *run) bool { return len(r.rows) > x.opts.RunSize/8 }

func (x *Index) isClosing() bool {
	select {
	case <-x.closing:
		return true
	default:
		return false
	}
}

func (w *worker) rest(loading bool) error {
	var rested, runDue <-chan time.Time
	if !w.runDue.IsZero() {
		runDue = time.After(time.Until(w.runDue))
	}
	if loading {
		rested = time.After(time.Until(w.rested))
	}
	select {
	case <-w.work:
		return w.publish(0, nil) // The old view would keep compacted tables on disk.
	case <-runDue:
		w.mu.Lock()
		if len(w.runs) == 1 {
			w.sealRunLocked()
		}
		w.mu.Unlock()
	case <-rested:
	case <-w.closing:
	}
	return nil
}

func (w *worker) loadStep() (err error) {
	start := time.Now()
	defer func() { w.rested = time.Now().Add(restPerStep * time.Since(start)) }()
	if w.copied != nil && w.copied.loaded < allMailboxes {
		if err := w.loadHeads(w.copied); err != nil {
			return err
		}
		return w.publish(0, nil)
	}
	if w.filterFrom, err = w.loadFilter(w.filter, w.filterFrom); err == nil && w.filterFrom == nil {
		w.filters.stored.Store(w.filter)
		w.filter = nil
	}
	return err
}

// copyHeadsAnew starts an empty table of heads, unless the index has too many Tells for it to fit.
func (w *worker) copyHeadsAnew() {
	w.withdrawHeads()
	w.copied = nil
	if room := w.memory().heads; 4*w.Tells() < room {
		w.copied = newHeadTable(room)
	}
}

// withdrawHeads sends readers to Pebble until the next publish, so that the table can be changed.
func (w *worker) withdrawHeads() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.heads = nil
}

// writeRun moves a run into Pebble. Its keys and its checkpoint arrive in one atomic step.
func (w *worker) writeRun(r *run) error {
	w.written.add(r)
	writeMailboxes := func(table lsm.Writer) error {
		if w.copied != nil {
			w.withdrawHeads()
			table = headCopier{table, w.copied}
		}
		return w.writeMailboxes(table, r)
	}
	if err := w.db.Ingest([]byte{checkpointSpace}, w.written.write, r.writeGUIDs, writeMailboxes); err != nil {
		return err
	}
	if err := w.publish(1, func(b box) bool { return r.findBox(b, b.hash()).id != 0 }); err != nil {
		return err
	}
	next := r.successor()
	w.mu.Lock()
	w.spare = next
	w.mu.Unlock()
	return nil
}

// publish shows readers what is in Pebble now, in the place of the runs that were written to it.
// changed says which mailboxes' keys are different, and is nil if no key is.
func (w *worker) publish(writtenRuns int, changed func(box) bool) error {
	view, err := w.db.View()
	if err != nil {
		return err
	}
	w.shareMemory()
	w.mu.Lock()
	view, w.view = w.view, view
	w.runs, w.swept = slices.Delete(w.runs, 0, writtenRuns), w.written.swept
	if w.heads = nil; w.copied != nil && w.copied.loaded == allMailboxes {
		w.heads = w.copied
	}
	if changed != nil {
		w.generation++
	}
	w.progress.Broadcast()
	w.mu.Unlock()
	view.Close()
	if changed != nil {
		w.cache.carryOver(w.generation, changed)
	}
	return nil
}

// shareMemory gives up a table of heads that has outgrown its room, and gives Pebble what is left.
func (w *worker) shareMemory() {
	m := w.memory()
	if w.copied != nil && w.copied.bytes > m.heads {
		w.copied = nil
	}
	if w.copied != nil {
		m.blocks -= w.copied.bytes
	}
	w.setMemory(m)
}
