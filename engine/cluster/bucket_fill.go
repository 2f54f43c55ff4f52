package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

// refillMark is the name of the key that ends each refill, so that its revision is one that a scan
// can reach even if no key was added.
const refillMark = "refilled"

// eachCoin is coins.Each, for which a folder that is not there is empty.
func eachCoin(dir string, visit func(qmail.Mailbox, qmail.AN) error) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return coins.Each(dir, visit)
}

// createFrom makes the bucket with the keys of a coin folder and the tokens of a file, and returns the
// number of keys. An empty dir says that the founder's keys are kept elsewhere.
func (b *bucket) createFrom(ctx context.Context, dir string, file tokenFile) (int, error) {
	set, _, err := file.Read()
	if err != nil {
		return 0, err
	}
	if err := b.create(ctx, bucketState{hasAllKeys: dir != ""}); err != nil {
		return 0, err
	}
	if err := b.createTokens(ctx, set); err != nil {
		return 0, err
	}
	count, err := b.fill(ctx, dir, keySet{}, b.createMissing)
	return int(count), err
}

// foundingState returns what a new journal logs of the bucket, and notes in the founder's coin folder
// and file of tokens that these have it.
func (b *bucket) foundingState(ctx context.Context, dir string, file tokenFile) (journal.KeyState, error) {
	found, err := request(ctx, b.cluster, b.state)
	if err != nil || found.mailboxes == 0 {
		return found.keyState(), err
	}
	set, _, err := file.Read()
	if err != nil {
		return journal.KeyState{}, err
	}
	if err := file.write(tokensAt{set: set, state: found.keyState()}); err != nil {
		return journal.KeyState{}, err
	}
	return found.keyState(), reachedNote{dir: dir, journalID: b.names.id}.write(found.keyState())
}

// create makes an empty bucket whose revisions begin after the latest of a state. JetStream's call for a
// bucket cannot say that, so this makes the stream of one.
func (b *bucket) create(ctx context.Context, like bucketState) error {
	config := jetstream.StreamConfig{
		Name:              b.names.bucketStream(),
		Description:       "The embedded key store of the beacon " + b.names.cluster,
		Subjects:          []string{b.names.keyPrefix() + ">"},
		Storage:           jetstream.FileStorage,
		Replicas:          b.cluster.replicas(),
		MaxMsgsPerSubject: 1,
		Discard:           jetstream.DiscardNew,
		DenyDelete:        true,
		AllowDirect:       true,
		Metadata:          map[string]string{metaAllKeys: strconv.FormatBool(like.hasAllKeys)},
	}
	if like.refills > 0 {
		config.FirstSeq = uint64(like.latest + 1)
		config.Metadata[metaRefills] = strconv.FormatUint(like.refills, 10)
	}
	_, err := request(ctx, b.cluster, func(ctx context.Context) (jetstream.Stream, error) {
		return b.cluster.js().CreateStream(ctx, config)
	})
	if err != nil {
		return fmt.Errorf("create the bucket of keys: %w", err)
	}
	return nil
}

// recreate replaces a bucket that is gone, or that has gone back to keys which were changed since. It
// does not try again, since by then another node may have filled the bucket.
func (b *bucket) recreate(ctx context.Context, like bucketState) error {
	ctx, cancel := context.WithTimeout(ctx, bucketPatience)
	defer cancel()
	err := b.cluster.js().DeleteStream(ctx, b.names.bucketStream())
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	return b.create(ctx, like)
}

// setMetadata changes one value.
func (b *bucket) setMetadata(ctx context.Context, name, value string) error {
	_, err := askBucket(ctx, func(ctx context.Context) (jetstream.Stream, error) {
		info, err := b.cluster.streamInfo(ctx, b.names.bucketStream())
		if err != nil {
			return nil, err
		}
		info.Config.Metadata[name] = value
		return b.cluster.js().UpdateStream(ctx, info.Config)
	})
	return err
}

// addKeys is createMissing, or a function that calls it.
type addKeys func(context.Context, []coins.Change) error

// refillFrom adds the keys of a coin folder for the mailboxes that the bucket lacks, and returns their number.
func (b *bucket) refillFrom(ctx context.Context, dir string, add addKeys) (uint64, error) {
	var present keySet
	_, err := b.scan(ctx, 0, 0, func(read bucketRead) error {
		present.add(read)
		return nil
	})
	if err != nil {
		return 0, err
	}
	added, err := b.fill(ctx, dir, present, add)
	if err != nil {
		return 0, err
	}
	_, err = askBucket(ctx, func(ctx context.Context) (*jetstream.PubAck, error) {
		return b.cluster.js().Publish(ctx, b.names.keyPrefix()+refillMark, nil)
	})
	return added, err
}

// fill has one chunk of the folder in memory at a time.
func (b *bucket) fill(ctx context.Context, dir string, present keySet, add addKeys) (uint64, error) {
	var count uint64
	var chunk []coins.Change
	err := eachCoin(dir, func(m qmail.Mailbox, an qmail.AN) error {
		if present.has(m) {
			return nil
		}
		count++
		chunk = append(chunk, coins.Change{Mailbox: m, To: &an})
		if len(chunk) < keysPerChunk {
			return nil
		}
		err := add(ctx, chunk)
		chunk = chunk[:0]
		return err
	})
	if err != nil {
		return 0, err
	}
	return count, add(ctx, chunk)
}

// createMissing adds keys. It leaves a mailbox as it is that the bucket has, if only as removed.
func (b *bucket) createMissing(ctx context.Context, keys []coins.Change) error {
	for chunk := range slices.Chunk(keys, keysPerChunk) {
		for i, creation := range b.sendCreations(chunk) {
			_, isConfirmed := awaitCreation(ctx, creation)
			if isConfirmed {
				continue
			}
			if err := b.createOne(ctx, b.subjectOf(chunk[i].Mailbox), valueOf(chunk[i].To)); err != nil {
				return err
			}
		}
	}
	return nil
}

// createOne does nothing if the subject has a value.
func (b *bucket) createOne(ctx context.Context, subject string, value []byte) error {
	_, err := request(ctx, b.cluster, func(ctx context.Context) (*jetstream.PubAck, error) {
		return b.cluster.js().Publish(ctx, subject, value, jetstream.WithExpectLastSequencePerSubject(0))
	})
	if codeOf(err) == codeWrongSequence {
		return nil
	}
	return err
}
