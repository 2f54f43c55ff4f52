package engine_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/beacon/beacon/engine"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

// park starts a Wait, and returns when it has parked.
func park(b *Beacon, q engine.Query, hold time.Duration) <-chan engine.Page {
	answer := make(chan engine.Page, 1)
	go func() {
		p, err := b.Wait(b.T.Context(), q, hold)
		if err != nil {
			b.T.Error(err)
		}
		answer <- p
	}()
	synctest.Wait()
	return answer
}

func TestTellWakesEveryDeviceOfItsMailboxOnly(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		b := OpenInMemory(t, engine.Options{})
		start := time.Now()
		first, second := park(b, UnackedBy(Phone), time.Hour), park(b, UnackedBy(Laptop), time.Hour)
		b.Send(Carol, 1)
		Equal(t, "parked", b.BobsStatus().Parked, 2)
		sent := b.Send(Bob, 1)
		WantRecords(t, <-first, sent...)
		WantRecords(t, <-second, sent...)
		Equal(t, "the time it took", time.Since(start), 0)
		Equal(t, "parked", b.Stats().Parked, 0)
	})
}

func TestEachWatchEndsAtItsOwnDeadline(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		b := OpenInMemory(t, engine.Options{})
		start := time.Now()
		answers := map[time.Duration]<-chan engine.Page{}
		for _, hold := range []time.Duration{7, 2, 9, 3} {
			answers[hold] = park(b, engine.Query{Mailbox: Bob}, hold*time.Second)
		}
		for _, hold := range []time.Duration{2, 3, 7, 9} {
			WantRecords(t, <-answers[hold])
			Equal(t, "the hold", time.Since(start), hold*time.Second)
		}
	})
}

func TestWakeUpWithNothingToShowKeepsTheDeadline(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		b := OpenInMemory(t, engine.Options{})
		sent := b.Send(Bob, 1)
		b.WantAck(qmail.Acked, Phone, sent[0], 1)
		start, answer := time.Now(), park(b, UnackedBy(Phone), 10*time.Second)
		time.Sleep(4 * time.Second)
		b.WantPublish(engine.Repeated, sent[0], Bob)
		WantRecords(t, <-answer)
		Equal(t, "the hold", time.Since(start), 10*time.Second)
	})
}

func TestOldestWatchMakesRoomAndShutdownEndsTheRest(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		b := OpenInMemory(t, engine.Options{MaxParkedPerMailbox: 2})
		start, q := time.Now(), engine.Query{Mailbox: Bob}
		oldest, second, third := park(b, q, time.Hour), park(b, q, time.Minute), park(b, q, time.Hour)
		Equal(t, "answers", [3]int{len(oldest), len(second), len(third)}, [3]int{1, 0, 0})
		b.EndWatches()
		<-second
		<-third
		<-park(b, q, time.Hour)
		Equal(t, "the time it took", time.Since(start), 0)
	})
}

func TestRetirementWakesAWaitThatHidesAckedTells(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		b := OpenInMemory(t, engine.Options{})
		sent := b.Send(Bob, 1)
		b.WantAck(qmail.Acked, Phone, sent[0], 1)
		answer := park(b, UnackedBy(Phone), time.Hour)
		_, err := b.Retire(Bob, Phone)
		Must(t, err)
		WantRecords(t, <-answer, sent...)
	})
}
