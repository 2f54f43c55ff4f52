package journal_test

import (
	"context"
	"testing"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
)

func (n *node) wantLease(want bool) {
	n.t.Helper()
	if n.HasLease() != want {
		n.t.Fatalf("HasLease is %v at an age of %v, want %v", !want, n.Status().LeaseAge, want)
	}
}

func TestIdleClusterKeepsItsLeasesWithHeartbeatsAlone(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, _, _ *node) {
		before := c.last()
		time.Sleep(4 * journal.LeaseDuration)
		for _, n := range c.nodes {
			n.wantLease(true)
			equal(t, "expiries", n.replica.leaseExpiries.Load(), 0)
		}
		const heartbeats, listsOfMembers = 60, 1
		if added := c.last() - before; added > heartbeats+listsOfMembers {
			t.Fatalf("the journal got %d entries in a minute", added)
		}
	})
}

func TestCutOffNodeLosesItsLeaseSaysSoAndRegainsIt(t *testing.T) {
	for i, role := range []string{"active", "standby"} {
		t.Run(role, func(t *testing.T) {
			withTwoNodes(t, func(t *testing.T, c *cluster, active, _ *node) {
				n := c.nodes[i]
				active.commit("one")
				n.link.Cut.Store(true)
				time.Sleep(journal.LeaseDuration - 1500*time.Millisecond)
				n.wantLease(true)
				time.Sleep(1600 * time.Millisecond)
				n.wantLease(false)
				time.Sleep(journal.NoteInterval)
				equal(t, "expiries", n.replica.leaseExpiries.Load(), 1)

				n.link.Cut.Store(false)
				time.Sleep(2 * journal.WriteTimeout)
				n.wantLease(true)
			})
		})
	}
}

func TestLateEntryDoesNotRestoreTheLease(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, active, standby *node) {
		standby.replica.setFitness(journal.Broken)
		standby.link.Cut.Store(true)
		active.commit("one")
		late := c.message(c.last())
		active.commit("two")
		time.Sleep(journal.LeaseDuration + time.Second)

		standby.link.inbox.Entry(late)
		time.Sleep(time.Second)
		equal(t, "the standby's log", standby.replica.text(), "one")
		standby.wantLease(false)
	})
}

func TestJournalThatOnlyAnswersReadsRenewsNoLease(t *testing.T) {
	withTwoNodes(t, func(_ *testing.T, _ *cluster, active, standby *node) {
		standby.replica.setFitness(journal.Broken)
		active.link.Cut.Store(true)
		time.Sleep(journal.LeaseDuration + time.Second)
		standby.wantLease(false)
	})
}

func TestReplyThatWasNotConfirmedRestoresNoLease(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, _ *cluster, active, standby *node) {
		standby.link.Delay.Store(int64(time.Hour)) // Its own requests for a lease get nowhere.
		standby.link.Cut.Store(true)
		time.Sleep(journal.LeaseDuration + time.Second)
		standby.link.Cut.Store(false)
		time.Sleep(journal.WriteTimeout + time.Second)

		standby.link.Delay.Store(0)
		result := standby.forward(journal.WriteTimeout)
		(<-active.replica.requests).reply(nil)
		must(t, (<-result).err)
		standby.wantLease(false)
	})
}

func TestClaimThatLandedLongAgoRestoresNoLease(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, old, successor *node) {
		time.Sleep(2 * time.Second)
		old.commit("one")
		old.link.replicaEnd.Store(uint64(c.last()))
		old.link.Deaf.Store(true) // Its next heartbeat lands unnoticed.
		time.Sleep(2 * journal.LeaseDuration)
		successor.commit("two")
		successor.Stop()

		old.link.Deaf.Store(false)
		time.Sleep(2 * failover)
		equal(t, "its log", old.replica.text(), "one")
		old.wantLease(false)
	})
}

func TestStartWaitsForAnActiveNode(t *testing.T) {
	onJournal(t, func(t *testing.T, c *cluster) {
		c.found()
		n := c.newNode("")
		n.replica.setFitness(journal.Broken)
		must(t, n.download(t.Context(), false))
		wantErr(t, n.Start(timeout(t, time.Minute), n.replica), context.DeadlineExceeded)
		wantErr(t, n.Status().Trouble, journal.ErrNoActive)
	})
}
