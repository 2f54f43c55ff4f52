package journal_test

import (
	"testing"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
)

func TestConfirmationsAddNothingToTheJournal(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, active, standby *node) {
		time.Sleep(time.Second)
		before := c.last()
		for range 500 {
			must(t, active.Confirm(timeout(t, journal.WriteTimeout)))
			must(t, standby.Sync(t.Context()))
			time.Sleep(5 * time.Millisecond)
		}
		if added := c.last() - before; added > 5 {
			t.Fatalf("the journal got %d entries in a few seconds", added)
		}
		wantErr(t, standby.Confirm(timeout(t, journal.WriteTimeout)), journal.ErrStandby)
	})
}

// A machine that was suspended finds its clock where it was, and another node active.
func TestNodeThatWasReplacedWithinItsTenureConfirmsNothing(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, c *cluster, active, _ *node) {
		active.commit("one")
		claim := c.entry(c.last())
		claim.Piece = piece(claim.End, "")
		claim.Seq++
		claim.Writer++
		claim.Previous = claim.Hash
		c.journal.Harm(func(entries [][]byte) [][]byte { return append(entries, claim.Encode()) })
		wantErrText(t, active.Confirm(timeout(t, journal.WriteTimeout)), "another node has written")
	})
}

// A replica that has lost its peers answers reads, and shows no rival.
func TestNodeThatCannotAppendConfirmsNothingOnceAnotherMayBeActive(t *testing.T) {
	withTwoNodes(t, func(t *testing.T, _ *cluster, active, standby *node) {
		standby.replica.setFitness(journal.Broken)
		active.commit("one")
		active.link.appendsAreLost.Store(true)
		time.Sleep(2900 * time.Millisecond)
		equal(t, "it believes that it is active", active.Active(), true)
		equal(t, "it confirms", active.Confirm(timeout(t, journal.WriteTimeout)) == nil, false)
	})
}
