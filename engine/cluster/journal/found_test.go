package journal_test

import (
	"errors"
	"testing"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/log"
)

func (c *cluster) wantFounded(want bool) {
	c.t.Helper()
	founded, err := journal.Founded(c.t.Context(), c.journal.Link())
	must(c.t, err)
	equal(c.t, "founded", founded, want)
}

func TestFoundingCopiesTheLogOnceAndOpensTheJournalToClaims(t *testing.T) {
	onJournal(t, func(t *testing.T, c *cluster) {
		c.wantFounded(false)
		c.found(piece(0, "one"), piece(3, "two"))
		c.wantFounded(true)
		for i, kind := range []journal.Kind{journal.Copied, journal.Copied, journal.Resigned} {
			equal(t, "the kind", c.entry(journal.Seq(i+1)).Kind, kind)
		}
		wantErrText(t, journal.Found(t.Context(), c.journal.Link(), source(), journal.KeyState{}), "founded already")

		c.join().commit("three")
		c.wantLogs("onetwothree")
	})
}

func TestInterruptedFoundingAdmitsNoNodeAndGoesOnWhereItStopped(t *testing.T) {
	onJournal(t, func(t *testing.T, c *cluster) {
		wantErr(t, c.newNode("").download(t.Context(), false), journal.ErrUnfinished)
		interrupted := errors.New("interrupted")
		err := journal.Found(t.Context(), c.journal.Link(), func(_ log.Offset, visit func(log.Piece) error) error {
			must(t, visit(piece(0, "one")))
			return interrupted
		}, journal.KeyState{})
		wantErr(t, err, interrupted)
		c.wantFounded(false)
		wantErr(t, c.newNode("").download(t.Context(), false), journal.ErrUnfinished)

		c.found(piece(0, "one"), piece(3, "two"))
		equal(t, "entries", c.last(), 3)
		equal(t, "the log", c.join().replica.text(), "onetwo")
	})
}

func TestFoundingOutlastsAShortOutageAndGivesUpOnALongOne(t *testing.T) {
	onJournal(t, func(t *testing.T, c *cluster) {
		link := c.journal.Link()
		link.Cut.Store(true)
		wantErrText(t, journal.Found(t.Context(), link, source(), journal.KeyState{}), "deadline exceeded")

		time.AfterFunc(20*time.Second, func() { link.Cut.Store(false) })
		must(t, journal.Found(t.Context(), link, source(), journal.KeyState{}))
	})
}
