package cluster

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
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

// The embedded key store is a bucket of its own, since no event may hold a key. A key is a mailbox
// in hexadecimal. Its value is the AN, or empty once the mailbox is removed.
const (
	keysInFlight = 1024
	keysPerRead  = 8192
	keysInterval = 500 * time.Millisecond

	// metaWhole is "true" in the metadata of a bucket that was given all of its founder's embedded keys.
	metaWhole = "beacon.all_keys"
)

func (s *stream) keysStream() string { return "KV_" + s.streamName() }
func (s *stream) keysPrefix() string { return "$KV." + s.streamName() + "." }

func (s *stream) keySubject(m qmail.Mailbox) string {
	return s.keysPrefix() + hex.EncodeToString(m.Append(nil))
}

func valueOf(an *qmail.AN) []byte {
	if an == nil {
		return nil
	}
	return an[:]
}

// fillKeys creates the bucket, with the keys of a coin folder.
func (s *stream) fillKeys(ctx context.Context, dir string) (count int, err error) {
	err = s.request(ctx, func(ctx context.Context) error {
		_, err := s.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{
			Metadata: map[string]string{metaWhole: strconv.FormatBool(dir != "")},
			Bucket:   s.streamName(), Description: "The embedded key store of the beacon " + s.name, Replicas: replicas,
			RePublish: &jetstream.RePublish{Source: s.keysPrefix() + ">", Destination: s.subject("keys.>"), HeadersOnly: true},
		})
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("create the bucket of keys: %w", err)
	} else if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	var changes []coins.Change
	flush := func() error {
		_, err := s.putKeys(ctx, changes)
		count, changes = count+len(changes), changes[:0]
		return err
	}
	err = coins.Each(dir, func(m qmail.Mailbox, an qmail.AN) error {
		if changes = append(changes, coins.Change{Mailbox: m, To: &an}); len(changes) == keysInFlight {
			return flush()
		}
		return nil
	})
	if err != nil {
		return count, err
	}
	err = flush()
	return count, err
}

// putKeys makes changes in the bucket, and returns the last revision among them. A new mailbox
// takes one write among many in flight. Anything else, or any doubt, takes the careful way.
func (s *stream) putKeys(ctx context.Context, changes []coins.Change) (latest uint64, err error) {
	for chunk := range slices.Chunk(changes, keysInFlight) {
		futures := make([]jetstream.PubAckFuture, len(chunk))
		for i, c := range chunk {
			if c.From == nil { // After an error there is no future.
				futures[i], _ = s.js.PublishAsync(s.keySubject(c.Mailbox), valueOf(c.To), jetstream.WithExpectLastSequencePerSubject(0))
			}
		}
		revisions, errs, places := make([]uint64, len(chunk)), make([]error, len(chunk)), make(chan struct{}, 64)
		careful, cancel := context.WithCancelCause(ctx)
		var workers sync.WaitGroup
		for i, c := range chunk {
			if revisions[i] = revisionOf(careful, futures[i]); revisions[i] == 0 && careful.Err() == nil {
				places <- struct{}{}
				workers.Go(func() {
					if revisions[i], errs[i] = s.putKey(careful, c); errs[i] != nil {
						cancel(errs[i])
					}
					<-places
				})
			}
		}
		workers.Wait()
		err = context.Cause(careful)
		if cancel(nil); err != nil {
			return 0, err
		}
		latest = max(latest, slices.Max(revisions))
	}
	return latest, nil
}

func revisionOf(ctx context.Context, future jetstream.PubAckFuture) uint64 {
	if future != nil {
		select {
		case ack := <-future.Ok():
			return ack.Sequence
		case <-future.Err(): //nolint:errcheck // The careful way finds out what happened.
		case <-ctx.Done():
		}
	}
	return 0
}

