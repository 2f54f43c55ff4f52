package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Clock is the engine's source of time, except for the holds of watches.
type Clock interface {
	// Wall is only ever shown to people. It may jump.
	Wall() time.Time
	// Monotonic counts from any moment and never goes back. All that it counts ages the Tells.
	Monotonic() time.Duration
}

// maxPause is the longest that the process can stand still and have that count as running time.
const maxPause = 2 * time.Second

// systemClock leaves out suspensions, since nobody can fetch from a stopped process or a paused
// machine. It knows one by a long gap between two readings.
type systemClock struct {
	elapsed func() time.Duration

	mu            sync.Mutex
	last, skipped time.Duration
}

func newSystemClock() *systemClock {
	start := time.Now()
	return &systemClock{elapsed: func() time.Duration { return time.Since(start) }}
}

func (*systemClock) Wall() time.Time { return time.Now() }

func (c *systemClock) Monotonic() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.elapsed()
	if now-c.last > maxPause {
		c.skipped += now - c.last
	}
	c.last = now
	return now - c.skipped
}

// tick reads the clock often enough that an idle process is not taken for a suspended one.
func (c *systemClock) tick(life context.Context) {
	for ticks := time.Tick(maxPause / 2); life.Err() == nil; c.Monotonic() {
		select {
		case <-ticks:
		case <-life.Done():
		}
	}
}

// runningClock tells how long the store has been served, over all its openings.
type runningClock struct {
	source  Clock
	stopped bool         // A store that is open for reading is not served.
	ahead   atomic.Int64 // Of the source; or the running time itself, if it is stopped.
}

func newRunningClock(opts *Options) *runningClock {
	return &runningClock{source: opts.Clock, stopped: opts.ReadOnly}
}

// resume goes on from a running time.
func (c *runningClock) resume(from time.Duration) { c.ahead.Store(int64(from - c.elapsed())) }

func (c *runningClock) now() time.Duration { return time.Duration(c.ahead.Load()) + c.elapsed() }

func (c *runningClock) elapsed() time.Duration {
	if c.stopped {
		return 0
	}
	return c.source.Monotonic()
}
