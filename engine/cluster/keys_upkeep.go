package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/qmail/coins"
)

// startUpkeep looks after the bucket until the Cluster is closed.
func (k *Keys) startUpkeep() {
	c := k.bucket.cluster
	logging := rate.Sometimes{Interval: time.Minute}
	c.every(keysInterval, func(ctx context.Context) {
		k.tokens.retrySave()
		err := errors.Join(k.lookAfterBucket(ctx), k.catchUpTokens(ctx))
		if err == nil || ctx.Err() != nil {
			k.failure.Store(nil)
			return
		}
		k.failure.CompareAndSwap(nil, &keysFailure{since: time.Now(), err: err})
		if time.Since(k.failure.Load().since) > journal.LeaseDuration {
			logging.Do(func() { c.logger.Error("cannot look after the cluster's keys; still trying", "error", err) })
		}
	})
}

func (k *Keys) lookAfterBucket(ctx context.Context) error {
	switch {
	case !k.node.Upgraded() && k.copy.hasFolder():
		return k.copy.poll(ctx, 0)
	case k.node.Upgraded() && k.node.Active():
		return k.reconcile(ctx)
	default:
		return nil
	}
}

// catchUpTokens is for a node without a coin folder, which applies entries even if it cannot read the bucket.
func (k *Keys) catchUpTokens(ctx context.Context) error {
	logged := k.node.LoggedKeys()
	if k.tokens.has(logged) {
		return nil
	}
	return k.reach(ctx, logged)
}

// reconcile has the bucket and the journal agree again.
func (k *Keys) reconcile(ctx context.Context) error {
	logged := k.node.LoggedKeys() // This comes first, so that a whole bucket is sure to hold it.
	found, err := k.bucket.state(ctx)
	switch {
	case err != nil:
		return err
	case !found.holds(logged):
		return k.refill(ctx, found, logged)
	case found.latest > logged.Revision:
		return k.node.LogKeys(ctx, found.keyState())
	default:
		return nil
	}
}

// refill gives a bucket that has lost keys those of this node. Logging that makes every node read
// the whole bucket again.
func (k *Keys) refill(ctx context.Context, found bucketState, logged journal.KeyState) error {
	if !k.canRefill(logged) {
		return fmt.Errorf("%w, and this node keeps no copy: stop it, so that another becomes active", errKeysLost)
	}
	logger := k.bucket.cluster.logger
	logger.Warn("the cluster's bucket of keys has lost some; filling it again from this node", "has", found.mailboxes, "had", logged.Mailboxes)
	if err := k.beginRefill(ctx, found, logged); err != nil {
		return err
	}
	if err := k.refillTokens(ctx, logged); err != nil {
		return err
	}
	added, err := k.bucket.refillFrom(ctx, k.copy.dir, k.addWhileActive)
	if err != nil {
		return err
	}
	filled, err := k.bucket.state(ctx)
	if err != nil {
		return err
	}
	if filled.mailboxes <= added || filled.refills != logged.Refills+1 {
		return errKeysLost // It has been harmed again meanwhile.
	}
	// LogKeys would do this too, but has too little time for millions of keys.
	if err := k.copy.reach(ctx, filled.keyState()); err != nil {
		return err
	}
	if err := k.node.LogKeys(ctx, filled.keyState()); err != nil {
		return err
	}
	logger.Info("the cluster's bucket of keys is whole again", "added", added)
	return nil
}

// canRefill needs a coin folder, unless the bucket has never had a mailbox.
func (k *Keys) canRefill(logged journal.KeyState) bool {
	if k.copy.hasFolder() {
		return true
	}
	set, hasTokens := k.tokens.asOf(logged.Generation())
	var otherValues uint64
	if !set.IsEmpty() {
		otherValues++
	}
	if logged.Refills > 0 {
		otherValues++ // The mark.
	}
	return hasTokens && logged.Mailboxes <= otherValues
}

// refillTokens adds none if this node's may be old. The cluster then has none, which is safer than a
// removed one, and better than a bucket that stays without its keys.
func (k *Keys) refillTokens(ctx context.Context, logged journal.KeyState) error {
	set, hasTokens := k.tokens.asOf(logged.Generation())
	if !hasTokens {
		return nil
	}
	if err := k.node.Confirm(ctx); err != nil {
		return err
	}
	return k.bucket.createTokens(ctx, set)
}

// beginRefill leaves a bucket that has no old key, and that counts one refill more than the journal.
func (k *Keys) beginRefill(ctx context.Context, found bucketState, logged journal.KeyState) error {
	if err := k.node.Confirm(ctx); err != nil {
		return err
	}
	refills := logged.Refills + 1
	if !found.isGone && !found.hasOldKeys(logged) {
		return k.bucket.setMetadata(ctx, metaRefills, strconv.FormatUint(refills, 10))
	}
	stored, _ := k.copy.note.read() // The copies are ahead of the journal after a refill that was not logged.
	latest := max(logged.Revision, found.latest, stored.Revision, k.tokens.revision())
	hasAllKeys := found.hasAllKeys || (found.isGone && k.copy.hasFolder())
	return k.bucket.recreate(ctx, bucketState{latest: latest, refills: refills, hasAllKeys: hasAllKeys})
}

// addWhileActive keeps a node that was replaced, and may have missed changes, from adding old keys.
func (k *Keys) addWhileActive(ctx context.Context, keys []coins.Change) error {
	if err := k.node.Confirm(ctx); err != nil {
		return err
	}
	return k.bucket.createMissing(ctx, keys)
}
