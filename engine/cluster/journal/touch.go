package journal

import (
	"context"
	"errors"
	"time"
)

// refreshAfter is when a standby that has lost sight of the journal's end asks the active node.
const refreshAfter = 5 * time.Second

// HasLease reports whether the node has all that was committed until LeaseDuration ago.
func (n *Node) HasLease() bool { return n.touched.Load() != 0 && n.silence() < LeaseDuration }

func (n *Node) silence() time.Duration {
	return time.Since(n.started) - time.Duration(n.touched.Load())
}

// touch notes that the node has all that was committed before a moment.
func (n *Node) touch(at time.Time) {
	for since := max(1, int64(at.Sub(n.started))); ; {
		if old := n.touched.Load(); old >= since || n.touched.CompareAndSwap(old, since) {
			return
		}
	}
}

// keepInTouch has the active node append for this one. No read would do: a replica that is cut off
// from the others goes on answering.
func (n *Node) keepInTouch(ctx context.Context) {
	for pause := time.Duration(0); sleep(ctx, pause); pause = pollInterval {
		if n.HasLease() && n.silence() < refreshAfter {
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, WriteTimeout)
		if _, err := n.Forward(attempt, nil); errors.Is(err, ErrNoActive) && ctx.Err() == nil && n.Status().Trouble == nil {
			n.noteTrouble(err)
		}
		cancel()
	}
}
