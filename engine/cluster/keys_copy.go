package cluster

// A node's copy of the keys
//
// Changes reach the coin folder only by way of the bucket, the node's own too. Each start reads the
// whole bucket, and so does each node after a refill. Nothing is read from a bucket that has lost
// keys, and only a removal removes one:
//
//   - A file in the folder says which logged state it has (keys_reached.go). With that a node starts although the
//     bucket is lost. Without it the node stays out, until another has filled the bucket again.
//   - A key that the bucket lacks goes back into it, if that is where it came from.
//   - Any other key that the bucket lacks is one that the cluster does not have, such as a removed one
//     from an old backup. It is moved to a folder from which it is not served.
//
// The same reads bring the admin tokens. So a node without a coin folder makes them too, and drops the keys.

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path/filepath"

	"golang.org/x/sync/semaphore"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/tokens"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

const (
	setAsideDir  = "set-aside" // In the coin folder.
	loadAttempts = 7           // Enough to meet a replica that lacks no key.
)

// keyCopy is a coin folder that is kept as a copy of the bucket.
type keyCopy struct {
	stream *stream
	bucket *bucket
	dir    string // Empty if the node keeps no keys.
	note   reachedNote
	tokens *tokenCopy
	logger *slog.Logger

	// lock is held from a read of the bucket until the folder has it, and guards the fields below. That
	// can take long, so a wait for it ends with its context.
	lock     *semaphore.Weighted
	isLoaded bool // Whether this run has reached any state.
	reached  journal.KeyState
	copied   journal.KeyRevision // The next read of the bucket begins after this.
	// metTokens is what the reads since the last state have found of the tokens. It is nil if that is no change.
	metTokens *tokens.Set
}

func newKeyCopy(s *stream, dir string, tokens *tokenCopy) *keyCopy {
	note := reachedNote{dir: dir, journalID: s.names.id}
	return &keyCopy{stream: s, bucket: s.bucket(), dir: dir, note: note, tokens: tokens, logger: s.cluster.logger, lock: semaphore.NewWeighted(1)}
}

func (c *keyCopy) hasFolder() bool { return c.dir != "" }

// reach returns once the folder has all changes up to a logged state.
func (c *keyCopy) reach(ctx context.Context, state journal.KeyState) error {
	if err := c.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.lock.Release(1)
	if c.isLoaded && c.reached.Includes(state) {
		return nil
	}
	found, err := c.bucket.state(ctx)
	if err != nil {
		return err
	}
	if !found.holds(state) {
		return c.reachDespiteLoss(ctx, found, state)
	}
	stored, isStored := c.note.read()
	if !c.isLoaded && isStored && stored.Revision > found.latest {
		return fmt.Errorf("%w: this node has changes of keys that the journal and the bucket have lost", journal.ErrShorter)
	}
	return c.copyFrom(ctx, found, state)
}

// reachDespiteLoss deals with a bucket that does not hold a state.
func (c *keyCopy) reachDespiteLoss(ctx context.Context, found bucketState, state journal.KeyState) error {
	stored, isStored := c.note.read()
	if isStored && stored.Includes(state) {
		c.logger.Warn("the cluster's bucket of keys has lost some; this node goes on with its own copy")
		c.isLoaded = true
		c.reached = stored
		c.copied = stored.Revision
		return nil
	}
	// The journal may have logged a refill since, which this node has yet to apply.
	facts, _, err := journal.ReadFacts(ctx, c.stream)
	if err == nil && facts.Keys.Includes(state) && found.holds(facts.Keys) {
		return c.copyFrom(ctx, found, facts.Keys)
	}
	return fmt.Errorf("%w: start a node that has them all, which fills it again, or found the cluster anew from this store", errKeysLost)
}

// copyFrom reaches a state that the bucket has just been found to hold.
func (c *keyCopy) copyFrom(ctx context.Context, found bucketState, state journal.KeyState) error {
	var err error
	if c.isLoaded && state.Refills == c.reached.Refills {
		err = c.copyChanges(ctx, state)
	} else {
		err = c.load(ctx, found, state)
	}
	if err != nil {
		return err
	}
	if err := c.note.write(state); err != nil {
		return err
	}
	c.tokens.advance(c.reached, state, c.metTokens)
	c.metTokens = nil
	c.isLoaded = true
	c.reached = state
	if state.Revision > 0 {
		c.copied = state.Revision // A bucket may lose a change that is not logged, and use its revision again.
	}
	return nil
}

