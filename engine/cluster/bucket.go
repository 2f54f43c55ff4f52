package cluster

// The bucket of keys
//
// No event may hold a key, so the embedded key store is not in the journal but in a JetStream
// bucket beside it. The bucket is the truth, and each node's coin folder is a copy of it (keys.go).
// The name of a key is its mailbox in hexadecimal, and its value is the AN.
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
// Unlike the journal, the bucket has no chain of hashes, and its changes have no order against the
// log. A running node can miss a change that its replica has lost, and gets it at its next start.

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

const (
	keysPerChunk      = 1024 // So many writes of new mailboxes are in flight at once.
	maxCompareAndSets = 64   // So many other writes are.
	keysPerRead       = 8192

	// metaAllKeys is "true" in the metadata of a bucket that was given all of its founder's embedded keys.
	metaAllKeys = "beacon.all_keys"
)

// revision numbers the bucket's changes. The first is 1.
type revision uint64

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

// parseChange returns false for a message whose subject names no mailbox.
func (b *bucket) parseChange(m *nats.Msg) (coins.Change, bool) {
	name := strings.TrimPrefix(m.Header.Get(jetstream.SubjectHeader), b.names.keyPrefix())
	mailbox, err := hex.DecodeString(name)
	if err != nil || len(mailbox) != qmail.MailboxSize {
		return coins.Change{}, false
	}
	change := coins.Change{Mailbox: qmail.DecodeMailbox(mailbox)}
	if len(m.Data) == len(qmail.AN{}) {
		change.To = new(qmail.AN(m.Data))
	}
	return change, true
}

// eachCoin is coins.Each, for which a folder that is not there is empty.
func eachCoin(dir string, visit func(qmail.Mailbox, qmail.AN) error) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return coins.Each(dir, visit)
}

// createFrom makes the bucket with the keys of a coin folder, and returns their number. An empty
// dir says that the founder's keys are kept elsewhere.
func (b *bucket) createFrom(ctx context.Context, dir string) (int, error) {
	config := jetstream.KeyValueConfig{
		Bucket:      b.names.bucket(),
		Description: "The embedded key store of the beacon " + b.names.cluster,
		Replicas:    replicaCount,
		RePublish:   &jetstream.RePublish{Source: b.names.keyPrefix() + ">", Destination: b.names.keyHints(), HeadersOnly: true},
		Metadata:    map[string]string{metaAllKeys: strconv.FormatBool(dir != "")},
	}
	_, err := request(ctx, b.cluster, func(ctx context.Context) (jetstream.KeyValue, error) {
		return b.cluster.js.CreateKeyValue(ctx, config)
	})
	if err != nil {
		return 0, fmt.Errorf("create the bucket of keys: %w", err)
	}
	return b.fill(ctx, dir)
}

// fill has one chunk of the folder in memory at a time.
func (b *bucket) fill(ctx context.Context, dir string) (int, error) {
	count := 0
	var chunk []coins.Change
	err := eachCoin(dir, func(m qmail.Mailbox, an qmail.AN) error {
		count++
		chunk = append(chunk, coins.Change{Mailbox: m, To: &an})
		if len(chunk) < keysPerChunk {
			return nil
		}
		_, err := b.put(ctx, chunk)
		chunk = chunk[:0]
		return err
	})
	if err != nil {
		return 0, err
	}
	if _, err := b.put(ctx, chunk); err != nil {
		return 0, err
	}
	return count, nil
}

// put makes changes in the bucket, and returns the last revision among them.
func (b *bucket) put(ctx context.Context, changes []coins.Change) (revision, error) {
	var latest revision
	for chunk := range slices.Chunk(changes, keysPerChunk) {
		revisions, err := b.putChunk(ctx, chunk)
		if err != nil {
			return 0, err
		}
		latest = max(latest, slices.Max(revisions))
	}
	return latest, nil
}

