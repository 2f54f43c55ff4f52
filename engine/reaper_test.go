package engine

import (
	"testing"
	"time"

	"github.com/beacon/beacon/qmail"
)

func TestTellLivesItsRetentionAndGoesWithinAnIntervalAndASecond(t *testing.T) {
	for _, phase := range []time.Duration{0, time.Millisecond, 59 * time.Second, time.Minute - time.Millisecond} {
		inBubble(t, func(t *testing.T) {
			b := openInMemory(t, Options{Retention: time.Hour})
			time.Sleep(phase)
			sent := b.send(bob, 1)
			for device := range 256 {
				b.ack(qmail.Acked, qmail.Device(device), sent[0], 1)
			}
			time.Sleep(time.Hour)
			cursor := b.want(Query{Mailbox: bob}, sent...).Next
			equal(t, "the oldest Tell's age", b.Stats().OldestTellAge, time.Hour)
			time.Sleep(time.Minute + time.Second)
			equal(t, "expired", b.want(Query{Mailbox: bob, After: cursor}).CursorExpired, true)
			b.publish(Delivered, sent[0], bob)
			b.want(unackedBy(phone), sent...)
		})
	}
}

func TestRetentionRunsFromTheLatestPublicationAndOnlyWhileServing(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := openInMemory(t, Options{Retention: time.Hour})
		sent := b.send(bob, 2)
		time.Sleep(40 * time.Minute)
		b.publish(Repeated, sent[0], bob)
		must(t, b.Close())
		time.Sleep(365 * day)
		b.open()
		time.Sleep(19 * time.Minute)
		b.want(Query{Mailbox: bob}, sent[1], sent[0])
		time.Sleep(3 * time.Minute)
		b.want(Query{Mailbox: bob}, sent[0])
	})
}

func TestExpiryFreesTheDiskAndAnEmptyStoreFallsSilent(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := openInMemory(t, Options{Retention: time.Hour, SegmentSize: MinSegmentSize, CompressAfter: time.Minute})
		sent := b.send(bob, 500)
		time.Sleep(3 * time.Minute)
		s := b.Stats()
		equal(t, "segments compressed", int(s.SegmentsCompressed), s.Segments-1)
		b.want(Query{Mailbox: bob}, sent...)

		time.Sleep(time.Hour)
		s = b.Stats()
		if s.Segments != 1 || s.LogBytes > 10<<10 || s.OldestTellAge != 0 {
			t.Fatalf("after everything expired: %+v", s)
		}
		time.Sleep(time.Hour)
		equal(t, "the log's end", b.Stats().End, s.End)
	})
}
