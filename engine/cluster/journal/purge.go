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

import (
	"context"
	"time"

	"github.com/beacon/beacon/log"
)

const purgeDelay = 2 * LeaseDuration

// purger has one purge scheduled at a time. It belongs to the goroutine of keepStream.
type purger struct {
	node   *Node
	done   log.Offset // The last purge went up to here.
	target log.Offset // The next goes up to here. It equals done if none is scheduled.
	dueAt  time.Time
}

func (p *purger) isScheduled() bool { return p.target > p.done }

// schedule leaves a purge that is scheduled as it is, or a busy log would put it off for ever.
func (p *purger) schedule(keep log.Offset) {
	if !p.isScheduled() && keep > p.done {
		p.target = keep
		p.dueAt = time.Now().Add(purgeDelay)
	}
}

// purgeIfDue reports whether it has finished the scheduled purge.
func (p *purger) purgeIfDue(ctx context.Context) bool {
	if !p.isScheduled() || time.Now().Before(p.dueAt) {
		return false
	}
	if err := purgeBefore(ctx, p.node.stream, p.target); err != nil {
		p.dueAt = time.Now().Add(purgeDelay)
		if ctx.Err() == nil {
			p.node.logger.Warn("cannot purge the journal; it is tried again", "error", err)
		}
		return false
	}
	p.done = p.target
	return true
}

// purgeBefore removes the entries before the one that begins the segment at base.
func purgeBefore(ctx context.Context, s Stream, base log.Offset) error {
	first, last, err := bounds(ctx, s, readTimeout)
	if err != nil {
		return err
	}
	// Heartbeats may start at base too, but they come before the entry that has the bytes.
	e, err := search(ctx, s, first, last, base+1)
	if err != nil {
		return err
	}
	beginsSegment := e.Start == base && len(e.Data) > 0
	if !beginsSegment || e.Seq == first {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, electionTimeout)
	defer cancel()
	return s.Purge(ctx, e.Seq)
}
