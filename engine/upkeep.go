package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/time/rate"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/commit"
)

const (
	healthInterval  = time.Second
	maxMendingPause = time.Minute
)

// upkeep is the engine's background work: reaping, tidying, checking the disk and mending the index.
// Each job has a goroutine, so that a long compression or rebuild never delays an expiry.
type upkeep struct {
	life    context.Context // Ends when Close begins.
	parts   *commit.Parts
	opts    *Options
	reapNow chan struct{}
	workers sync.WaitGroup

	// Each keeps a job from running twice at once, and is taken before any other lock.
	reaping, tidying, mending sync.Mutex

	runs, failures, trimmed, compressed atomic.Uint64
}

func newUpkeep(life context.Context, parts *commit.Parts, opts *Options) *upkeep {
	return &upkeep{life: life, parts: parts, opts: opts, reapNow: make(chan struct{}, 1)}
}

// Upkeep does now what the engine otherwise does in the background: it checks the disk,
// expires Tells, removes and compresses segments, and mends an index that has failed.
func (e *Engine) Upkeep() error {
	if e.opts.ReadOnly {
		return commit.ErrReadOnly
	}
	if err := e.calls.enter(); err != nil {
		return err
	}
	defer e.calls.leave()

	diskErr := e.upkeep.checkDisk()
	reapErr := e.upkeep.reap()
	tidyErr := e.upkeep.tidy()
	e.parts.Dir.Space.Check() // Mending needs the space that tidying has freed.
	mendErr := e.upkeep.mendIndex()
	return errors.Join(diskErr, reapErr, tidyErr, mendErr)
}

func (u *upkeep) start() {
	reaped := make(chan struct{}, 1)
	reap := func() error {
		defer signal(reaped)
		return u.reap()
	}
	u.repeat(reap, time.Tick(u.opts.ReapInterval), u.reapNow, "the reaper kept what it could not prove or log")
	u.repeat(u.tidy, nil, reaped, "cannot remove or compress a segment; it stays, and is tried again")
	u.repeat(u.checkDisk, time.Tick(healthInterval), nil, "cannot check the data directory")
	u.repeat(u.mendWithPauses(), time.Tick(healthInterval), nil, "cannot mend the index yet")
}

func (u *upkeep) wait() { u.workers.Wait() }

// repeat runs a job at once and then at each tick and signal. It logs a lasting failure once a minute.
func (u *upkeep) repeat(job func() error, ticks <-chan time.Time, signals <-chan struct{}, complaint string) {
	complaints := rate.Sometimes{Interval: time.Minute}
	u.workers.Go(func() {
		for {
			err := job()
			if err != nil && u.life.Err() == nil {
				complaints.Do(func() { u.opts.Logger.Error(complaint, "error", err) })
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

func (u *upkeep) countFailure(err error) error {
	if err != nil {
		u.failures.Add(1)
	}
	return err
}

// checkDisk looks whether the log is still where it belongs, and has room.
func (u *upkeep) checkDisk() error {
	dir := u.parts.Dir
	displaced, err := dir.Space.CheckLocation(u.parts.Log)
	if displaced || err != nil {
		return err
	}
	dir.Space.Check()
	return dir.SaveIdentity(u.parts.Log) // In case the start could not.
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
	segments := u.parts.Log.Segments()
	for i := 0; i+1 < len(segments) && u.life.Err() == nil; i++ {
		segment := segments[i]
		if segment.Compressed || !u.sealedLongAgo(segments[i+1].State) || !u.parts.Dir.Space.HasRoomFor(segment.Size) {
			continue
		}
		done, err := u.parts.Log.Compress(u.life, segment.Base)
		compressErr = cmp.Or(compressErr, err)
		if done {
			u.compressed.Add(1)
			trimErr = u.trim() // A backlog of compression must not hold back the space that expiry frees.
		}
	}
	return errors.Join(trimErr, u.countFailure(compressErr))
}

// sealedLongAgo judges a segment by the header of the next.
func (u *upkeep) sealedLongAgo(nextHeader []byte) bool {
	next, readable := event.DecodeHeader(nextHeader)
	return readable && u.parts.Clock.Now()-next.State.Running >= u.opts.CompressAfter
}

func (u *upkeep) trim() error {
	removed, err := u.parts.Log.Trim(u.parts.Projection.Horizon())
	u.trimmed.Add(uint64(removed))
	return u.countFailure(err)
}

func (u *upkeep) mendIndex() error {
	u.mending.Lock()
	defer u.mending.Unlock()
	return u.parts.Projection.Mend(u.life)
}

// mendWithPauses returns a job that mends a failed index. Requests wait during each attempt, so the
// pauses grow for as long as the index keeps failing.
func (u *upkeep) mendWithPauses() func() error {
	pauses := backoff.ExponentialBackOff{InitialInterval: healthInterval / 2, Multiplier: 2, MaxInterval: maxMendingPause}
	var nextAttempt time.Duration // In running time.
	return func() error {
		now := u.parts.Clock.Now()
		if u.parts.Projection.Failure() == nil || now < nextAttempt {
			return nil
		}
		if now > nextAttempt+maxMendingPause { // It has been sound for a while.
			pauses.Reset()
		}
		err := u.mendIndex()
		nextAttempt = u.parts.Clock.Now() + pauses.NextBackOff()
		return err
	}
}
