package journal

// The lease
//
// A node's log is always the start of the true log, but it may be an old start. What a node lists
// is committed however old it is. To answer "there is nothing", it must know that it has not been
// cut off for long. The lease is that knowledge: a node holds it while it has all that was
// committed until LeaseDuration ago. It gives no right to write, and every node has one.
//
// The lease is renewed as of a moment on the node's own clock, and that moment only moves forward.
// There are three ways to renew it:
//
//  1. The node's own append is committed. It passed the fence, so the node had all that was
//     committed when it began the append. This is how the active node keeps its lease.
//  2. A standby has the active node append for it, and applies the journal up to that entry. The
//     append began after the request was sent, so the standby has all that was committed before
//     then. This is how a standby gets its first lease, and gets back one that has expired.
//  3. A standby that still holds its lease applies new entries, and knows of no later one. This
//     costs no message, and heartbeats make it happen each second.
//
// The first two are proofs. The third takes an entry to be about as new as its arrival, which is
// reasonable only while entries keep coming. One that arrives after a long pause may be as old as
// the pause, so it never restores a lease that has expired.
//
// A read that finds nothing new renews nothing, since a replica that is cut off from the others
// goes on answering. Nor does the reply to a forwarded write, since that may be a refusal which
// took no append.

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
	renewalAge = 5 * time.Second
	// startPollInterval is how often Start looks whether the first lease has come.
	startPollInterval = 10 * time.Millisecond
)

// lease takes no lock, since every read that finds nothing asks for it.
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

// extend renews a lease only if it is still held.
func (l *lease) extend(asOf time.Time) {
	if l.isHeld() {
		l.renew(asOf)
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

// keepLease asks for a renewal whenever entries alone have not kept the lease young.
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

// requestRenewal forwards an empty request, which has the active node append for this one.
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

// reportLease tells those who depend on the lease that it has come or expired.
func (n *Node) reportLease(held bool) {
	if !held {
		n.logger.Error("out of touch with the cluster, and not ready", "cluster", n.config.Cluster, "cause", n.lastTrouble())
		n.served.LeaseExpired()
	}
	if n.config.OnLease != nil {
		n.config.OnLease(held)
	}
}
