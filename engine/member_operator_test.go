package engine

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	replicated "github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/qmail"
)

func TestPurgesAndBlocksReachEveryMemberAndOneThatJoinsAfterTheirExpiry(t *testing.T) {
	var complaints strings.Builder
	opts := Options{
		Retention: time.Minute, ReapInterval: time.Second, SegmentSize: MinSegmentSize,
		Logger: slog.New(slog.NewTextHandler(&complaints, &slog.HandlerOptions{Level: slog.LevelError})),
	}
	inCluster(t, opts, func(t *testing.T, c *testCluster, a, b, _ *node) {
		if _, err := b.Block(Block{Sender: carol}); err == nil || !strings.Contains(err.Error(), "active node") {
			t.Fatalf("a standby blocks: %v", err)
		}
		a.block(Block{Sender: carol})
		a.send(bob, purgedAtOnce+50)
		time.Sleep(30 * time.Second)
		a.purge(Purge{Mailbox: bob})
		sent := b.send(bob, 1)
		c.wantEverywhere(sent...)

		time.Sleep(40 * time.Second)
		c.join(vfs.NewMem()).restart()
		c.wantEverywhere(sent...)
		a.link.Cut.Store(true)
		time.Sleep(10 * time.Second)
		for _, n := range c.nodes[1:] {
			n.wantBlocks(Block{Sender: carol})
			n.publish(Blocked, newRecord(carol), bob)
			n.wantSound()
		}
	})
	if strings.Contains(complaints.String(), "damage") {
		t.Fatal(complaints.String())
	}
}

func TestFeedResumesOnAnotherMemberOnceThatHasCaughtUp(t *testing.T) {
	inCluster(t, Options{}, func(t *testing.T, _ *testCluster, a, b, _ *node) {
		b.link.Cut.Store(true)
		sent := a.send(bob, 2)
		feed := Feed{After: a.eventsOf(PublicationEvent)[0].Position, Follow: true}
		visit := func(ev *Event) error {
			equal(t, "the next Tell", ev.Record.GUID(), sent[1].GUID())
			return errStopScan
		}
		wantErr(t, b.Feed(t.Context(), feed, visit), ErrCluster)
		b.link.Cut.Store(false)
		time.Sleep(2 * time.Second)
		wantErr(t, b.Feed(t.Context(), feed, visit), errStopScan)
	})
}

func TestQuietClusterBeginsASegmentADaySoThatItsJournalCanBePurged(t *testing.T) {
	inCluster(t, Options{}, func(t *testing.T, c *testCluster, a, _, _ *node) {
		sent := a.send(bob, 1)
		before := a.Stats().Segments
		a.member.begun.Add(-int64(maxSegmentAge))
		sent = append(sent, a.send(bob, 2)...)
		equal(t, "new segments", a.Stats().Segments-before, 1)
		c.wantEverywhere(sent...)
	})
}

func TestNodeThatIsLowOnDiskHandsOverOnlyToOneThatCanTakeOver(t *testing.T) {
	inCluster(t, Options{ManualUpkeep: true}, func(t *testing.T, _ *testCluster, a, b, d *node) {
		must(t, d.Close())
		b.link.Deaf.Store(true) // It still says that it is fit.
		sent := a.send(bob, 1)
		time.Sleep(replicated.LeaseDuration + time.Second)
		a.space.low.Store(true)
		time.Sleep(10 * time.Second)
		equal(t, "it is still active", a.active(), true)
		a.ack(qmail.Acked, phone, sent[0], 1)

		b.link.Deaf.Store(false)
		time.Sleep(10 * time.Second)
		equal(t, "the other is active", b.active(), true)
		b.want(ofBob, append(sent, a.send(bob, 1)...)...)
	})
}

func TestWriteIsNotFailedForTheWaitOfAnEarlierOne(t *testing.T) {
	inCluster(t, Options{}, func(_ *testing.T, c *testCluster, _, b, _ *node) {
		b.link.Delay.Store(int64(time.Minute))
		var earlier sync.WaitGroup
		for range 2 { // The second waits in the queue for as long as the first is under way.
			earlier.Go(func() { b.failsInTime(toBob(newRecord(alice))) })
			time.Sleep(100 * time.Millisecond)
		}
		b.link.Delay.Store(0)
		time.Sleep(replicated.WriteTimeout - 300*time.Millisecond)
		sent := b.send(bob, 1)
		earlier.Wait()
		c.wantEverywhere(sent...)
	})
}
