package journal

// Confirming without an append
//
// Some answers add nothing to the log, and yet are right only if the node is still the active one:
// a Tell that is refused, an ack that changes nothing, a standby's lease. An append would prove it,
// but then anybody could grow the journal with writes that are refused.
//
// A standby can claim only after it has seen the last entry, and then silence for claimSilence. So
// for that long after the active node began an append that succeeded, no other node is active. The
// node counts on less, its tenure, and its heartbeats renew that.
//
// A tenure needs clocks that run at about the same rate, and that of a suspended machine stands
// still. So the node also asks a replica whether another has written. If either leaves a doubt, it
// appends after all. Nothing that the log holds depends on this.

import (
	"context"
	"time"

	"github.com/beacon/beacon/log"
)

const tenure = 2 * time.Second

func (s state) hasTenure() bool { return s.isActive() && time.Since(s.appendedAt) < tenure }

// Confirm returns nil only if the node was the active one at some moment of the call. Its errors
// are those of Append.
func (n *Node) Confirm(ctx context.Context) error {
	s := n.current()
	if s.hasTenure() && n.seesNoRival(ctx, s.tip) {
		return nil
	}
	return n.Append(ctx, log.Piece{}, nil)
}

// seesNoRival reports whether a replica answers, and has no entry of another node just after a tip.
func (n *Node) seesNoRival(ctx context.Context, after tip) bool {
	messages, err := read(ctx, n.stream, after.seq+1, 1, probeTimeout)
	if len(messages) == 0 {
		return err == nil
	}
	next, err := Decode(messages[0])
	return err == nil && next.Writer == n.id
}
