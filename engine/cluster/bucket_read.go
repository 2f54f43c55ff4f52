package cluster

import (
	"context"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/tokens"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

const (
	keysPerRead = 8192
	// A standby applies nothing while it reads the bucket, so it asks again soon and not for long.
	bucketRetryPause = 10 * time.Millisecond
	bucketPatience   = 2 * requestTimeout
)

// askBucket repeats a request for a short while, if its failure may pass.
func askBucket[T any](ctx context.Context, do func(context.Context) (T, error)) (T, error) {
	attempt := func() (T, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		result, err := do(ctx)
		if err != nil && !isTransient(err) {
			return result, backoff.Permanent(err)
		}
		return result, err
	}
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = bucketRetryPause
	pauses.MaxInterval = retryPause
	return backoff.Retry(ctx, attempt, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(bucketPatience))
}

// bucketState is what the bucket's leader says of it.
type bucketState struct {
	isGone        bool
	isPutBack     bool
	refills       uint64
	first, latest journal.KeyRevision
	mailboxes     uint64 // The removed ones included, the mark of a refill, and the tokens as one.
	hasAllKeys    bool   // It was founded from the embedded key store, so a mailbox that it lacks does not exist.

	replicas, currentReplicas int
}

// holds reports whether the bucket has lost nothing of a logged state.
func (s bucketState) holds(logged journal.KeyState) bool {
	return !s.isGone && !s.hasOldKeys(logged) && s.refills == logged.Refills && s.mailboxes >= logged.Mailboxes
}

// hasOldKeys reports whether the bucket has gone back to a time before a logged state.
func (s bucketState) hasOldKeys(logged journal.KeyState) bool {
	return s.isPutBack || s.latest < logged.Revision || s.refills < logged.Refills
}

// keyState is what the journal logs of it.
func (s bucketState) keyState() journal.KeyState {
	return journal.KeyState{Revision: s.latest, Mailboxes: s.mailboxes, Refills: s.refills}
}

func (b *bucket) state(ctx context.Context) (bucketState, error) {
	return askBucket(ctx, func(ctx context.Context) (bucketState, error) {
		info, err := b.cluster.streamInfo(ctx, b.names.bucketStream())
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return bucketState{isGone: true}, nil
		}
		if err != nil {
			return bucketState{}, err
		}
		if lacksLeader(info) {
			return bucketState{}, errBehind
		}
		refills, _ := strconv.ParseUint(info.Config.Metadata[metaRefills], 10, 64) // Absent means none.
		return bucketState{
			isPutBack:  info.Config.Metadata[metaPutBack] == "true",
			refills:    refills,
			first:      journal.KeyRevision(info.State.FirstSeq),
			latest:     journal.KeyRevision(info.State.LastSeq),
			mailboxes:  info.State.Msgs,
			hasAllKeys: info.Config.Metadata[metaAllKeys] == "true",

			replicas:        info.Config.Replicas,
			currentReplicas: countCurrent(replicasOf(info)),
		}, nil
	})
}

// bucketRead is some of the bucket's messages, in the order of their revisions.
type bucketRead struct {
	changes []coins.Change
	tokens  *tokens.Set         // Nil unless they are among the messages.
	others  uint64              // Messages that name no mailbox.
	end     journal.KeyRevision // Of the last.
	isFull  bool                // The bucket may have more.
}

// scan visits all that the bucket has after a revision, and returns the revision of the last. It asks
// other replicas until one has the revision goal, or one that has replaced it.
func (b *bucket) scan(ctx context.Context, after, goal journal.KeyRevision, visit func(bucketRead) error) (journal.KeyRevision, error) {
	for {
		read, err := askBucket(ctx, func(ctx context.Context) (bucketRead, error) { return b.readAfter(ctx, after, goal) })
		if err != nil || read.end == after {
			return after, err
		}
		if err := visit(read); err != nil {
			return after, err
		}
		after = read.end
		if after >= goal && !read.isFull {
			return after, nil
		}
	}
}

// readAfter asks one replica. It may find nothing only if the revision goal is reached already.
func (b *bucket) readAfter(ctx context.Context, after, goal journal.KeyRevision) (bucketRead, error) {
	batch, err := b.cluster.getBatch(ctx, b.names.bucketStream(), uint64(after+1), keysPerRead)
	switch {
	case len(batch) == 0 && err != nil:
		return bucketRead{}, err
	case len(batch) == 0 && after < goal:
		return bucketRead{}, errBehind
	}
	read := bucketRead{end: after, isFull: len(batch) == keysPerRead || err != nil}
	for _, m := range batch {
		read.end = journal.KeyRevision(sequenceOf(m))
		if m.Header.Get(jetstream.SubjectHeader) == b.names.tokens() {
			read.tokens = new(b.parseTokens(m))
		}
		change, ok := b.parseChange(m)
		if !ok {
			read.others++
			continue
		}
		read.changes = append(read.changes, change)
	}
	return read, nil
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

// keySet is what a scan has met. Its zero value is empty.
type keySet struct {
	mailboxes map[qmail.Mailbox]struct{}
	others    uint64
}

func (s *keySet) add(read bucketRead) {
	if s.mailboxes == nil {
		s.mailboxes = map[qmail.Mailbox]struct{}{}
	}
	for _, change := range read.changes {
		s.mailboxes[change.Mailbox] = struct{}{}
	}
	s.others += read.others
}

func (s *keySet) has(m qmail.Mailbox) bool {
	_, found := s.mailboxes[m]
	return found
}

// size is to be compared with bucketState.mailboxes.
func (s *keySet) size() uint64 { return uint64(len(s.mailboxes)) + s.others }
