package engine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/log"
)

const (
	healthInterval   = time.Second
	maxMendingPause  = time.Minute
	quietLogInterval = time.Minute
)

// upkeep is the engine's background work. Its jobs run apart, so that a long compression or
// rebuild never delays an expiry. Each lock keeps a job from running twice at once.
type upkeep struct {
	opts       *Options
	life       context.Context // Ends when Close begins.
	clock      *runningClock
	dir        *directory
	space      *space
	events     *eventLog
	projection *projection
	decider    *decider
	retention  *retention
	member     *member // Nil for a single beacon.
	reapNow    chan struct{}

	workers                             sync.WaitGroup
	reaping, tidying, mending           sync.Mutex
	runs, failures, trimmed, compressed atomic.Uint64
}

// Upkeep does now what the engine otherwise does in the background: it checks the disk,
// expires Tells, removes and compresses segments, and mends an index that has failed.
func (e *Engine) Upkeep() error {
	if e.opts.ReadOnly {
		return errReadOnly
	}
	if err := e.calls.enter(); err != nil {
		return err
	}
	defer e.calls.leave()
	return e.upkeep.runOnce()
}

func (u *upkeep) runOnce() error {
	err := errors.Join(u.checkDisk(), u.reap(), u.tidy())
	u.space.check()
	return errors.Join(err, u.mendIndex())
}

func (u *upkeep) start() {
	reaped := make(chan struct{}, 1)
	u.repeat("the reaper kept what it could not prove or log", time.Tick(u.opts.ReapInterval), u.reapNow, func() error {
		defer signal(reaped)
		return u.reap()
	})
	u.repeat("cannot remove or compress a segment; it stays, and is tried again", nil, reaped, u.tidy)
	u.repeat("cannot check the data directory", time.Tick(healthInterval), nil, u.checkDisk)
	var pause, next time.Duration
	u.repeat("cannot mend the index yet", time.Tick(healthInterval), nil, func() error {
		if u.projection.failure() == nil || u.clock.now() < next {
			return nil
		}
		if u.clock.now() > next+maxMendingPause {
			pause = 0
		}
		err := u.mendIndex()
		pause = min(2*pause+healthInterval/2, maxMendingPause)
		next = u.clock.now() + pause
		return err
	})
}

func (u *upkeep) wait() { u.workers.Wait() }

// reapSoon has the reaper run without waiting for its interval.
func (u *upkeep) reapSoon() { signal(u.reapNow) }

// signal leaves a value in a channel that has room for one, unless one waits there already.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// repeat runs a job at once and then at each tick and signal. It logs a lasting failure once a minute.
func (u *upkeep) repeat(complaint string, ticks <-chan time.Time, signals <-chan struct{}, job func() error) {
	u.workers.Go(func() {
		var logged time.Time
		for {
			if err := job(); err != nil && u.life.Err() == nil && time.Since(logged) >= quietLogInterval {
				logged = time.Now()
				u.opts.Logger.Error(complaint, "error", err)
			}
			select {
			case <-ticks:
			case <-signals:
			case <-u.life.Done():
				return
			}
		}
	})
}

// checkDisk looks whether the log is still in its place, and has room.
func (u *upkeep) checkDisk() error {
	switch err := u.events.CheckPlace(); {
	case errors.Is(err, log.ErrDisplaced):
		u.space.noteDisplaced(err)
		return nil
	case err != nil:
		return err
	}
	u.space.noteDisplaced(nil)
	u.space.check()
	return u.dir.saveIdentity(u.events.End() > 0) // If the start could not.
}

func (u *upkeep) countFailure(err error) error {
	if err != nil {
		u.failures.Add(1)
	}
	return err
}

// tidy removes the segments before the horizon and compresses the old ones after it. It need not
// wait for the index: a replay starts at the horizon at the earliest.
func (u *upkeep) tidy() error {
	u.tidying.Lock()
	defer u.tidying.Unlock()
	trimErr := u.trim()
	if u.opts.CompressAfter < 0 {
		return trimErr
	}
	var compressErr error
	segments := u.events.Segments()
	for i := 0; i+1 < len(segments) && u.life.Err() == nil; i++ {
		sealed, _, ok := decodeHeader(segments[i+1].State)
		if segments[i].Compressed || !ok || u.clock.now()-sealed.running < u.opts.CompressAfter || !u.space.hasRoomFor(segments[i].Size) {
			continue
		}
		done, err := u.events.Compress(u.life, segments[i].Base)
		if done {
			u.compressed.Add(1)
			trimErr = u.trim() // A backlog of compression must not hold back the space that expiry frees.
		}
		if compressErr == nil {
			compressErr = u.countFailure(err)
		}
	}
	return errors.Join(trimErr, compressErr)
}

func (u *upkeep) trim() error {
	n, err := u.events.Trim(u.projection.horizon())
	u.trimmed.Add(uint64(n))
	return u.countFailure(err)
}

func (u *upkeep) mendIndex() error {
	u.mending.Lock()
	defer u.mending.Unlock()
	cause := u.projection.failure()
	// On a full disk a failed index is left as it is, since it still answers reads.
	if cause == nil || !errors.Is(cause, index.ErrCorrupt) && !u.space.hasRoomFor(0) {
		return nil
	}
	return u.projection.mend(u.life, cause)
}

func (u *upkeep) report(s *Stats) {
	s.ReaperRuns, s.ReaperErrors = u.runs.Load(), u.failures.Load()
	s.SegmentsRemoved, s.SegmentsCompressed = u.trimmed.Load(), u.compressed.Load()
}
