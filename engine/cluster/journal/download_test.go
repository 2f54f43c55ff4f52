package journal_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/log"
)

func (c *cluster) foundWithThreePieces() {
	c.t.Helper()
	c.found(piece(0, "one"), piece(3, "two"), piece(6, "three"))
}

func TestDownloadCompletesEveryStartOfTheJournalsLog(t *testing.T) {
	onJournal(t, func(t *testing.T, c *cluster) {
		c.found(piece(0, "one"))
		active := c.join()
		for _, text := range []string{"two", "three"} {
			time.Sleep(3 * time.Second) // Heartbeats come between the pieces.
			active.commit(text)
		}
		const whole = "onetwothree"
		for length := range len(whole) + 1 {
			n := c.newNode(whole[:length])
			must(t, n.download(t.Context(), false))
			equal(t, "the log", n.replica.text(), whole)
		}
	})
}

func TestDownloadRefusesALogThatHasDivergedAndLeavesItAlone(t *testing.T) {
	onJournal(t, func(t *testing.T, c *cluster) {
		c.foundWithThreePieces()
		for text, words := range map[string]string{
			"onetwX":          "they differ between offsets 3 and 6",
			"onetwotX":        "they differ between offsets 6 and 8",
			"onetwothreefour": "it goes on to offset 15, and the journal only to 11",
		} {
			n := c.newNode(text)
			err := n.download(t.Context(), false)
			wantErr(t, err, journal.ErrDiverged)
			wantErrText(t, err, words)
			equal(t, "the log", n.replica.text(), text)
		}
	})
}

func TestLogThatEndsBeforeThePurgedJournalIsTakenOnlyIfItIsAMembersOrEmpty(t *testing.T) {
	onJournal(t, func(t *testing.T, c *cluster) {
		c.foundWithThreePieces()
		must(t, c.journal.Link().Purge(t.Context(), 3))
		wantErr(t, c.newNode("one").download(t.Context(), false), journal.ErrDiverged)

		member := c.newNode("one")
		must(t, member.download(t.Context(), true))
		equal(t, "a member's log", member.replica.text(), "one...three")
		equal(t, "a new node's log", c.join().replica.text(), "......three")
	})
}

func TestDownloadBelievesThatTheJournalIsShortOnlyAfterALease(t *testing.T) {
	onJournal(t, func(t *testing.T, c *cluster) {
		c.foundWithThreePieces()
		ahead := c.newNode("onetwothreefour")
		wantErr(t, ahead.download(timeout(t, journal.LeaseDuration-time.Second), true), context.DeadlineExceeded)
		wantErr(t, ahead.download(timeout(t, journal.LeaseDuration+time.Second), true), journal.ErrShorter)
	})
}

func TestDownloadWaitsForAnUnreachableJournalAndSaysSoOnceAMinute(t *testing.T) {
	onJournal(t, func(t *testing.T, c *cluster) {
		c.foundWithThreePieces()
		n := c.newNode("")
		n.link.Cut.Store(true)
		wantErr(t, n.download(timeout(t, 3*time.Second), false), context.DeadlineExceeded)
		equal(t, "complaints about a short outage", n.logged.count("cannot keep up"), 0)

		time.AfterFunc(150*time.Second, func() { n.link.Cut.Store(false) })
		must(t, n.download(t.Context(), false))
		equal(t, "the log", n.replica.text(), "onetwothree")
		equal(t, "complaints", n.logged.count("cannot keep up"), 3)
	})
}

func TestDownloadDoesNotWaitForWhatWaitingCannotMend(t *testing.T) {
	onJournal(t, func(t *testing.T, c *cluster) {
		c.foundWithThreePieces()
		n := c.newNode("")
		diskFull := errors.New("the disk is full")
		n.replica.failWith(diskFull)
		wantErr(t, n.download(timeout(t, time.Minute), false), diskFull)

		c.replace(c.last(), []byte{byte(journal.CurrentFormat + 1)})
		wantErrText(t, c.newNode("").download(timeout(t, time.Minute), false), "upgrade this node")
	})
}

func TestDownloadNeverStepsOverALostEntry(t *testing.T) {
	onJournal(t, func(t *testing.T, c *cluster) {
		c.foundWithThreePieces()
		c.replace(2, nil)
		n := c.newNode("")
		wantErr(t, n.download(timeout(t, time.Minute), false), context.DeadlineExceeded)
		equal(t, "the log", n.replica.text(), "one")
	})
}

func TestLongDownloadReportsItsProgress(t *testing.T) {
	onJournal(t, func(t *testing.T, c *cluster) {
		const size = 3000
		var pieces []log.Piece
		for start := range log.Offset(size) {
			pieces = append(pieces, piece(start, "x"))
		}
		c.found(pieces...)
		n := c.newNode("")
		var reports []int64
		must(t, n.Download(t.Context(), n.replica, false, func(done, total int64) {
			equal(t, "the total", total, size)
			reports = append(reports, done)
		}))
		equal(t, "reports", len(reports), 2)
		equal(t, "the last report", reports[1], size)
	})
}
