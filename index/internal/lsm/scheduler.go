package lsm

import (
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// scheduler runs one compaction at a time, and none in a frozen directory, where each would fail.
// Once it has refused one, Pebble asks no more and waits for offers until it has none left.
type scheduler struct {
	guard     *guardFS
	compacted func()
	db        pebble.DBForCompaction
	offering  sync.WaitGroup

	mu      sync.Mutex // Never held during a call of db.
	busy    bool       // A compaction is running, or is being offered.
	refused bool       // Pebble has asked since the last offer began.
	stopped bool
}

func (s *scheduler) Register(_ int, db pebble.DBForCompaction) { s.db = db }

func (s *scheduler) Unregister() {
	s.mu.Lock()
	s.stopped = true
	s.mu.Unlock()
	s.offering.Wait()
}

func (s *scheduler) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.busy || s.stopped || s.guard.frozen.Load() {
		s.refused = true
		return false, nil
	}
	s.busy = true
	return true, s
}

// Done comes after the compaction's tables have become visible, unlike Pebble's CompactionEnd event.
func (s *scheduler) Done() {
	s.compacted()
	for first, accepted := true, false; !accepted && s.beginOffer(first); first = false {
		waiting, _ := s.db.GetWaitingCompaction()
		accepted = waiting && s.db.Schedule(s)
		s.offering.Done()
	}
}

// beginOffer reports whether Pebble may be waiting for one. If not, the scheduler is idle.
func (s *scheduler) beginOffer(first bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.busy, s.refused = (first || s.refused) && !s.stopped && !s.guard.frozen.Load(), false
	if s.busy {
		s.offering.Add(1)
	}
	return s.busy
}

func (*scheduler) UpdateGetAllowedWithoutPermission()                {}
func (*scheduler) Started()                                          {}
func (*scheduler) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*scheduler) CumulativeStats(pebble.CompactionGrantHandleStats) {}
