package member

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/internal/commit"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

func TestPurgesAndBlocksReachEveryMemberAndOneThatJoinsAfterTheirExpiry(t *testing.T) {
	var complaints strings.Builder
	opts := engine.Options{
		Retention: time.Minute, ReapInterval: time.Second, SegmentSize: engine.MinSegmentSize,
		Logger: slog.New(slog.NewTextHandler(&complaints, &slog.HandlerOptions{Level: slog.LevelError})),
	}
	inCluster(t, opts, func(_ *testing.T, c *testCluster, a, b, _ *node) {
		b.MustBlock(engine.Block{Sender: Carol})
		a.Send(Bob, 300) // More than one event of a purge holds.
		time.Sleep(30 * time.Second)
		a.MustPurge(engine.Purge{Mailbox: Bob})
		sent := b.Send(Bob, 1)
		c.wantEverywhere(sent...)

		time.Sleep(40 * time.Second)
		c.join(vfs.NewMem()).Restart()
		c.wantEverywhere(sent...)
		a.link.Cut.Store(true)
		time.Sleep(10 * time.Second)
		for _, n := range c.nodes[1:] {
			n.WantBlocks(engine.Block{Sender: Carol})
			n.WantPublish(engine.Blocked, NewRecord(Carol), Bob)
			n.WantSound()
		}
	})
	if strings.Contains(complaints.String(), "damage") {
		t.Fatal(complaints.String())
	}
}

func TestFeedResumesOnAnotherMemberOnceThatHasCaughtUp(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, _ *testCluster, a, b, _ *node) {
		b.link.Cut.Store(true)
		sent := a.Send(Bob, 2)
		feed := engine.Feed{After: a.EventsOf(engine.PublicationEvent)[0].Position, Follow: true}
		errEnough := errors.New("enough")
		visit := func(ev *engine.Event) error {
			Equal(t, "the next Tell", ev.Record.GUID(), sent[1].GUID())
			return errEnough
		}
		WantErr(t, b.Feed(t.Context(), feed, visit), commit.ErrCluster)
		b.link.Cut.Store(false)
		time.Sleep(2 * time.Second)
		WantErr(t, b.Feed(t.Context(), feed, visit), errEnough)
	})
}

func TestQuietClusterBeginsASegmentADaySoThatItsJournalCanBePurged(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, _, _ *node) {
		sent := a.Send(Bob, 1)
		before := a.Stats().Segments
		a.member.segmentBegan.Add(-int64(maxSegmentAge))
		sent = append(sent, a.Send(Bob, 2)...)
		Equal(t, "new segments", a.Stats().Segments-before, 1)
		c.wantEverywhere(sent...)
	})
}

func TestNodeThatIsLowOnDiskHandsOverOnlyToOneThatCanTakeOver(t *testing.T) {
	inCluster(t, engine.Options{ManualUpkeep: true, MinFreeDisk: 1 << 30}, func(t *testing.T, _ *testCluster, a, b, d *node) {
		Must(t, d.Close())
		b.link.Deaf.Store(true) // It still says that it is fit.
		sent := a.Send(Bob, 1)
		time.Sleep(journal.LeaseDuration + time.Second)
		a.Opts.FS.(*sizedDisk).free.Store(1 << 29)
		a.member.parts.Dir.Space.Check()
		time.Sleep(10 * time.Second)
		Equal(t, "it is still active", a.active(), true)
		a.WantAck(qmail.Acked, Phone, sent[0], 1)

		b.link.Deaf.Store(false)
		time.Sleep(10 * time.Second)
		Equal(t, "the other is active", b.active(), true)
		b.Want(OfBob, append(sent, a.Send(Bob, 1)...)...)
	})
}

func TestWriteIsNotFailedForTheWaitOfAnEarlierOne(t *testing.T) {
	inCluster(t, engine.Options{}, func(_ *testing.T, c *testCluster, _, b, _ *node) {
		b.link.Delay.Store(int64(time.Minute))
		var earlier sync.WaitGroup
		for range 2 { // The second waits in the queue for as long as the first is under way.
			earlier.Go(func() { b.failsInTime(ToBob(NewRecord(Alice))) })
			time.Sleep(100 * time.Millisecond)
		}
		b.link.Delay.Store(0)
		time.Sleep(journal.WriteTimeout - 300*time.Millisecond)
		sent := b.Send(Bob, 1)
		earlier.Wait()
		c.wantEverywhere(sent...)
	})
}