// putKey compares and sets, so that two operators on two nodes cannot both give a mailbox a key.
func (s *stream) putKey(ctx context.Context, c coins.Change) (revision uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	subject, mismatches := s.keySubject(c.Mailbox), 0
	err = s.request(ctx, func(ctx context.Context) error {
		held, err := s.conn.RequestWithContext(ctx, "$JS.API.DIRECT.GET."+s.keysStream()+"."+subject, nil)
		if err != nil {
			return err
		} else if status := held.Header.Get("Status"); status != "" && status != "404" {
			return errBehind
		}
		// Even a value that is right already is written, since the replica that said so may be behind.
		if !bytes.Equal(held.Data, valueOf(c.From)) && !bytes.Equal(held.Data, valueOf(c.To)) {
			if mismatches++; mismatches < replicas {
				return errBehind
			} else if c.From == nil {
				return fmt.Errorf("%s is %w in the cluster, with another key", c.Mailbox, coins.ErrIssued)
			}
			return fmt.Errorf("%s: %w", c.Mailbox, coins.ErrChanged)
		}
		ack, err := s.js.Publish(ctx, subject, valueOf(c.To), jetstream.WithExpectLastSequencePerSubject(sequenceOf(held)))
		if codeOf(err) == codeWrongSequence {
			return errBehind
		} else if err == nil {
			revision = ack.Sequence
		}
		return err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return 0, fmt.Errorf("the cluster's bucket of keys does not answer, and may have some of the changes: run this again (%w)", err)
	}
	return revision, err
}

// keyFolder is a node's copy of the bucket.
type keyFolder struct {
	mu       sync.Mutex // Held while the folder is brought up to date.
	dir      string     // Empty until it is loaded.
	revision uint64
	seen     map[qmail.Mailbox]struct{} // Nil but in the first load.

	failure atomic.Pointer[keyFailure]
}

type keyFailure struct {
	since time.Time
	err   error
}

// trouble keeps a node from being ready once it may long have accepted a key that was changed.
func (f *keyFolder) trouble() error {
	if failure := f.failure.Load(); failure != nil && time.Since(failure.since) >= journal.LeaseDuration {
		return fmt.Errorf("this node cannot follow the cluster's keys: %w", failure.err)
	}
	return nil
}

// Keys are the cluster's keys, as one node has them.
type Keys struct {
	stream       *stream
	keys         keyFolder
	leaseExpired atomic.Bool
}

func (m *Keys) noteLease(held bool) { m.leaseExpired.Store(!held) }

// Behind reports whether the node's coin folder may lack mailboxes that the cluster has,
// because the node cannot ask. It does not wait.
func (m *Keys) Behind() bool { return m.keys.failure.Load() != nil || m.leaseExpired.Load() }

// follow copies the cluster's keys into a coin folder, and then keeps it up to date until the
// Cluster is closed.
func (m *Keys) follow(ctx context.Context, dir string) error {
	s, nudges := m.stream, make(chan struct{}, 1)
	err := m.loadAllKeys(ctx, dir)
	if err == nil {
		_, err = s.conn.Subscribe(s.subject("keys.>"), func(*nats.Msg) {
			select {
			case nudges <- struct{}{}:
			default:
			}
		})
	}
	if err != nil {
		return fmt.Errorf("load the cluster's keys: %w", err)
	}
	s.every(keysInterval, nudges, func(ctx context.Context) {
		_, more, err := m.loadKeys(ctx)
		for more && err == nil {
			_, more, err = m.loadKeys(ctx)
		}
		if err == nil {
			m.keys.failure.Store(nil)
		} else {
			m.keys.failure.CompareAndSwap(nil, &keyFailure{time.Now(), err})
		}
	})
	return nil
}

// loadAllKeys starts again if it finds fewer than the bucket has, since a replica can lack one.
func (m *Keys) loadAllKeys(ctx context.Context, dir string) error {
	s, f := m.stream, &m.keys
	var info *jetstream.StreamInfo
	err := s.request(ctx, func(ctx context.Context) error {
		bucket, err := s.js.Stream(ctx, s.keysStream())
		if err != nil {
			return err
		} else if info = bucket.CachedInfo(); info.Cluster != nil && info.Cluster.Leader == "" {
			return errBehind
		}
		return nil
	})
	defer f.restart(dir, nil, false)
	for attempt := 0; err == nil; attempt++ {
		seen := map[qmail.Mailbox]struct{}{}
		f.restart(dir, seen, true)
		switch err = m.loadKeysUpTo(ctx, info.State.LastSeq); {
		case err != nil:
		case uint64(len(seen)) >= info.State.Msgs && info.Config.Metadata[metaWhole] == "true":
			return s.withdrawOthers(dir, seen)
		case uint64(len(seen)) >= info.State.Msgs:
			return nil
		case attempt == 2*replicas:
			err = fmt.Errorf("the stream %s has %d, and gave only %d", s.keysStream(), info.State.Msgs, len(seen))
		}
	}
	return err
}

func (f *keyFolder) restart(dir string, seen map[qmail.Mailbox]struct{}, fromStart bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.dir, f.seen = dir, seen; fromStart {
		f.revision = 0
	}
}

// withdrawOthers removes the coins that the bucket has never had. A backup may have some that were
// removed before the cluster was founded.
func (s *stream) withdrawOthers(dir string, seen map[qmail.Mailbox]struct{}) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var changes []coins.Change
	err := coins.Each(dir, func(m qmail.Mailbox, _ qmail.AN) error {
		if _, ok := seen[m]; !ok {
			changes = append(changes, coins.Change{Mailbox: m})
		}
		return nil
	})
	if err != nil || len(changes) == 0 {
		return err
	}
	s.logger.Warn("removing mailboxes that the cluster does not have from this node's key store", "count", len(changes), "first", changes[0].Mailbox)
	return coins.Overwrite(dir, changes)
}

