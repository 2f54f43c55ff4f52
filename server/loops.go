package server

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/server/internal/poller"
)

const (
	stuckAfter     = 5 * time.Millisecond
	maxReliefLoops = 64
)

// loops are the goroutines that take events from the poller.
//
// A read of mail that is not in the page cache holds its loop until the disk answers, and a long
// page is thousands of such reads. So whenever no loop has come back for stuckAfter, another
// starts. They leave again as soon as two are free, since spare ones only compete for the CPUs.
type loops struct {
	poller *poller.Poller
	handle func([]poller.Event)
	usual  int32

	count, free atomic.Int32
	stuck       *time.Timer

	mu      sync.Mutex // Keeps a start from passing stop.
	stopped bool
	running sync.WaitGroup
}

func (l *loops) start(p *poller.Poller, handle func([]poller.Event)) {
	// One loop may be waiting for a sync, so there are at least two. Where there are enough
	// processors, two are left for commits that outlast a pass and for the store's upkeep.
	l.poller, l.handle, l.usual = p, handle, int32(min(max(runtime.GOMAXPROCS(0)-2, 2), 8))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stuck = time.AfterFunc(stuckAfter, l.relieve)
	for range l.usual {
		l.addLocked()
	}
}

func (l *loops) addLocked() {
	l.count.Add(1)
	l.free.Add(1)
	l.running.Go(func() {
		if err := l.poller.Loop(l.pass); err != nil {
			panic(err) // Only a closed or corrupt epoll set fails, and then nothing can be served.
		}
	})
}

func (l *loops) pass(events []poller.Event) (more bool) {
	if l.free.Add(-1) == 0 {
		l.stuck.Reset(stuckAfter)
	}
	l.handle(events)
	if n := l.count.Load(); n > l.usual && l.free.Load() > 0 && l.count.CompareAndSwap(n, n-1) {
		return false
	}
	l.free.Add(1)
	return true
}

func (l *loops) relieve() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.stopped && l.free.Load() == 0 && l.count.Load() < l.usual+maxReliefLoops {
		l.addLocked()
	}
}

func (l *loops) stop() {
	l.mu.Lock()
	l.stopped = true
	l.mu.Unlock()
	l.poller.Stop()
	l.running.Wait()
	l.stuck.Stop()
}
