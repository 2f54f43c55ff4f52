package bubble

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Under the race detector, synctest.Test alone crashes on this.
func TestManyGoroutinesMayFireTimersAtOnce(t *testing.T) {
	const goroutines, timers = 4, 20000
	Test(t, func(t *testing.T) {
		var fired atomic.Int64
		var all sync.WaitGroup
		for range goroutines {
			all.Go(func() {
				for range timers {
					done := make(chan struct{})
					time.AfterFunc(0, func() { fired.Add(1); close(done) })
					<-done
				}
			})
		}
		all.Wait()
		if fired.Load() != goroutines*timers {
			t.Errorf("%d timers fired, want %d", fired.Load(), goroutines*timers)
		}
	})
}
