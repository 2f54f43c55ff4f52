package commit

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// slowJournal takes a fixed time for each batch, and notes the batches' sizes.
type slowJournal struct {
	Journal
	takes   time.Duration
	batches []int
}

func (j *slowJournal) Route(writes []*Write) {
	j.batches = append(j.batches, len(writes))
	time.Sleep(j.takes)
}

// send queues writes together, and returns once they are done.
func send(t *testing.T, q *queue, count int) {
	done := make(chan struct{}, count)
	for range count {
		if err := q.add(&Write{Done: func(*Write) { done <- struct{}{} }}); err != nil {
			t.Error(err)
		}
	}
	q.leadInBackground()
	for range count {
		<-done
	}
}

func TestSendersWhoComeStraightBackShareTheNextCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const turnaround, returning = time.Millisecond, minBatchToGather * 7 / 8
		journal := &slowJournal{takes: 4 * time.Millisecond}
		q := newQueue(&Parts{Journal: journal})
		time.AfterFunc(journal.takes/2, func() { send(t, q, 5) })
		send(t, q, minBatchToGather)
		time.Sleep(turnaround)
		sent := time.Now()
		for range returning - 1 {
			go send(t, q, 1)
		}
		send(t, q, 1)
		if took := time.Since(sent); took != journal.takes {
			t.Errorf("the last one to come back was answered after %v, want %v", took, journal.takes)
		}
		q.drain()
		if want := []int{minBatchToGather, 5 + returning}; !slices.Equal(journal.batches, want) {
			t.Errorf("the batches had %v writes, want %v", journal.batches, want)
		}
	})
}

func TestWriteWaitsForOthersOnlyAfterALargeBatchAndNotForLong(t *testing.T) {
	for _, c := range []struct {
		before      int
		takes, wait time.Duration
	}{
		{minBatchToGather - 1, time.Millisecond, 0},
		{minBatchToGather, time.Millisecond, time.Millisecond},
		{minBatchToGather, time.Second, maxGatherTime},
	} {
		synctest.Test(t, func(t *testing.T) {
			q := newQueue(&Parts{Journal: &slowJournal{takes: c.takes}})
			send(t, q, c.before)
			sent := time.Now()
			send(t, q, 1)
			if wait := time.Since(sent) - c.takes; wait != c.wait {
				t.Errorf("after %d writes that took %v, the next waited %v, want %v", c.before, c.takes, wait, c.wait)
			}
			q.drain()
		})
	}
}
