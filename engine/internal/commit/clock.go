package commit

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

// SystemClock leaves out suspensions, since nobody can fetch from a stopped process or a paused
// machine. It knows one by a long gap between two readings.
type SystemClock struct {
	elapsed func() time.Duration

	mu          sync.Mutex // Guards what follows.
	lastReading time.Duration
	suspended   time.Duration
}

// NewSystemClock returns a clock that starts at zero.
func NewSystemClock() *SystemClock {
	start := time.Now()
	return &SystemClock{elapsed: func() time.Duration { return time.Since(start) }}
}

// Wall implements Clock.
func (*SystemClock) Wall() time.Time { return time.Now() }

// Monotonic implements Clock.
func (c *SystemClock) Monotonic() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.elapsed()
	if gap := now - c.lastReading; gap > maxPause {
		c.suspended += gap
	}
	c.lastReading = now
	return now - c.suspended
}

// KeepReading runs until ctx ends, so that an idle process is not taken for a suspended one.
func (c *SystemClock) KeepReading(ctx context.Context) {
	ticks := time.Tick(maxPause / 2)
	for {
		select {
		case <-ticks:
			c.Monotonic()
		case <-ctx.Done():
			return
		}
	}
}

// RunningClock tells how long the store has been served, over all its starts. Each event carries its
// reading, and a start resumes from the last event's.
type RunningClock struct {
	source  Clock
	stopped bool         // A store that is only read is not served.
	ahead   atomic.Int64 // Of the source; or the running time itself, if it is stopped.
}

// Resume goes on from a running time.
func (c *RunningClock) Resume(from time.Duration) { c.ahead.Store(int64(from - c.elapsed())) }

// Now is the running time.
func (c *RunningClock) Now() time.Duration { return time.Duration(c.ahead.Load()) + c.elapsed() }

func (c *RunningClock) elapsed() time.Duration {
	if c.stopped {
		return 0
	}
	return c.source.Monotonic()
}
