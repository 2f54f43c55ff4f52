package journal

// Purging
//
// Each node trims its own log as Tells expire, and the active node removes the same bytes from the
// stream. The ServedLog says how far, as Report.Keep: the base of the oldest segment that a new node
// needs. A purge keeps to two rules.
//
// What is left begins with the entry that begins that segment, so an empty node can build its log
// from the stream alone. If no entry begins exactly there, nothing is removed, and the entries go
// with a later segment.
//
// An offset is purged only purgeDelay after this node first saw it as Report.Keep. A node that is
// cut off for less than that finds every entry that it lacks, and goes on where it was. One that
// finds the stream purged past its tip fails with ErrPurged. It has lost only expired Tells, and
// its next Download starts where the stream begins.
//
// A standby notes those times too, so that a change of the active node does not restart the delay.
// Purging an offset twice does no harm.
//
// A full journal may have no later segment, so no purge is given up. It is tried until the stream is
// seen to begin there, or a later one is due. And since a full stream takes no claim, a standby
// purges while no node is active.

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/beacon/beacon/log"
)

const (
	purgeDelay      = 2 * LeaseDuration
	purgeRetryPause = 3 * time.Second
)

// purger belongs to the goroutine of keepStream.
type purger struct {
	node       *Node
	seen       log.Offset       // The highest Report.Keep.
	scheduled  []scheduledPurge // Oldest first. At most the first is due.
	retryAt    time.Time
	complaints rate.Sometimes
}

type scheduledPurge struct {
	base  log.Offset
	dueAt time.Time
}

func (s scheduledPurge) isDue() bool { return !time.Now().Before(s.dueAt) }

func newPurger(n *Node) *purger {
	return &purger{node: n, complaints: rate.Sometimes{Interval: time.Minute}}
}

// schedule also drops the purges that a later one has overtaken.
func (p *purger) schedule(keep log.Offset) {
	if keep > p.seen {
		p.seen = keep
		p.scheduled = append(p.scheduled, scheduledPurge{base: keep, dueAt: time.Now().Add(purgeDelay)})
	}
	for len(p.scheduled) > 1 && p.scheduled[1].isDue() {
		p.scheduled = p.scheduled[1:]
	}
}

func (p *purger) purgeIfDue(ctx context.Context) {
	isDue := len(p.scheduled) > 0 && p.scheduled[0].isDue()
	if !isDue || time.Now().Before(p.retryAt) || !p.node.mayPurge(ctx) {
		return
	}
	err := purgeBefore(ctx, p.node.stream, p.scheduled[0].base)
	if err == nil {
		p.scheduled = p.scheduled[1:]
		return
	}
	p.retryAt = time.Now().Add(purgeRetryPause)
	if ctx.Err() == nil {
		p.complaints.Do(func() { p.node.logger.Warn("cannot purge the journal; it is tried again", "error", err) })
	}
}

// mayPurge lets a standby purge only if the stream has its tip. An expiry in a history that the
// stream has lost is none for the other nodes.
func (n *Node) mayPurge(ctx context.Context) bool {
	s := n.current()
	if s.isActive() {
		return true
	}
	if s.silence() < 2*claimSilence {
		return false
	}
	stored, err := readEntry(ctx, n.stream, s.tip.seq)
	return err == nil && stored.Hash == s.tip.hash
}

// purgeBefore removes the entries before the one that begins the segment at base.
func purgeBefore(ctx context.Context, s Stream, base log.Offset) error {
	first, last, err := bounds(ctx, s, readTimeout)
	if err != nil {
		return err
	}
	// Heartbeats may start at base too, but they come before the entry that has the bytes.
	e, err := lastStartingBy(ctx, s, first, last, base)
	switch {
	case err != nil:
		return err
	case e.Seq == 0:
		return nil // It is purged already, or all lies in the first entry.
	case e.End <= base:
		return fmt.Errorf("the replica that answered has no entry with the log's offset %d yet", base)
	case e.Start != base:
		return nil
	}

	ctx, cancel := context.WithTimeout(ctx, electionTimeout)
	defer cancel()
	if err := s.Purge(ctx, e.Seq); err != nil {
		return err
	}
	first, _, err = bounds(ctx, s, readTimeout)
	if err == nil && first < e.Seq {
		return fmt.Errorf("the journal still begins at place %d, and not at %d", first, e.Seq)
	}
	return err
}

// lastStartingBy returns the last entry after the first that starts at or before an offset, or the
// zero Entry. Unlike search it never reads the first, so a purge removes that even if it is garbled.
func lastStartingBy(ctx context.Context, s Stream, first, last Seq, offset log.Offset) (Entry, error) {
	var best Entry
	for first < last {
		middle, err := fetch(ctx, s, last-(last-first)/2)
		if err != nil {
			return Entry{}, err
		}
		if middle.Start <= offset {
			best = middle
			first = middle.Seq
		} else {
			last = middle.Seq - 1
		}
	}
	return best, nil
}

// PurgedBefore returns the offset at which the stream begins. All of the log before it has expired.
func (n *Node) PurgedBefore(ctx context.Context) (log.Offset, error) {
	first, _, err := bounds(ctx, n.stream, readTimeout)
	if err != nil {
		return 0, err
	}
	e, err := fetch(ctx, n.stream, first)
	return e.Start, err
}
