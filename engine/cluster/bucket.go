package cluster

// The bucket of keys
//
// No event may hold a key, so the embedded key store is not in the journal but in a JetStream
// bucket beside it. The journal logs the bucket's state, and each node's coin folder is a copy of it
// (keys.go). The name of a key is its mailbox in hexadecimal, and its value is the AN.
//
// The bucket keeps only the last change of each mailbox, and numbers all changes in one sequence of
// revisions. A removal is a change too, to an empty value, and it stays for good. So a node that
// has copied all up to one revision needs only the later ones, however long it was away.
//
// Every write compares and sets: it names the revision that it replaces, and JetStream refuses it
// if the mailbox has another. Of two operators who change one mailbox on two nodes, only one
// succeeds. A change that is in the bucket already succeeds again, so a command that was
// interrupted can be repeated. Several changes are not made atomically.
//
// A read may come from a replica that is behind. It therefore only tells a write which revision to
// name, and success is always the leader's word.
//
// So a bucket only grows, and one with fewer keys or an earlier revision than the journal has logged has
// lost some. A refill is noted in its metadata first, so it does not pass for whole until that is logged.
// It has no chain of hashes, though. A running node can miss a change that one replica has
// lost, and gets it at its next start.

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

const (
	keysPerChunk      = 1024 // So many writes of new mailboxes are in flight at once.
	maxCompareAndSets = 64   // So many other writes are.
)

// The keys of the bucket's metadata.
const (
	metaAllKeys = "beacon.all_keys" // "true" if it was given all of its founder's embedded keys.
	metaRefills = "beacon.refills"  // How many refills have begun. It is absent before the first.
	metaPutBack = "beacon.put_back" // "true" once it was found to have used a logged revision again.
)

// revisionSpan has the first and the last revision of some changes.
type revisionSpan struct{ first, last journal.KeyRevision }

// bucket is a cluster's key store.
type bucket struct {
	cluster *Cluster
	names   names
}

func (s *stream) bucket() *bucket { return &bucket{cluster: s.cluster, names: s.names} }

func (b *bucket) subjectOf(m qmail.Mailbox) string {
	return b.names.keyPrefix() + hex.EncodeToString(m.Append(nil))
}

// valueOf is empty for a mailbox that has no key.
func valueOf(an *qmail.AN) []byte {
	if an == nil {
		return nil
	}
	return an[:]
}

// put makes from one to keysPerChunk changes, and returns their revisions. A mailbox that is
// new needs no read. Every other change, and each of those that is not confirmed, goes to compareAndSet.
func (b *bucket) put(ctx context.Context, changes []coins.Change) (revisionSpan, error) {
	creations := b.sendCreations(changes)
	revisions := make([]journal.KeyRevision, len(changes))
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(maxCompareAndSets)
	for i, change := range changes {
		if created, ok := awaitCreation(ctx, creations[i]); ok {
			revisions[i] = created
			continue
		}
		workers.Go(func() error {
			written, err := b.compareAndSet(ctx, change)
			revisions[i] = written
			return err
		})
	}
	if err := workers.Wait(); err != nil {
		return revisionSpan{}, err
	}
	return revisionSpan{first: slices.Min(revisions), last: slices.Max(revisions)}, nil
}

// sendCreations sends all changes at once that add a mailbox. The future of any other is nil.
func (b *bucket) sendCreations(changes []coins.Change) []jetstream.PubAckFuture {
	creations := make([]jetstream.PubAckFuture, len(changes))
	for i, change := range changes {
		if change.From == nil {
			// An error leaves the future nil, which counts as not confirmed.
			creations[i], _ = b.cluster.js().PublishAsync(b.subjectOf(change.Mailbox), valueOf(change.To), jetstream.WithExpectLastSequencePerSubject(0))
		}
	}
	return creations
}

// awaitCreation returns false unless the write was sent and is confirmed.
func awaitCreation(ctx context.Context, creation jetstream.PubAckFuture) (journal.KeyRevision, bool) {
	if creation == nil {
		return 0, false
	}
	select {
	case ack := <-creation.Ok():
		return journal.KeyRevision(ack.Sequence), true
	case <-creation.Err(): //nolint:errcheck // compareAndSet finds out what happened.
		return 0, false
	case <-ctx.Done():
		return 0, false
	}
}

// compareAndSet makes one change, unless the mailbox has a key that the change neither replaces nor sets.
func (b *bucket) compareAndSet(ctx context.Context, change coins.Change) (journal.KeyRevision, error) {
	ctx, cancel := context.WithTimeout(ctx, electionTimeout)
	defer cancel()
	subject := b.subjectOf(change.Mailbox)
	conflicts := 0
	written, err := request(ctx, b.cluster, func(ctx context.Context) (journal.KeyRevision, error) {
		stored, err := b.cluster.getLast(ctx, b.names.bucketStream(), subject)
		if err != nil {
			return 0, err
		}
		isExpected := bytes.Equal(stored.Data, valueOf(change.From))
		// Even a value that is right already is written, since the replica that said so may be behind.
		isRepeated := bytes.Equal(stored.Data, valueOf(change.To))
		if isExpected || isRepeated {
			return b.replace(ctx, subject, journal.KeyRevision(sequenceOf(stored)), valueOf(change.To))
		}
		// For the same reason, a conflict is believed only after several answers.
		conflicts++
		if conflicts < replicaCount {
			return 0, errBehind
		}
		return 0, conflictError(change)
	})
	if isTransient(err) {
		return 0, fmt.Errorf("the cluster's bucket of keys does not answer, and may have some of the changes: run this again (%w)", err)
	}
	return written, err
}

// replace writes a value if old is the subject's last revision.
func (b *bucket) replace(ctx context.Context, subject string, old journal.KeyRevision, value []byte) (journal.KeyRevision, error) {
	ack, err := b.cluster.js().Publish(ctx, subject, value, jetstream.WithExpectLastSequencePerSubject(uint64(old)))
	if codeOf(err) == codeWrongSequence {
		return 0, errBehind
	}
	if err != nil {
		return 0, err
	}
	return journal.KeyRevision(ack.Sequence), nil
}

func conflictError(change coins.Change) error {
	if change.From == nil {
		return fmt.Errorf("%s is %w in the cluster, with another key", change.Mailbox, coins.ErrIssued)
	}
	return fmt.Errorf("%s: %w", change.Mailbox, coins.ErrChanged)
}
