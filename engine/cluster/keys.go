package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/qmail/coins"
)

const (
	// keysInterval is how often the bucket is looked after.
	keysInterval = 500 * time.Millisecond
	// refillTimeout is how long a change waits for the active node to fill a bucket again.
	refillTimeout = 20 * time.Second
)

// errKeysLost is wrapped by each error about a bucket that lacks keys which the journal has logged.
var errKeysLost = errors.New("the cluster's bucket of keys has lost some or all of them")

// Keys are the cluster's keys, as one node has them. A change goes into the bucket (bucket.go), is
// then logged in the journal (journal/keys.go), and reaches each node's coin folder as the node
// applies that entry (keys_copy.go). The active node logs what an interrupted change left, and fills
// a bucket again that has lost keys. The admin tokens take the same way (tokens.go).
type Keys struct {
	bucket *bucket
	copy   *keyCopy
	tokens *tokenCopy
	node   *journal.Node

	// failure is nil unless the last look at the bucket failed. Requests read it, so it takes no lock.
	failure atomic.Pointer[keysFailure]
}

// keysFailure is the first of a run of failures.
type keysFailure struct {
	since time.Time
	err   error
}

func newKeys(s *stream, dir string, file tokenFile) *Keys {
	tokens := &tokenCopy{file: file, logger: s.cluster.logger}
	return &Keys{bucket: s.bucket(), copy: newKeyCopy(s, dir, tokens), tokens: tokens}
}

// Change makes changes as coins.Apply does, but on every node. Once it has returned, no node takes a
// write under an old key, or says that a new mailbox does not exist; while the journal waits for the upgrade
// of its members, that may take a second more. After an error some changes may have been made, and it can
// be repeated.
func (k *Keys) Change(ctx context.Context, changes []coins.Change) error {
	if err := k.node.Sync(ctx); err != nil {
		return fmt.Errorf("no key was changed, since this node is out of touch with its cluster: %w", err)
	}
	for chunk := range slices.Chunk(changes, keysPerChunk) {
		if err := k.changeChunk(ctx, chunk); err != nil {
			return err
		}
	}
	return k.node.AwaitPeers(ctx)
}

func (k *Keys) changeChunk(ctx context.Context, changes []coins.Change) error {
	if !k.node.Upgraded() {
		return k.changeUnlogged(ctx, changes)
	}
	logged, err := k.awaitWholeBucket(ctx)
	if err != nil {
		return err
	}
	written, err := k.bucket.put(ctx, changes)
	if err != nil {
		return err
	}
	if err := k.logChange(ctx, written, logged); err != nil {
		return fmt.Errorf("the cluster has not confirmed the changes, and may have some of them: run this again (%w)", err)
	}
	return nil
}

// changeUnlogged is a change in a journal of the first format, which the other nodes find by polling.
func (k *Keys) changeUnlogged(ctx context.Context, changes []coins.Change) error {
	written, err := k.bucket.put(ctx, changes)
	if err != nil || !k.copy.hasFolder() {
		return err
	}
	return k.copy.poll(ctx, written.last)
}

// awaitWholeBucket returns the logged state, once the bucket has all of that.
func (k *Keys) awaitWholeBucket(ctx context.Context) (journal.KeyState, error) {
	return retry(ctx, refillTimeout, func() (journal.KeyState, error) {
		logged := k.node.LoggedKeys()
		found, err := k.bucket.state(ctx)
		if err == nil && !found.holds(logged) {
			err = fmt.Errorf("%w, and the active node has not filled it again: its log says why", errKeysLost)
		}
		return logged, err
	})
}

// logChange logs changes that were written after the bucket had all of the state before.
func (k *Keys) logChange(ctx context.Context, written revisionSpan, before journal.KeyState) error {
	if written.first <= before.Revision {
		// These changes hide that it has gone back, so the active node must be told.
		return errors.Join(errKeysLost, k.bucket.setMetadata(ctx, metaPutBack, "true"))
	}
	found, err := k.bucket.state(ctx)
	if err != nil {
		return err
	}
	if !found.holds(before) || found.latest < written.last {
		return errKeysLost
	}
	if err := k.node.LogKeys(ctx, found.keyState()); err != nil {
		return err
	}
	if k.node.LoggedKeys().Refills != before.Refills {
		return errKeysLost // The change may have been lost with the rest.
	}
	return nil
}

// Behind reports whether the node's folder may lack mailboxes that the cluster has. It does not wait.
func (k *Keys) Behind() bool {
	return !k.node.IsRecent() || k.pollFailure() != nil
}

// pollFailure is nil once the journal logs the keys, since the node's lease then covers them.
func (k *Keys) pollFailure() *keysFailure {
	failure := k.failure.Load()
	if failure == nil || k.node.Upgraded() {
		return nil
	}
	return failure
}

// trouble keeps a node from being ready once it may long have accepted a key that was changed.
func (k *Keys) trouble() error {
	failure := k.pollFailure()
	if failure == nil || time.Since(failure.since) < journal.LeaseDuration {
		return nil
	}
	return fmt.Errorf("this node cannot follow the cluster's keys: %w", failure.err)
}

// reach brings the coin folder and the tokens to a logged state.
func (k *Keys) reach(ctx context.Context, state journal.KeyState) error {
	err := k.copy.reach(ctx, state)
	k.tokens.recall(state)
	return err
}

// journalKeys are the Keys as their journal.Node sees them.
type journalKeys struct{ *Keys }

func (j journalKeys) Attach(node *journal.Node) { j.node = node }

func (j journalKeys) Reach(ctx context.Context, state journal.KeyState) error {
	err := j.reach(ctx, state)
	if !j.copy.hasFolder() {
		return nil // Only the tokens are behind, and the upkeep tries again.
	}
	return err
}
