// Package model is a journal.Stream in memory, for tests. It waits only on timers and channels, so
// it runs on testing/synctest's clock.
package model

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
)

// latency is what each call takes, so that a node that tries again and again lets the clock go on.
const latency = time.Millisecond

const maxMessage = 1 << 20

var errTooLarge = errors.New("maximum payload exceeded")

// Journal is the stream that the nodes share. The zero value is an empty one.
type Journal struct {
	mu      sync.Mutex  // Guards all fields.
	purged  journal.Seq // The last sequence that is purged.
	entries [][]byte    // From sequence 1 on.
	nodes   map[journal.NodeID]listener
	storage storage
}

type listener struct {
	journal.Inbox
	link *Link
}

// Link is one node's connection.
type Link struct {
	journal *Journal
	// Cut has every call time out, and nothing arrive.
	Cut atomic.Bool
	// Deaf lets calls take effect and then time out, and has nothing arrive.
	Deaf atomic.Bool
	// Delay is how many nanoseconds a request to another node is under way.
	Delay atomic.Int64
}

// Link returns a new connection.
func (j *Journal) Link() *Link { return &Link{journal: j} }

// Bounds returns the first and the last sequence.
func (j *Journal) Bounds() (first, last journal.Seq) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.purged + 1, j.last()
}

// last is the last sequence. The caller holds mu.
func (j *Journal) last() journal.Seq { return journal.Seq(len(j.entries)) }

// Harm lets a test change the entries. One that is nil is skipped by reads.
func (j *Journal) Harm(change func(entries [][]byte) [][]byte) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = change(j.entries)
}

// call runs do under the journal's lock, unless the link is cut. If no answer can come back, it
// waits for ctx to end.
func (l *Link) call(ctx context.Context, do func(j *Journal) error) error {
	time.Sleep(latency)
	var err error
	if !l.Cut.Load() {
		l.journal.mu.Lock()
		err = do(l.journal)
		l.journal.mu.Unlock()
	}
	if !l.hears() {
		<-ctx.Done()
		return ctx.Err()
	}
	return err
}

func (l *Link) hears() bool { return !l.Cut.Load() && !l.Deaf.Load() }

func (l *Link) reaches(other *Link) bool { return !l.Cut.Load() && other.hears() }

// Append implements journal.Stream.
func (l *Link) Append(ctx context.Context, after journal.Seq, entry []byte) error {
	if len(entry) > maxMessage {
		return errTooLarge
	}
	return l.call(ctx, func(j *Journal) error {
		if after != j.last() {
			return errors.New("wrong last sequence")
		}
		if err := j.checkRoom(entry); err != nil {
			return err
		}
		j.entries = append(j.entries, slices.Clone(entry))
		for _, node := range j.nodes {
			if node.link.hears() {
				node.Entry(journal.Message{Seq: after + 1, Data: slices.Clone(entry)})
			}
		}
		return nil
	})
}

// Read implements journal.Stream.
func (l *Link) Read(ctx context.Context, from journal.Seq, limit int) ([]journal.Message, error) {
	var found []journal.Message
	err := l.call(ctx, func(j *Journal) error {
		for seq := max(from, j.purged+1); seq <= j.last() && len(found) < limit; seq++ {
			entry := j.entries[seq-1]
			if entry != nil {
				found = append(found, journal.Message{Seq: seq, Data: slices.Clone(entry)})
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

// Bounds implements journal.Stream.
func (l *Link) Bounds(ctx context.Context) (first, last journal.Seq, err error) {
	if err := l.call(ctx, func(*Journal) error { return nil }); err != nil {
		return 0, 0, err
	}
	first, last = l.journal.Bounds()
	return first, last, nil
}

// Purge implements journal.Stream.
func (l *Link) Purge(ctx context.Context, before journal.Seq) error {
	return l.call(ctx, func(j *Journal) error {
		j.purged = max(j.purged, before-1)
		return nil
	})
}

// Listen implements journal.Stream.
func (l *Link) Listen(id journal.NodeID, inbox journal.Inbox) (func(), error) {
	j := l.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.nodes == nil {
		j.nodes = map[journal.NodeID]listener{}
	}
	j.nodes[id] = listener{Inbox: inbox, link: l}
	return func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		delete(j.nodes, id)
	}, nil
}

// Ask implements journal.Stream.
func (l *Link) Ask(ctx context.Context, id journal.NodeID, request []byte) ([]byte, error) {
	if len(request) > maxMessage {
		return nil, errTooLarge
	}
	replies := make(chan []byte, 1)
	err := l.call(ctx, func(j *Journal) error {
		node, ok := j.nodes[id]
		if !ok {
			return journal.ErrNotTaken
		}
		answer := func(reply []byte) {
			if node.link.reaches(l) {
				replies <- reply
			}
		}
		time.AfterFunc(time.Duration(l.Delay.Load()), func() {
			if node.link.hears() {
				node.Request(slices.Clone(request), answer)
			}
		})
		return nil
	})
	if err != nil {
		return nil, err
	}
	select {
	case reply := <-replies:
		return reply, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Broadcast implements journal.Stream.
func (l *Link) Broadcast(note []byte) {
	j := l.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, node := range j.nodes {
		if l.reaches(node.link) {
			node.Note(note)
		}
	}
}
