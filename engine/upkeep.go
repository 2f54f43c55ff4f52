package engine

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/beacon/beacon/index"
)

const (
	healthInterval   = time.Second
	maxMendingPause  = time.Minute
	scratchPrefix    = "scratch-"
	quietLogInterval = time.Minute
)

// upkeep is the engine's background work. Its three jobs run apart, so that a long compression or
// rebuild never delays an expiry. Each lock keeps a job from running twice at once.
type upkeep struct {
	workers                   sync.WaitGroup
	reaping, tidying, mending sync.Mutex
}

// Upkeep does now what the engine otherwise does in the background: it checks the free space,
// expires Tells, removes and compresses segments, and mends an index that has failed.
func (e *Engine) Upkeep() error {
	switch {
	case e.opts.ReadOnly:
		return errReadOnly
	case e.life.Err() != nil:
		return ErrClosed
	}
	e.space.check()
	err := errors.Join(e.reapOnce(), e.tidy())
	e.space.check()
	return errors.Join(err, e.mendIndex())
}

func (e *Engine) startUpkeep() {
	e.removeScratch()
	if e.opts.ManualUpkeep {
		return
	}
	reaped := make(chan time.Time, 1)
	reapTicks, healthTicks := time.NewTicker(e.opts.ReapInterval), time.NewTicker(healthInterval)
	context.AfterFunc(e.life, func() { reapTicks.Stop(); healthTicks.Stop() })

	e.repeat("the reaper kept what it could not prove or log", reapTicks.C, func() error {
		err := e.reapOnce()
		select {
		case reaped <- time.Time{}:
		default:
		}
		return err
	})
	e.repeat("cannot remove or compress a segment; it stays, and is tried again", reaped, e.tidy)
	var pause, next time.Duration
	e.repeat("cannot mend the index yet", healthTicks.C, func() error {
		e.space.check()
		if !e.indexFailed() || e.running() < next {
			return nil
		}
		if e.running() > next+maxMendingPause {
			pause = 0
		}
		err := e.mendIndex()
		pause = min(2*pause+healthInterval/2, maxMendingPause)
		next = e.running() + pause
		return err
	})
}

// repeat runs a job at once and then at each tick. It logs a lasting failure once a minute.
func (e *Engine) repeat(complaint string, ticks <-chan time.Time, job func() error) {
	e.upkeep.workers.Go(func() {
		var logged time.Time
		for {
			if err := job(); err != nil && e.life.Err() == nil && time.Since(logged) >= quietLogInterval {
				logged = time.Now()
				e.opts.Logger.Error(complaint, "error", err)
			}
			select {
			case <-ticks:
			case <-e.life.Done():
				return
			}
		}
	})
}

func (e *Engine) reapOnce() error {
	e.upkeep.reaping.Lock()
	defer e.upkeep.reaping.Unlock()
	return e.countReaperError(e.reap())
}

func (e *Engine) countReaperError(err error) error {
	if err != nil {
		e.counters.reaperErrors.Add(1)
	}
	return err
}

// tidy removes the segments before the horizon and compresses the old ones after it. It need not
// wait for the index: a replay starts at the horizon at the earliest.
func (e *Engine) tidy() error {
	e.upkeep.tidying.Lock()
	defer e.upkeep.tidying.Unlock()
	trimErr := e.trim()
	if e.opts.CompressAfter < 0 {
		return trimErr
	}
	var compressErr error
	segments := e.segments.Segments()
	for i := 0; i+1 < len(segments) && e.life.Err() == nil; i++ {
		sealed, _, ok := decodeHeader(segments[i+1].State)
		if segments[i].Compressed || !ok || e.running()-sealed.running < e.opts.CompressAfter || !e.space.hasRoomFor(segments[i].Size) {
			continue
		}
		done, err := e.segments.Compress(e.life, segments[i].Base)
		if done {
			e.counters.compressed.Add(1)
			trimErr = e.trim() // A backlog of compression must not hold back the space that expiry frees.
		}
		if compressErr == nil {
			compressErr = e.countReaperError(err)
		}
	}
	return errors.Join(trimErr, compressErr)
}

func (e *Engine) trim() error {
	n, err := e.segments.Trim(e.view.Load().horizon)
	e.counters.trimmed.Add(uint64(n))
	return e.countReaperError(err)
}

func (e *Engine) indexFailed() bool { return e.indexErr() != nil }

func (e *Engine) indexErr() error {
	e.indexMu.RLock()
	defer e.indexMu.RUnlock()
	if e.index == nil {
		return e.unavailable()
	}
	return e.index.Err()
}

// mendIndex opens a failed index again and replays what it lacks, while requests wait. A corrupt
// one takes a rebuild, during which they fail instead.
func (e *Engine) mendIndex() error {
	e.upkeep.mending.Lock()
	defer e.upkeep.mending.Unlock()
	cause := e.indexErr()
	// On a full disk a failed index is left as it is, since it still answers reads.
	if cause == nil || !errors.Is(cause, index.ErrCorrupt) && !e.space.hasRoomFor(0) || !e.surveys.TryLock() {
		return nil
	}
	defer e.surveys.Unlock()
	e.opts.Logger.Warn("mending the index", "cause", cause)

	var err error
	e.withoutRequests(func() {
		if e.index != nil && !e.closeIndexLocked() {
			err = e.reopenIndexLocked()
		}
	})
	if e.index != nil { // Only this function and release change it, and surveys keeps them apart.
		return err
	}
	x, _, err := e.openIndex(e.life)
	if err != nil {
		return err
	}
	e.withoutRequests(func() {
		x.Apply(&index.Batch{}, e.checkpoint(e.log.End(), e.state.horizon)) // The reaper went on meanwhile.
		e.index, e.quotas = x, quotas{}
	})
	return nil
}

func (e *Engine) reopenIndexLocked() error {
	x, err := e.openStoredIndex()
	if err != nil {
		return err
	}
	if err := e.catchUp(e.life, x); err != nil {
		return errors.Join(err, x.Close())
	}
	e.index, e.quotas = x, quotas{}
	return nil
}

func (e *Engine) withoutRequests(change func()) {
	e.writer.Lock()
	defer e.writer.Unlock()
	e.indexMu.Lock()
	defer e.indexMu.Unlock()
	change()
}

// removeScratch removes the temporary indexes that a crash left behind. They only take space.
func (e *Engine) removeScratch() {
	names, _ := e.store.fs.List(e.store.dir)
	for _, name := range names {
		if strings.HasPrefix(name, scratchPrefix) {
			_ = e.store.fs.RemoveAll(e.store.path(name))
		}
	}
}
