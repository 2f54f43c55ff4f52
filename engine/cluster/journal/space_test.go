package journal_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/cluster/journal/model"
)

// upkeepLink counts what is read, and lets a test spoil purges.
type upkeepLink struct {
	*model.Link
	bytesRead   atomic.Int64
	staleEnd    atomic.Uint64 // Unless it is zero, Bounds says that the journal ends there.
	dropsPurges atomic.Bool
}

func (l *upkeepLink) Read(ctx context.Context, from journal.Seq, limit int) ([]journal.Message, error) {
	messages, err := l.Link.Read(ctx, from, limit)
	for _, m := range messages {
		l.bytesRead.Add(int64(len(m.Data)))
	}
	return messages, err
}

func (l *upkeepLink) Bounds(ctx context.Context) (first, last journal.Seq, err error) {
	first, last, err = l.Link.Bounds(ctx)
	if stale := l.staleEnd.Load(); stale != 0 {
		last = journal.Seq(stale)
	}
	return first, last, err
}

func (l *upkeepLink) Purge(ctx context.Context, before journal.Seq) error {
	if l.dropsPurges.Load() {
		return nil
	}
	return l.Link.Purge(ctx, before)
}

// withUpkeepLink runs a test on one node, which is active.
func withUpkeepLink(t *testing.T, test func(t *testing.T, c *cluster, n *node, link *upkeepLink)) {
	onJournal(t, func(t *testing.T, c *cluster) {
		c.found()
		link := &upkeepLink{Link: c.journal.Link()}
		n := &node{t: t, replica: newReplica("")}
		config := journal.Config{Stream: link, Node: "node", Usage: c.journal.Usage}
		n.Node = journal.New(config, slog.New(slog.NewTextHandler(&n.logged, nil)))
		t.Cleanup(n.Stop)
		must(t, n.download(timeout(t, time.Minute), false))
		must(t, n.Start(timeout(t, time.Minute), n.replica))
		c.nodes = append(c.nodes, n)
		test(t, c, n, link)
	})
}

func TestPurgeIsTriedUntilItIsDone(t *testing.T) {
	for name, spoil := range map[string]func(link *upkeepLink, kept journal.Seq){
		"a replica is behind": func(link *upkeepLink, kept journal.Seq) { link.staleEnd.Store(uint64(kept - 1)) },
		"it has no effect":    func(link *upkeepLink, _ journal.Seq) { link.dropsPurges.Store(true) },
	} {
		t.Run(name, func(t *testing.T) {
			withUpkeepLink(t, func(t *testing.T, c *cluster, n *node, link *upkeepLink) {
				n.commit("one", "two")
				kept := c.last()
				spoil(link, kept)
				c.keepFrom(3)
				time.Sleep(2 * purgeDelay)
				equal(t, "the first sequence", c.first(), 1)

				link.staleEnd.Store(0)
				link.dropsPurges.Store(false)
				time.Sleep(5 * time.Second)
				equal(t, "the first sequence", c.first(), kept)
			})
		})
	}
}

func TestGarbledEntryHoldsUpOnlyThePurgeThatEndsAtIt(t *testing.T) {
	withUpkeepLink(t, func(t *testing.T, c *cluster, n *node, _ *upkeepLink) {
		n.commit("one", "two")
		c.replace(1, []byte("garbled"))
		c.replace(c.last(), []byte("garbled"))
		c.keepFrom(3)
		time.Sleep(purgeDelay + 5*time.Second)
		equal(t, "the first sequence", c.first(), 1)

		n.commit("six")
		kept := c.last()
		c.keepFrom(6)
		time.Sleep(2 * purgeDelay)
		equal(t, "the first sequence", c.first(), kept)
	})
}

func TestEachPurgeFollowsItsExpiryByTheDelay(t *testing.T) {
	withUpkeepLink(t, func(t *testing.T, c *cluster, n *node, _ *upkeepLink) {
		n.commit("one", "two", "six")
		kept := c.last()
		c.keepFrom(3)
		time.Sleep(2 * time.Second)
		c.keepFrom(6)
		time.Sleep(purgeDelay + 2*time.Second)
		equal(t, "the first sequence", c.first(), kept)
	})
}

func TestFullJournalIsPurgedByAStandbyThatHasItsHistory(t *testing.T) {
	for _, isLost := range []bool{false, true} {
		t.Run(fmt.Sprint("its last entry is lost: ", isLost), func(t *testing.T) {
			withUpkeepLink(t, func(t *testing.T, c *cluster, n *node, _ *upkeepLink) {
				n.commit(strings.Repeat("a", 50), "two")
				want := c.last()
				time.Sleep(3 * time.Second)
				usage, _ := c.journal.Usage(t.Context())
				c.journal.SetLimit(usage.Bytes)
				if isLost {
					c.replace(c.last(), nil)
					want = 1
				}
				c.keepFrom(50)
				time.Sleep(purgeDelay - time.Second)
				equal(t, "it is active", n.Active(), false)
				time.Sleep(3 * time.Second)
				equal(t, "the first sequence", c.first(), want)
			})
		})
	}
}

