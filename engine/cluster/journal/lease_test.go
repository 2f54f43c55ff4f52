package journal_test

import (
	"context"
	"testing"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
)

func TestIdleClusterKeepsItsLeasesWithoutAsking(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, _, standby *node) {
		asked := standby.Status().Forwards
		time.Sleep(4 * journal.LeaseDuration)
		for _, n := range c.nodes {
			equal(t, "it has the lease", n.HasLease(), true)
			equal(t, "expiries", n.replica.leaseExpiries.Load(), 0)
		}
		equal(t, "requests", standby.Status().Forwards, asked)
	})
}

func TestCutOffNodeLosesItsLeaseSaysSoAndRegainsIt(t *testing.T) {
	for i, role := range []string{"active", "standby"} {
		t.Run(role, func(t *testing.T) {
			withTwoNodes(t, func(t *testing.T, c *cluster, active, _ *node) {
				n := c.nodes[i]
				equal(t, "OnLease after the start", <-n.leases, true)
				active.commit("one")
				n.link.Cut.Store(true)
				time.Sleep(journal.LeaseDuration - 100*time.Millisecond)
				equal(t, "it has the lease just before the end", n.HasLease(), true)
				time.Sleep(200 * time.Millisecond)
				equal(t, "it has the lease just after the end", n.HasLease(), false)
				equal(t, "OnLease after the expiry", <-n.leases, false)
				equal(t, "expiries", n.replica.leaseExpiries.Load(), 1)

				n.link.Cut.Store(false)
				equal(t, "OnLease after the outage", <-n.leases, true)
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
		equal(t, "it has the lease", standby.HasLease(), false)
	})
}

func TestJournalThatOnlyAnswersReadsRenewsNoLease(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, _ *cluster, active, standby *node) {
		standby.replica.setFitness(journal.Broken)
		active.link.Cut.Store(true)
		time.Sleep(journal.LeaseDuration + time.Second)
		equal(t, "it has the lease", standby.HasLease(), false)
	})
}

func TestReplyThatNeededNoAppendRestoresNoLease(t *testing.T) {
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
		equal(t, "it has the lease", standby.HasLease(), false)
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
