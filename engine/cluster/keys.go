package cluster

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

const (
	// keysPollInterval is how often a node reads the bucket without a hint, since hints can be lost.
	keysPollInterval = 500 * time.Millisecond
	// loadAttempts is how often a start reads the whole bucket before it gives up on a missing key.
	loadAttempts = 2*replicaCount + 1
)

// Keys are the cluster's keys, as one node has them: the bucket (bucket.go), and a coin folder that
// is kept as a copy of it.
//
// Changes reach the folder only by way of the bucket, the node's own too, and in the order of their
// revisions. The revision that the folder has reached is not stored, so each start copies them all.
type Keys struct {
	bucket *bucket
	dir    string // Empty if the node keeps no copy.

	mu     sync.Mutex // Held from a read of the bucket until the folder has it. It guards copied.
	copied revision   // The folder has all changes up to here.

	// Requests read these, so they take no lock.
	failure      atomic.Pointer[copyFailure] // Nil unless the last refresh failed.
	leaseExpired atomic.Bool
}

// copyFailure is the first of a run of failed refreshes.
type copyFailure struct {
	since time.Time
	err   error
}

// mailboxSet has the mailboxes that a copy has met in the bucket.
type mailboxSet map[qmail.Mailbox]bool

// Change makes changes as coins.Apply does, but on every node. It returns once they are in the
// bucket and in this node's folder. After an error some may have been made, and it can be repeated.
func (k *Keys) Change(ctx context.Context, changes []coins.Change) error {
	latest, err := k.bucket.put(ctx, changes)
	if err != nil {
		return err
	}
	if k.dir == "" {
		return nil
	}
	return k.copyUpTo(ctx, latest, nil)
}

// Behind reports whether the node's folder may lack mailboxes that the cluster has, because the
// node cannot ask. It does not wait.
func (k *Keys) Behind() bool {
	// A replica that is cut off goes on answering reads, and only the lease shows that.
	return k.failure.Load() != nil || k.leaseExpired.Load()
}

func (k *Keys) noteLease(held bool) { k.leaseExpired.Store(!held) }

// trouble keeps a node from being ready once it may long have accepted a key that was changed.
func (k *Keys) trouble() error {
	failure := k.failure.Load()
	if failure == nil || time.Since(failure.since) < journal.LeaseDuration {
		return nil
	}
	return fmt.Errorf("this node cannot follow the cluster's keys: %w", failure.err)
}

// follow copies the bucket into the folder, and then keeps that up to date until the Cluster is
// closed. It comes before any call of Change.
func (k *Keys) follow(ctx context.Context) error {
	if err := k.load(ctx); err != nil {
		return err
	}
	c := k.bucket.cluster
	hints := make(chan struct{}, 1)
	_, err := c.conn.Subscribe(k.bucket.names.keyHints(), func(*nats.Msg) {
		select {
		case hints <- struct{}{}:
		default:
		}
	})
	if err != nil {
		return err
	}
	c.every(keysPollInterval, hints, k.refresh)
	return nil
}

// load copies the whole bucket. It starts again if it meets fewer mailboxes than the leader counts,
// since a replica can lack one.
func (k *Keys) load(ctx context.Context) error {
	state, err := k.bucket.state(ctx)
	if err != nil {
		return err
	}
	seen := mailboxSet{}
	for range loadAttempts {
		clear(seen)
		k.rewind()
		if err := k.copyUpTo(ctx, state.latest, seen); err != nil {
			return err
		}
		if len(seen) < state.mailboxes {
			continue
		}
		if state.hasAllKeys {
			return k.removeAllBut(seen)
		}
		return nil
	}
	return fmt.Errorf("the stream %s has %d, and gave only %d", k.bucket.names.bucketStream(), state.mailboxes, len(seen))
}

func (k *Keys) rewind() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.copied = 0
}

// removeAllBut removes the coins that the bucket has never had. A backup may have some that were
// removed before the cluster was founded.
func (k *Keys) removeAllBut(keep mailboxSet) error {
	var removals []coins.Change
	err := eachCoin(k.dir, func(m qmail.Mailbox, _ qmail.AN) error {
		if !keep[m] {
			removals = append(removals, coins.Change{Mailbox: m})
		}
		return nil
	})
	if err != nil {
		return err
	}
	if len(removals) == 0 {
		return nil
	}
	k.bucket.cluster.logger.Warn("removing mailboxes that the cluster does not have from this node's key store",
		"count", len(removals), "first", removals[0].Mailbox)
	return coins.Overwrite(k.dir, removals)
}

// refresh copies all that is new, and notes whether it could.
func (k *Keys) refresh(ctx context.Context) {
	for {
		step, err := k.copyNext(ctx, nil)
		if err != nil {
			k.failure.CompareAndSwap(nil, &copyFailure{since: time.Now(), err: err})
			return
		}
		if !step.moved {
			k.failure.Store(nil)
			return
		}
	}
}

// copyUpTo returns once the folder has a revision that the bucket is known to have. It adds the
// mailboxes that it meets to seen, unless that is nil.
func (k *Keys) copyUpTo(ctx context.Context, goal revision, seen mailboxSet) error {
	var reached revision
	for reached < goal {
		step, err := request(ctx, k.bucket.cluster, func(ctx context.Context) (copyStep, error) {
			step, err := k.copyNext(ctx, seen)
			if err != nil {
				return copyStep{}, err
			}
			if !step.moved && step.reached < goal {
				return copyStep{}, errBehind
			}
			return step, nil
		})
		if err != nil {
			return err
		}
		reached = step.reached
	}
	return nil
}

// copyStep is the result of one read of the bucket.
type copyStep struct {
	reached revision // The folder has all changes up to here.
	moved   bool     // The read had some that were new.
}

// copyNext copies one read of the bucket into the folder.
func (k *Keys) copyNext(ctx context.Context, seen mailboxSet) (copyStep, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	k.mu.Lock()
	defer k.mu.Unlock()

	changes, reached, err := k.bucket.readAfter(ctx, k.copied)
	if err != nil {
		return copyStep{}, err
	}
	if reached <= k.copied {
		return copyStep{reached: k.copied}, nil
	}
	if err := coins.Overwrite(k.dir, changes); err != nil {
		return copyStep{}, err
	}
	k.copied = reached
	if seen != nil {
		for _, change := range changes {
			seen[change.Mailbox] = true
		}
	}
	return copyStep{reached: reached, moved: true}, nil
}
