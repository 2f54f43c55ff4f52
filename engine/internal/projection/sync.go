package projection

import (
	"context"
	"sync"

	"github.com/beacon/beacon/engine/event"
)

// Lock is a mutex that may be held while waiting for a cluster. It is a channel because a test's
// fake clock stands still while anybody waits for a sync.Mutex.
type Lock chan struct{}

// NewLock returns a lock that is free.
func NewLock() Lock { return make(Lock, 1) }

// Lock waits until the lock is free, and takes it.
func (l Lock) Lock() { l <- struct{}{} }

func (l Lock) lockUnlessDone(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Unlock frees the lock.
func (l Lock) Unlock() { <-l }

// visibleEnd is how far readers can see the log's events. It wakes the feeds that wait for more.
type visibleEnd struct {
	mu    sync.Mutex
	end   event.Offset
	moved chan struct{} // Nil while nobody waits.
}

func (v *visibleEnd) advance(end event.Offset) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.end = end
	if v.moved != nil {
		close(v.moved)
		v.moved = nil
	}
}

func (v *visibleEnd) watch() (event.Offset, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.moved == nil {
		v.moved = make(chan struct{})
	}
	return v.end, v.moved
}
