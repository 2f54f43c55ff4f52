package engine

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/beacon/beacon/qmail"
)

// park starts a Wait, and returns when it has parked.
func (b *beacon) park(q Query, hold time.Duration) <-chan Page {
	answer := make(chan Page, 1)
	go func() {
		p, err := b.Wait(b.t.Context(), q, hold)
		if err != nil {
			b.t.Error(err)
		}
		answer <- p
	}()
	synctest.Wait()
	return answer
}

func TestTellWakesEveryDeviceOfItsMailboxOnly(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := openInMemory(t, Options{})
		start := time.Now()
		first, second := b.park(unackedBy(phone), time.Hour), b.park(unackedBy(laptop), time.Hour)
		b.send(carol, 1)
		equal(t, "parked", b.status().Parked, 2)
		sent := b.send(bob, 1)
		wantRecords(t, <-first, sent...)
		wantRecords(t, <-second, sent...)
		equal(t, "the time it took", time.Since(start), 0)
		equal(t, "parked", b.Stats().Parked, 0)
	})
}

func TestEachWatchEndsAtItsOwnDeadline(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := openInMemory(t, Options{})
		start := time.Now()
		answers := map[time.Duration]<-chan Page{}
		for _, hold := range []time.Duration{7, 2, 9, 3} {
			answers[hold] = b.park(Query{Mailbox: bob}, hold*time.Second)
		}
		for _, hold := range []time.Duration{2, 3, 7, 9} {
			wantRecords(t, <-answers[hold])
			equal(t, "the hold", time.Since(start), hold*time.Second)
		}
	})
}

func TestWakeUpWithNothingToShowKeepsTheDeadline(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := openInMemory(t, Options{})
		sent := b.send(bob, 1)
		b.ack(qmail.Acked, phone, sent[0], 1)
		start, answer := time.Now(), b.park(unackedBy(phone), 10*time.Second)
		time.Sleep(4 * time.Second)
		b.publish(Repeated, sent[0], bob)
		wantRecords(t, <-answer)
		equal(t, "the hold", time.Since(start), 10*time.Second)
	})
}

func TestOldestWatchMakesRoomAndShutdownEndsTheRest(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := openInMemory(t, Options{MaxParkedPerMailbox: 2})
		start, q := time.Now(), Query{Mailbox: bob}
		oldest, second, third := b.park(q, time.Hour), b.park(q, time.Minute), b.park(q, time.Hour)
		equal(t, "answers", [3]int{len(oldest), len(second), len(third)}, [3]int{1, 0, 0})
		b.EndWatches()
		<-second
		<-third
		<-b.park(q, time.Hour)
		equal(t, "the time it took", time.Since(start), 0)
	})
}