// copyChanges copies what is new, and fails if the bucket has lost keys meanwhile.
func (c *keyCopy) copyChanges(ctx context.Context, state journal.KeyState) error {
	end, err := c.bucket.scan(ctx, c.copied, state.Revision, c.overwrite)
	if err != nil {
		c.copied = max(c.copied, min(end, state.Revision)) // The next attempt goes on from there.
		return err
	}
	found, err := c.bucket.state(ctx)
	if err == nil && !found.holds(state) {
		return errKeysLost
	}
	return err
}

// poll copies what is new, at least up to a revision. It is for a journal that does not log the keys yet.
func (c *keyCopy) poll(ctx context.Context, goal journal.KeyRevision) error {
	if err := c.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.lock.Release(1)
	end, err := c.bucket.scan(ctx, c.copied, goal, c.overwrite)
	if err == nil && c.reached.Revision == 0 {
		c.copied = end
	}
	return err
}

func (c *keyCopy) overwrite(read bucketRead) error {
	c.metTokens = cmp.Or(read.tokens, c.metTokens)
	if !c.hasFolder() {
		return nil
	}
	return coins.Overwrite(c.dir, read.changes)
}

// load copies the whole bucket. It starts again if it meets fewer keys than the leader counts, since a
// replica can lack one.
func (c *keyCopy) load(ctx context.Context, found bucketState, state journal.KeyState) error {
	if found.mailboxes == 0 {
		found.latest = 0 // An emptied bucket has nothing at its latest revision.
	}
	var met keySet
	for range loadAttempts {
		met = keySet{}
		c.metTokens = &tokens.Set{} // Unless the bucket has some.
		end, err := c.bucket.scan(ctx, 0, found.latest, func(read bucketRead) error {
			met.add(read)
			return c.overwrite(read)
		})
		if err != nil {
			return err
		}
		if met.size() >= found.mailboxes {
			c.copied = end
			return c.settleExtras(ctx, met, found, state)
		}
	}
	return fmt.Errorf("the stream %s has %d keys, and gave only %d", c.bucket.names.bucketStream(), found.mailboxes, met.size())
}

// settleExtras deals with the folder's keys of mailboxes that the bucket lacks.
func (c *keyCopy) settleExtras(ctx context.Context, inBucket keySet, found bucketState, state journal.KeyState) error {
	if !found.hasAllKeys {
		return nil
	}
	var extras []coins.Change
	err := eachCoin(c.dir, func(m qmail.Mailbox, an qmail.AN) error {
		if !inBucket.has(m) {
			extras = append(extras, coins.Change{Mailbox: m, To: &an})
		}
		return nil
	})
	if err != nil || len(extras) == 0 {
		return err
	}
	if !c.cameFromBucket(len(extras), found, state) {
		return c.setAside(extras)
	}
	c.logger.Warn("the cluster's bucket of keys lacks some that this node has; putting them back", "count", len(extras), "first", extras[0].Mailbox)
	return c.bucket.createMissing(ctx, extras)
}

// cameFromBucket reports whether the bucket must once have had all of the folder's keys. A removal
// would then have left its mark there.
func (c *keyCopy) cameFromBucket(extras int, found bucketState, state journal.KeyState) bool {
	if state.Revision == 0 {
		// The journal knows nothing of the keys yet, so only the numbers show a bucket that was emptied.
		return found.first > 1 && found.mailboxes < uint64(extras)
	}
	stored, isStored := c.note.read()
	return isStored && stored.Refills == state.Refills
}

func (c *keyCopy) setAside(keys []coins.Change) error {
	aside := filepath.Join(c.dir, setAsideDir)
	c.logger.Warn("setting aside keys of mailboxes that the cluster does not have", "count", len(keys), "first", keys[0].Mailbox, "folder", aside)
	if err := coins.Overwrite(aside, keys); err != nil {
		return err
	}
	mailboxes := make([]qmail.Mailbox, len(keys))
	for i, key := range keys {
		mailboxes[i] = key.Mailbox
	}
	return coins.Forget(c.dir, mailboxes) // Nobody removed them: the cluster may have lost them.
}
