package engine_test

import (
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

func TestTellLivesItsRetentionAndGoesWithinAnIntervalAndASecond(t *testing.T) {
	for _, phase := range []time.Duration{0, time.Millisecond, 59 * time.Second, time.Minute - time.Millisecond} {
		InBubble(t, func(t *testing.T) {
			b := OpenInMemory(t, engine.Options{Retention: time.Hour})
			time.Sleep(phase)
			sent := b.Send(Bob, 1)
			for device := range 256 {
				b.WantAck(qmail.Acked, qmail.Device(device), sent[0], 1)
			}
			time.Sleep(time.Hour)
			cursor := b.Want(engine.Query{Mailbox: Bob}, sent...).Next
			Equal(t, "the oldest Tell's age", b.Stats().OldestTellAge, time.Hour)
			time.Sleep(time.Minute + time.Second)
			Equal(t, "expired", b.Want(engine.Query{Mailbox: Bob, After: cursor}).CursorExpired, true)
			b.WantPublish(engine.Delivered, sent[0], Bob)
			b.Want(UnackedBy(Phone), sent...)
		})
	}
}

func TestRetentionRunsFromTheLatestPublicationAndOnlyWhileServing(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		b := OpenInMemory(t, engine.Options{Retention: time.Hour})
		sent := b.Send(Bob, 2)
		time.Sleep(40 * time.Minute)
		b.WantPublish(engine.Repeated, sent[0], Bob)
		Must(t, b.Close())
		time.Sleep(365 * Day)
		b.Open()
		time.Sleep(19 * time.Minute)
		b.Want(engine.Query{Mailbox: Bob}, sent[1], sent[0])
		time.Sleep(3 * time.Minute)
		b.Want(engine.Query{Mailbox: Bob}, sent[0])
	})
}

func TestExpiryFreesTheDiskAndAnEmptyStoreFallsSilent(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		b := OpenInMemory(t, engine.Options{Retention: time.Hour, SegmentSize: engine.MinSegmentSize, CompressAfter: time.Minute})
		sent := b.Send(Bob, 500)
		time.Sleep(3 * time.Minute)
		s := b.Stats()
		Equal(t, "segments compressed", int(s.SegmentsCompressed), s.Segments-1)
		b.Want(engine.Query{Mailbox: Bob}, sent...)

		time.Sleep(time.Hour)
		s = b.Stats()
		if s.Segments != 1 || s.LogBytes > 10<<10 || s.OldestTellAge != 0 {
			t.Fatalf("after everything expired: %+v", s)
		}
		time.Sleep(time.Hour)
		Equal(t, "the log's end", b.Stats().End, s.End)
	})
}

func TestIdleEngineIsNotTakenForSuspended(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		b := OpenInMemory(t, engine.Options{ManualUpkeep: true})
		time.Sleep(time.Minute)
		Equal(t, "the running time", b.Stats().RunningTime, time.Minute)
	})
}