func TestAuditOfAnIdleJournalReadsNextToNothing(t *testing.T) {
	withUpkeepLink(t, func(t *testing.T, c *cluster, n *node, link *upkeepLink) {
		noise := make([]byte, 4<<10)
		for range 200 {
			_, _ = rand.Read(noise)
			n.commit(string(noise))
		}
		c.replace(c.last()-1, nil)
		link.bytesRead.Store(0)
		const idle = 10 * time.Minute
		time.Sleep(idle)
		perSecond := link.bytesRead.Load() / int64(idle.Seconds())
		if perSecond > 1500 {
			t.Fatalf("it reads %d bytes a second", perSecond)
		}

		time.Sleep(3 * idle)
		if n.Status().Faults == 0 {
			t.Fatal("it never came to the lost entry")
		}
	})
}

func TestClusterIsAsShortAsItsJournalOrAnyNodesDisk(t *testing.T) {
	const limit, gib = 64 << 30, 1 << 30
	unlimited := journal.Usage{Bytes: gib, Limit: journal.Unlimited}
	holding := func(bytes int64) journal.Usage {
		return journal.Usage{Bytes: bytes, Limit: limit, LimitedBy: "max_file"}
	}
	with := func(disk journal.Disk) journal.Note { return journal.Note{Name: "b", HasLease: true, Disk: &disk} }
	roomy := with(journal.Disk{Room: 300 * gib, AboveMinimum: 297 * gib})
	waiting := journal.Note{UntilExpiry: 30 * 24 * time.Hour}
	droppedOut := journal.Note{Disk: &journal.Disk{Shortage: journal.Exhausted}}

	for name, test := range map[string]struct {
		usage    journal.Usage
		notes    []journal.Note
		shortage journal.Shortage
		roomGiB  int64
		cause    string
	}{
		"room in the journal":          {usage: holding(40 * gib), notes: []journal.Note{roomy}, roomGiB: 17},
		"its reserve for acks":         {usage: holding(58 * gib), shortage: journal.Low, cause: "raise max_file"},
		"its reserve for upkeep":       {usage: holding(62 * gib), shortage: journal.Exhausted, cause: "raise max_file"},
		"a month of heartbeats":        {usage: holding(57*gib + gib/2), notes: []journal.Note{waiting}, shortage: journal.Low},
		"within the margin":            {usage: holding(58*gib - 1<<20), notes: []journal.Note{{StreamIsLow: true}}, shortage: journal.Low},
		"beyond the margin":            {usage: holding(57*gib - 1<<20), notes: []journal.Note{{StreamIsLow: true}}, roomGiB: 1},
		"low for the active node":      {usage: holding(gib), notes: []journal.Note{{StreamIsLow: true, Active: true}}, shortage: journal.Low},
		"a disk that is nearly full":   {usage: unlimited, notes: []journal.Note{roomy, with(journal.Disk{Shortage: journal.Low})}, shortage: journal.Low, cause: "node b"},
		"one node below its minimum":   {usage: unlimited, notes: []journal.Note{roomy, with(journal.Disk{Room: 150 * gib})}, roomGiB: 50},
		"a node that has dropped out":  {usage: unlimited, notes: []journal.Note{roomy, droppedOut}, roomGiB: 99},
		"a node of an earlier version": {usage: unlimited, notes: []journal.Note{roomy, {Fitness: journal.Strained}}, roomGiB: 100},
	} {
		space := journal.SpaceOf(test.usage, test.notes)
		equal(t, name+": the shortage", space.Shortage, test.shortage)
		equal(t, name+": the room", space.Room/gib, test.roomGiB)
		if test.shortage != journal.Ample {
			wantErrText(t, space.Cause, test.cause)
		}
	}
}

func TestNodeWarnsOfALimitThatIsTooSmallForTheRetention(t *testing.T) {
	withUpkeepLink(t, func(t *testing.T, c *cluster, n *node, _ *upkeepLink) {
		c.journal.SetLimit(1 << 30)
		for retention, want := range []int{0, 0, 1} {
			n.replica.locked(func() { n.replica.report.Retention = time.Duration(retention) * 4 * 24 * time.Hour })
			time.Sleep(10 * time.Second)
			equal(t, "warnings", n.logged.count("too small for the retention"), want)
		}
	})
}
