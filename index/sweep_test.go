package index

import (
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestReadersMissNothingDuringASweep(t *testing.T) {
	const tells = 10
	x := open(t, vfs.NewMem(), 1)
	defer x.Close()
	fill(t, x, tells, 1)
	must(t, x.Pace(0))
	m, _ := tellAt(1, 1)
	for unwritten := true; unwritten; {
		x.mu.Lock()
		if unwritten = len(x.runs) > 1; unwritten {
			x.progress.Wait()
		}
		x.mu.Unlock()
	}

	var sweeper sync.WaitGroup
	defer sweeper.Wait()
	swept := make(chan struct{})
	sweeper.Go(func() { // The worker has nothing to do.
		defer close(swept)
		var s sweep
		for range 200 {
			if err := x.sweepSlice(&s, 0); err != nil {
				t.Error(err)
			}
		}
	})
	for {
		x.iterators.close() // As if every idle iterator were taken.
		seen := 0
		must(t, x.Scan(m, 0, func(Entry, Devices) bool { seen++; return true }))
		if seen != tells {
			t.Fatalf("a scan saw %d of %d Tells", seen, tells)
		}
		select {
		case <-swept:
			return
		default:
		}
	}
}