func (m *Keys) loadKeysUpTo(ctx context.Context, latest uint64) error {
	for revision := uint64(0); revision < latest; {
		err := m.stream.request(ctx, func(ctx context.Context) (err error) {
			var moved bool
			if revision, moved, err = m.loadKeys(ctx); err == nil && !moved && revision < latest {
				return errBehind
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// loadKeys copies the next changes, and reports how far it has got and whether there were any.
func (m *Keys) loadKeys(ctx context.Context) (revision uint64, moved bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	s, f := m.stream, &m.keys
	f.mu.Lock()
	defer f.mu.Unlock()
	var changes []coins.Change
	revision = f.revision
	err = s.readDirect(ctx, s.keysStream(), revision+1, keysPerRead, func(seq uint64, msg *nats.Msg) {
		revision = seq
		name, _ := hex.DecodeString(strings.TrimPrefix(msg.Header.Get(jetstream.SubjectHeader), s.keysPrefix()))
		if len(name) != qmail.MailboxSize {
			return
		}
		c := coins.Change{Mailbox: qmail.DecodeMailbox(name)}
		if len(msg.Data) == len(qmail.AN{}) {
			c.To = new(qmail.AN(msg.Data))
		}
		if changes = append(changes, c); f.seen != nil {
			f.seen[c.Mailbox] = struct{}{}
		}
	})
	if revision <= f.revision {
		return f.revision, false, err
	}
	if err := coins.Overwrite(f.dir, changes); err != nil {
		return f.revision, false, err
	}
	f.revision = revision
	return revision, true, nil
}

// Change makes changes as coins.Apply does, but on every node. It returns once they are in the
// bucket and in this node's folder. After an error some may have been made, and it can be repeated.
func (m *Keys) Change(ctx context.Context, changes []coins.Change) error {
	latest, err := m.stream.putKeys(ctx, changes)
	m.keys.mu.Lock()
	following := m.keys.dir != ""
	m.keys.mu.Unlock()
	if err != nil || !following {
		return err
	}
	return m.loadKeysUpTo(ctx, latest)
}
