package journal

// The lease
//
// A node's log is always the start of the true log, but it may be an old start. To answer a reader
// it must know that it has not been cut off for long, or it might miss mail, or take a key that was
// changed. The lease is that knowledge: a node holds it while it has all that was committed until
// LeaseDuration ago. It gives no right to write, and every node has one.
//
// The lease is renewed as of a moment on the node's own clock, and that moment only moves forward.
// There are two ways to renew it:
//
//  1. The node's own append is committed. It passed the fence, so the node had all that was
//     committed when it began the append. This is how the active node keeps its lease.
//  2. A standby has the active node confirm its role, and applies the journal as far as that node
//     had it then. So it has all that was committed before it asked. It asks each second.
//
// Nothing else is a proof. An entry that arrives may have been under way for any time. A read that
// finds nothing new may come from a replica that is cut off. And the reply to a forwarded write may
// be a refusal for which nothing was confirmed.

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const (
	// LeaseDuration is how long a lease lasts after the moment as of which it was renewed.
	LeaseDuration = 15 * time.Second
	// renewalAge is the age of its lease at which a standby starts to ask the active node.
	renewalAge = time.Second
	// startPollInterval is how often Start looks whether the first lease has come.
	startPollInterval = 10 * time.Millisecond
)

// lease takes no lock, since every read asks for it.
type lease struct {
	origin time.Time
	// renewed is the moment of the last renewal, in nanoseconds after origin. It is zero before the first.
	renewed atomic.Int64
}

// renew notes that the node has all that was committed before a moment.
func (l *lease) renew(asOf time.Time) {
	renewed := max(1, asOf.Sub(l.origin).Nanoseconds())
	for {
		old := l.renewed.Load()
		if old >= renewed {
			return
		}
		swapped := l.renewed.CompareAndSwap(old, renewed)
		if swapped {
			return
		}
	}
}

// age is the time since the last renewal, or since the node was made.
func (l *lease) age() time.Duration {
	return time.Since(l.origin) - time.Duration(l.renewed.Load())
}

func (l *lease) isYoungerThan(limit time.Duration) bool {
	wasGranted := l.renewed.Load() != 0
	return wasGranted && l.age() < limit
}

func (l *lease) isHeld() bool { return l.isYoungerThan(LeaseDuration) }

// HasLease reports whether the node has all that was committed until LeaseDuration ago.
func (n *Node) HasLease() bool { return n.lease.isHeld() }

func (n *Node) awaitLease(ctx context.Context) error {
	for !n.HasLease() {
		select {
		case <-time.After(startPollInterval):
		case err := <-n.failed:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// keepLease asks for a renewal whenever the node's own appends have not kept the lease young.
func (n *Node) keepLease(ctx context.Context) {
	for {
		if !n.lease.isYoungerThan(renewalAge) {
			n.requestRenewal(ctx)
		}
		if !sleep(ctx, pollInterval) {
			return
		}
	}
}

// requestRenewal forwards an empty request, which has the active node confirm its role.
func (n *Node) requestRenewal(ctx context.Context) {
	attempt, cancel := context.WithTimeout(ctx, WriteTimeout)
	defer cancel()
	_, err := n.Forward(attempt, nil)
	if !errors.Is(err, ErrNoActive) || ctx.Err() != nil {
		return
	}
	// Any other trouble is more likely to be the cause.
	if n.lastTrouble() == nil {
		n.noteTrouble(err)
	}
}

func (n *Node) reportLeaseExpiry() {
	n.logger.Error("out of touch with the cluster, and not ready", "cluster", n.config.Cluster, "cause", n.lastTrouble())
	n.served.LeaseExpired()
}
