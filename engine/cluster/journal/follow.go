package journal

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// follow applies what others write, until the node has claimed the journal or ctx ends.
func (n *Node) follow(ctx context.Context) {
	jitter := newJitter()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for !n.Active() {
		select {
		case <-n.inbound.signal:
		case <-timer.C:
		case <-ctx.Done():
			return
		}
		pause, err := n.followOnce(ctx, jitter)
		if err != nil && ctx.Err() == nil {
			n.noteTrouble(n.diagnose(ctx, err))
		}
		timer.Reset(pause)
	}
}

// followOnce catches up, and then claims the journal if that is due. It returns how long a standby
// may pause before the next round, also beside an error.
func (n *Node) followOnce(ctx context.Context, jitter jitter) (time.Duration, error) {
	caughtUp, err := n.catchUp(ctx)
	if !caughtUp {
		return retryPause, err
	}
	wait := n.untilClaim(jitter)
	if wait > 0 {
		return min(wait, pollInterval), err
	}
	return retryPause, n.claim(ctx)
}

// catchUp applies the entries that have arrived, and reads those that have not. It reports whether
// the node has every entry that it knows of. That can be so beside an error, if the stream did not
// answer whether there are more.
func (n *Node) catchUp(ctx context.Context) (bool, error) {
	from := n.current().tip.seq
	arrived, latestArrival := n.inbound.take()
	goal := max(latestArrival, n.peers.latest())

	// Inbound entries may be out of order, so a break in their chain is no fault. The rest is read below.
	moved, err := n.apply(ctx, arrived)
	if isLogError(err) {
		return false, err
	}
	if !moved && from >= goal {
		// Nothing has come. Either the journal is silent, or its entries are lost on their way here.
		next, err := read(ctx, n.stream, from+1, 1, probeTimeout)
		if len(next) == 0 {
			return true, err
		}
		goal = next[0].Seq
	}
	if err := n.readUpTo(ctx, goal); err != nil {
		return false, err
	}
	return true, nil
}

// readUpTo reads and applies entries until the node has the one at goal.
func (n *Node) readUpTo(ctx context.Context, goal Seq) error {
	for {
		at := n.current().tip.seq
		if at >= goal {
			return nil
		}
		messages, readErr := read(ctx, n.stream, at+1, readLimit, readTimeout)
		if len(messages) == readLimit {
			// A full read suggests that there is more.
			goal = max(goal, messages[readLimit-1].Seq+1)
		}
		moved, applyErr := n.apply(ctx, messages)
		if !moved {
			return errors.Join(readErr, applyErr, fmt.Errorf("this node has the journal up to place %d of %d", at, goal))
		}
	}
}

// apply gives the log as many messages as continue the chain. It reports whether the tip has
// moved, and if not, why.
func (n *Node) apply(ctx context.Context, messages []Message) (bool, error) {
	from := n.current().tip
	entries, err := from.chain(messages)
	if len(entries) == 0 {
		return false, err
	}
	to := tipOf(entries)
	changesKeys := to.facts.Keys != from.facts.Keys
	if changesKeys {
		if err := n.reachKeys(ctx, to.facts.Keys); err != nil {
			return false, logError{err}
		}
		// A reader that is given a Tell from after the change must find the later generation.
		n.generation.Store(uint64(to.facts.Keys.Generation()))
	}
	if err := n.served.Apply(entries); err != nil {
		return false, logError{err}
	}
	n.advanceOver(entries)
	if changesKeys {
		n.broadcast() // Whoever changed them waits for this.
	}
	return true, nil
}

// advanceOver moves the tip past entries that the node has applied.
func (n *Node) advanceOver(entries []Entry) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for i := range entries {
		n.members.noteEntry(&entries[i])
	}
	n.advanceLocked(tipOf(entries))
}

// diagnose returns the best explanation of a failure to follow or to claim. Once the node has been
// stuck for a while, it asks whether the journal is harmed, and fails a node that cannot go on.
func (n *Node) diagnose(ctx context.Context, failure error) error {
	s := n.current()
	if s.silence() < claimSilence {
		return failure
	}
	first, last, err := bounds(ctx, n.stream, probeTimeout)
	switch {
	case errors.Is(err, ErrGone):
		return err
	case err != nil:
		return failure
	case n.isLeftBehind(ctx, s.tip, last):
		return errLostHistory
	case last < s.tip.seq:
		return fmt.Errorf("%w: it ends at place %d, and the log at %d", ErrShorter, last, s.tip.seq)
	case first > s.tip.seq+1:
		n.fail(ErrPurged)
		return ErrPurged
	default:
		return failure
	}
}

// isLeftBehind reports whether the journal, which ends at last, has lost the node's tip and gone on
// without it. While the journal is still shorter than the node's log, that shows by its growing.
func (n *Node) isLeftBehind(ctx context.Context, own tip, last Seq) bool {
	if last < own.seq {
		return n.noteShortJournal(last)
	}
	messages, _ := read(ctx, n.stream, own.seq, 1, probeTimeout) // Without an answer nothing is known.
	return errors.Is(checkTip(messages, own), errLostHistory)
}

// fail reports an error that only a new start can mend, unless one is waiting already.
func (n *Node) fail(err error) {
	select {
	case n.failed <- err:
		if n.config.OnFailure != nil {
			n.config.OnFailure(err)
		}
	default:
	}
}
