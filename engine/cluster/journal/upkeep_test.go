package journal_test

import (
	"testing"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/log"
)

// purgeDelay is what the manual promises.
const purgeDelay = 30 * time.Second

func (c *cluster) keepFrom(base log.Offset) {
	for _, n := range c.nodes {
		n.replica.keepFrom(base)
	}
}

func TestJournalIsPurgedUpToTheEntryThatBeginsTheKeptSegment(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, active, _ *node) {
		active.commit("one")
		time.Sleep(3 * time.Second)
		active.commit("two")
		kept := c.last()
		active.commit("three")
		c.keepFrom(3)

		time.Sleep(purgeDelay + 3*time.Second)
		equal(t, "the first sequence", c.first(), kept)
		equal(t, "a new node's log", c.join().replica.text(), "...twothree")
		equal(t, "faults", active.Status().Faults, 0)
	})
}

func TestPurgeWaitsForANodeThatIsCutOffForAShortWhile(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, active, standby *node) {
		standby.link.Cut.Store(true)
		active.commit("one", "two")
		c.keepFrom(3)
		time.Sleep(purgeDelay - time.Second)
		equal(t, "the first sequence", c.first(), 1)

		standby.link.Cut.Store(false)
		c.wantLogs("onetwo")
		equal(t, "failures", len(standby.failures), 0)
	})
}

func TestNodeThatThePurgeHasPassedFailsOnce(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, active, standby *node) {
		standby.link.Cut.Store(true)
		active.commit("one", "two")
		c.keepFrom(3)
		time.Sleep(purgeDelay + 3*time.Second)
		standby.link.Cut.Store(false)

		time.Sleep(10 * time.Second)
		equal(t, "failures", len(standby.failures), 1)
		wantErr(t, <-standby.failures, journal.ErrPurged)
		equal(t, "its log", standby.replica.text(), "")
	})
}

func TestNothingIsPurgedUnlessAnEntryBeginsTheKeptSegment(t *testing.T) {
	for name, base := range map[string]log.Offset{"within an entry": 4, "at the log's end": 6} {
		t.Run(name, func(t *testing.T) {
			withTwoNodes(t, func(t *testing.T, c *cluster, active, _ *node) {
				active.commit("one", "two")
				c.keepFrom(base)
				time.Sleep(2 * purgeDelay)
				equal(t, "the first sequence", c.first(), 1)
			})
		})
	}
}

func TestActiveNodeReportsAnEntryThatTheJournalHasLost(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, active, _ *node) {
		active.commit("one")
		lost := c.last()
		time.Sleep(10 * time.Second)
		equal(t, "faults in a sound journal", active.Status().Faults, 0)

		c.replace(lost, nil)
		time.Sleep(10 * time.Second)
		faults, complaints := active.Status().Faults, active.logged.count("a replica of the journal is damaged")
		if faults == 0 || complaints == 0 {
			t.Fatalf("it counted %d faults and logged %d, want some of both", faults, complaints)
		}
	})
}
