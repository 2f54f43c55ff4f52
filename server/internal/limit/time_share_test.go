package limit

import (
	"sync"
	"testing"
	"time"

	"github.com/beacon/beacon/internal/bubble"
	"github.com/beacon/beacon/qmail"
)

var heavy, bystander = qmail.Mailbox{Serial: 1}, qmail.Mailbox{Serial: 17} // Of one shard.

func newShare() *TimeShare {
	start := time.Now()
	return NewTimeShare(func() time.Duration { return time.Since(start) })
}

// request takes its time, at once or from the queue, and reports whether that was at once.
func request(s *TimeShare, m qmail.Mailbox, takes time.Duration, done *sync.WaitGroup) bool {
	work := func(span Span) {
		time.Sleep(takes)
		s.End(span, 0)
	}
	span, ok := s.TryBegin(m)
	if ok {
		work(span)
		return true
	}
	done.Add(1)
	s.Queue(m, func() {
		work(s.Begin(m))
		done.Done()
	})
	return false
}

func TestExpensiveRequestsGetAQuarterOfTheTimeAndOthersDoNotWait(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s, start := newShare(), time.Now()
		var done sync.WaitGroup
		for range 1000 {
			request(s, heavy, 10*time.Millisecond, &done)
			if !request(s, bystander, minCharge/2, &done) {
				t.Fatal("the bystander had to queue")
			}
		}
		done.Wait()
		if took := time.Since(start); took < 39*time.Second || took > 40*time.Second {
			t.Errorf("ten seconds of work were spread over %v", took)
		}
		time.Sleep(time.Second)
		s.Sweep()
		if len(s.shards[1].accounts) > 0 {
			t.Error("an idle mailbox is remembered")
		}
	})
}

func TestMailboxThatWaitsForTheDiskGetsNoFurtherLoop(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := newShare()
		var done sync.WaitGroup
		done.Go(func() { request(s, heavy, time.Minute, &done) })
		time.Sleep(5 * time.Millisecond)
		if request(s, heavy, 0, &done) || !request(s, bystander, 0, &done) {
			t.Error("the slow mailbox must queue, and no other")
		}
		done.Wait()
		if !request(s, heavy, 0, &done) {
			t.Error("one wait for the disk used up the mailbox's share")
		}
	})
}

func TestStopEndsTheQueuesPauses(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := newShare()
		for range 100 {
			s.End(s.Begin(heavy), maxCharge)
		}
		var done sync.WaitGroup
		start := time.Now()
		atOnce := request(s, heavy, 0, &done)
		s.Stop()
		done.Wait()
		if atOnce || time.Since(start) > 0 {
			t.Errorf("the request ran after %v; at once: %t", time.Since(start), atOnce)
		}
	})
}