// putChunk returns the revision of each change. A mailbox that is new needs no read, so those are
// all sent at once. Every other change, and each of those that is not confirmed, goes to compareAndSet.
func (b *bucket) putChunk(ctx context.Context, changes []coins.Change) ([]revision, error) {
	creations := make([]jetstream.PubAckFuture, len(changes))
	for i, change := range changes {
		if change.From == nil {
			// An error leaves the future nil, which counts as not confirmed.
			creations[i], _ = b.cluster.js.PublishAsync(b.subjectOf(change.Mailbox), valueOf(change.To), jetstream.WithExpectLastSequencePerSubject(0))
		}
	}

	revisions := make([]revision, len(changes))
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
		return nil, err
	}
	return revisions, nil
}

// awaitCreation returns false unless the write was sent and is confirmed.
func awaitCreation(ctx context.Context, creation jetstream.PubAckFuture) (revision, bool) {
	if creation == nil {
		return 0, false
	}
	select {
	case ack := <-creation.Ok():
		return revision(ack.Sequence), true
	case <-creation.Err(): //nolint:errcheck // compareAndSet finds out what happened.
		return 0, false
	case <-ctx.Done():
		return 0, false
	}
}

// compareAndSet makes one change, unless the mailbox has a key that the change neither replaces nor sets.
func (b *bucket) compareAndSet(ctx context.Context, change coins.Change) (revision, error) {
	ctx, cancel := context.WithTimeout(ctx, electionTimeout)
	defer cancel()
	subject := b.subjectOf(change.Mailbox)
	conflicts := 0
	written, err := request(ctx, b.cluster, func(ctx context.Context) (revision, error) {
		stored, err := b.cluster.getLast(ctx, b.names.bucketStream(), subject)
		if err != nil {
			return 0, err
		}
		isExpected := bytes.Equal(stored.Data, valueOf(change.From))
		// Even a value that is right already is written, since the replica that said so may be behind.
		isRepeated := bytes.Equal(stored.Data, valueOf(change.To))
		if isExpected || isRepeated {
			return b.replace(ctx, subject, revision(sequenceOf(stored)), valueOf(change.To))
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
func (b *bucket) replace(ctx context.Context, subject string, old revision, value []byte) (revision, error) {
	ack, err := b.cluster.js.Publish(ctx, subject, value, jetstream.WithExpectLastSequencePerSubject(uint64(old)))
	if codeOf(err) == codeWrongSequence {
		return 0, errBehind
	}
	if err != nil {
		return 0, err
	}
	return revision(ack.Sequence), nil
}

func conflictError(change coins.Change) error {
	if change.From == nil {
		return fmt.Errorf("%s is %w in the cluster, with another key", change.Mailbox, coins.ErrIssued)
	}
	return fmt.Errorf("%s: %w", change.Mailbox, coins.ErrChanged)
}

// readAfter returns the next changes after a revision, and the revision that they reach. If there
// are none, that is the one it was given. A read that fails after some changes counts as a short one.
func (b *bucket) readAfter(ctx context.Context, after revision) ([]coins.Change, revision, error) {
	batch, err := b.cluster.getBatch(ctx, b.names.bucketStream(), uint64(after+1), keysPerRead)
	if len(batch) == 0 {
		return nil, after, err
	}
	var changes []coins.Change
	for _, m := range batch {
		if change, ok := b.parseChange(m); ok {
			changes = append(changes, change)
		}
	}
	reached := revision(sequenceOf(batch[len(batch)-1]))
	return changes, reached, nil
}

// bucketState is what the bucket's leader says of it.
type bucketState struct {
	latest     revision
	mailboxes  int  // The removed ones included.
	hasAllKeys bool // It was founded from the embedded key store, so a mailbox that it lacks does not exist.
}

func (b *bucket) state(ctx context.Context) (bucketState, error) {
	return request(ctx, b.cluster, func(ctx context.Context) (bucketState, error) {
		info, err := b.cluster.streamInfo(ctx, b.names.bucketStream())
		if err != nil {
			return bucketState{}, err
		}
		if lacksLeader(info) {
			return bucketState{}, errBehind
		}
		return bucketState{
			latest:     revision(info.State.LastSeq),
			mailboxes:  int(info.State.Msgs),
			hasAllKeys: info.Config.Metadata[metaAllKeys] == "true",
		}, nil
	})
}
