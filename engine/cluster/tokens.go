package cluster

// Admin tokens
//
// All tokens are one value in the bucket of keys, so a change of them is a change of keys: it compares
// and sets, is logged in the journal, and reaches each node as that applies the entry (tokens_copy.go).
//
//   - A node admits a token only while it has its lease, which outlasts a failover. Remove therefore
//     waits until each other member has the change, or its lease must have run out.
//   - A node says that a token is unknown only while it is recent, as it does for a mailbox. Add waits
//     only for that.
//   - Each call writes the value, even one that changes nothing. The replica that it read may be behind,
//     and an earlier call may have been interrupted before all nodes had its change.

import (
	"context"
	"fmt"
	"slices"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/tokens"
)

var (
	errTokensOutOfTouch = fmt.Errorf("%w: it is out of touch, so it cannot tell which tokens are good; ask another node", engine.ErrBehind)
	errTokensUncopied   = fmt.Errorf("%w: it cannot get the cluster's tokens, and its log says why; ask another node", engine.ErrBehind)
)

// Tokens returns the cluster's admin tokens. If this node cannot be sure of them, the error wraps
// engine.ErrBehind. While a member is down, Add takes 3 s and Remove 15 s.
func (k *Keys) Tokens() tokens.Store { return tokenStore{k} }

type tokenStore struct{ keys *Keys }

// current returns the node's tokens, unless one of them may have been removed. It takes no lock.
func (s tokenStore) current() (tokens.Set, error) {
	// The order matters: the lease vouches for the generation, and that for the copy.
	if !s.keys.node.HasLease() {
		return tokens.Set{}, errTokensOutOfTouch
	}
	set, isReached := s.keys.tokens.asOf(s.keys.node.Generation())
	if !isReached {
		return tokens.Set{}, errTokensUncopied
	}
	return set, nil
}

func (s tokenStore) List() ([]tokens.Token, error) {
	set, err := s.current()
	return slices.Clone(set.Tokens), err
}

func (s tokenStore) Lookup(hash tokens.Hash) (tokens.Token, error) {
	isRecent := s.keys.node.IsRecent()
	set, err := s.current()
	if err != nil {
		return tokens.Token{}, err
	}
	token, err := set.Lookup(hash)
	if err != nil && !isRecent && !slices.Contains(set.Removed, hash) {
		return tokens.Token{}, errTokensOutOfTouch // It may have been added meanwhile.
	}
	return token, err
}

func (s tokenStore) Add(ctx context.Context, token tokens.Token) (added bool, err error) {
	if _, _, err := (tokens.Set{}).With(token); err != nil {
		return false, err // It is malformed.
	}
	if err := s.sync(ctx); err != nil {
		return false, err
	}
	if !s.keys.node.Upgraded() {
		return false, fmt.Errorf("%w yet, since %w: upgrade them all, and wait 10 s", tokens.ErrConflict, journal.ErrNotUpgraded)
	}
	outcome, err := s.edit(ctx, func(set tokens.Set) (tokens.Set, bool, error) { return set.With(token) })
	if err != nil {
		return false, err
	}
	if outcome.refusal != nil {
		return false, outcome.refusal
	}
	if err := s.keys.node.AwaitPeers(ctx); err != nil {
		return false, fmt.Errorf("the token %s is stored, but some node may not have it yet: add it again (%w)", token.Name, err)
	}
	return outcome.isChanged, nil
}

func (s tokenStore) Remove(ctx context.Context, name string) error {
	without := func(set tokens.Set) (tokens.Set, bool, error) {
		next, err := set.Without(name)
		return next, err == nil, err
	}
	if err := s.sync(ctx); err != nil {
		return err
	}
	if own, err := s.current(); err == nil && own.IsEmpty() {
		_, _, err := without(own) // The cluster has never had a token, and its bucket gets no value.
		return err
	}
	outcome, err := s.edit(ctx, without)
	if err != nil {
		return err
	}
	if err := s.keys.node.AwaitLeases(ctx); err != nil {
		return fmt.Errorf("a node that is out of touch may admit the token for up to %v more: remove it again to wait for that (%w)", journal.LeaseDuration, err)
	}
	if outcome.isChanged {
		return nil
	}
	return outcome.refusal
}

func (s tokenStore) sync(ctx context.Context) error {
	if err := s.keys.node.Sync(ctx); err != nil {
		return fmt.Errorf("no token was changed, since %w: %w", engine.ErrBehind, err)
	}
	return nil
}

// edit returns once the journal has logged the outcome, and this node has applied that.
func (s tokenStore) edit(ctx context.Context, edit tokenEdit) (tokenOutcome, error) {
	logged, err := s.keys.awaitWholeBucket(ctx)
	if err != nil {
		return tokenOutcome{}, fmt.Errorf("no token was changed, since %w: %w", engine.ErrCluster, err)
	}
	outcome, err := s.keys.bucket.editTokens(ctx, edit)
	if err == nil {
		err = s.keys.logChange(ctx, revisionSpan{first: outcome.revision, last: outcome.revision}, logged)
	}
	if err != nil {
		return tokenOutcome{}, fmt.Errorf("%w: it has not confirmed the change of tokens, and may have it: run this again (%w)", engine.ErrCluster, err)
	}
	return outcome, nil
}
