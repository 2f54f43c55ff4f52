package cluster

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/tokens"
)

// tokenEdit returns the set that is to replace another. With a refusal, that is the same one.
type tokenEdit func(tokens.Set) (next tokens.Set, isChanged bool, refusal error)

// tokenOutcome is what came of a tokenEdit.
type tokenOutcome struct {
	revision journal.KeyRevision
	// isChanged also counts an attempt whose reply was lost, since the next may have found its change.
	isChanged bool
	refusal   error // Of the last attempt.
}

// editTokens repeats an edit until no other has come between its read and its write.
func (b *bucket) editTokens(ctx context.Context, edit tokenEdit) (tokenOutcome, error) {
	ctx, cancel := context.WithTimeout(ctx, electionTimeout)
	defer cancel()
	mayHaveChanged := false
	return request(ctx, b.cluster, func(ctx context.Context) (tokenOutcome, error) {
		stored, err := b.cluster.getLast(ctx, b.names.bucketStream(), b.names.tokens())
		if err != nil {
			return tokenOutcome{}, err
		}
		next, isChanged, refusal := edit(b.parseTokens(stored))
		value, err := next.Encode()
		if err != nil {
			return tokenOutcome{}, err
		}
		written, err := b.replace(ctx, b.names.tokens(), journal.KeyRevision(sequenceOf(stored)), value)
		wasOvertaken := errors.Is(err, errBehind) || codeOf(err) == codeInFlight
		if isChanged && !wasOvertaken {
			mayHaveChanged = true
		}
		return tokenOutcome{revision: written, isChanged: mayHaveChanged, refusal: refusal}, err
	})
}

// parseTokens takes a value that is absent or damaged for no tokens, which the next Add replaces.
func (b *bucket) parseTokens(m *nats.Msg) tokens.Set {
	if sequenceOf(m) == 0 {
		return tokens.Set{}
	}
	set, err := tokens.Decode(m.Data)
	if err != nil {
		b.cluster.logger.Error("the tokens in the cluster's bucket of keys are damaged, so none is admitted: add them again", "error", err)
	}
	return set
}

// createTokens leaves the bucket as it is if that has tokens already.
func (b *bucket) createTokens(ctx context.Context, set tokens.Set) error {
	if set.IsEmpty() {
		return nil
	}
	value, err := set.Encode()
	if err != nil {
		return err
	}
	return b.createOne(ctx, b.names.tokens(), value)
}
