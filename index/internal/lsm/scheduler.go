package lsm

import (
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// scheduler runs one compaction at a time, and none in a frozen directory, where each would fail.
//
// Pebble asks for a compaction with TrySchedule. Once that has been refused it asks no more, and waits for
// offers until it has no compaction left. So whenever one ends, Done makes an offer.
//
// Invariants:
//
//   - busy is true from a grant until an offer has been declined. No second compaction starts meanwhile.
//   - A refusal during an offer may be for a compaction that the offer did not see. So the scheduler
//     goes idle only after an offer during which it refused nothing.
//   - Unregister waits for an offer that is under way, so Pebble is not called after it has closed.
type scheduler struct {
	guard     *guardFS
	compacted func()
	db        pebble.DBForCompaction
	offering  sync.WaitGroup

	mu       sync.Mutex // Guards the rest. It is never held during a call of db.
	busy     bool       // A compaction is running, or is being offered.
	offerDue bool       // A compaction has ended or been refused since the last offer began.
	stopped  bool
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
	if s.busy || !s.mayCompactLocked() {
		s.offerDue = true
		return false, nil
	}
	s.busy = true
	return true, s
}

// Done comes after the compaction's tables have become visible, unlike Pebble's CompactionEnd event.
func (s *scheduler) Done() {
	s.compacted()
	s.mu.Lock()
	s.offerDue = true
	s.mu.Unlock()
	for s.beginOffer() {
		accepted := s.offer()
		s.offering.Done()
		if accepted {
			return
		}
	}
}

// beginOffer reports whether Pebble may be waiting for an offer. If not, the scheduler is idle.
func (s *scheduler) beginOffer() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.busy = s.offerDue && s.mayCompactLocked()
	s.offerDue = false
	if s.busy {
		s.offering.Add(1)
	}
	return s.busy
}

// offer reports whether Pebble has started a compaction, which will end in another call of Done.
func (s *scheduler) offer() bool {
	waiting, _ := s.db.GetWaitingCompaction()
	if !waiting {
		return false
	}
	return s.db.Schedule(s)
}

func (s *scheduler) mayCompactLocked() bool { return !s.stopped && !s.guard.frozen.Load() }

func (*scheduler) UpdateGetAllowedWithoutPermission()                {}
func (*scheduler) Started()                                          {}
func (*scheduler) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*scheduler) CumulativeStats(pebble.CompactionGrantHandleStats) {}
