// Package network puts between a node and the model journal all that journal.Stream allows to go
// wrong. Messages are lost, late, out of order and doubled; an append lands after its timeout, or
// after it was refused; and a replica is behind, or hides entries. It runs on a fake clock.
package network

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/cluster/journal/model"
)

// Mishap is something that befalls one message.
type Mishap string

// The mishaps.
const (
	Lost       Mishap = "a lost message"
	Late       Mishap = "a late message"
	Doubled    Mishap = "a doubled message"
	Unanswered Mishap = "a timeout after a commit"
	Refused    Mishap = "a refusal before a commit"
	Stale      Mishap = "a stale replica"
	Hidden     Mishap = "a hidden entry"
)

// Outage is a lasting state of one link.
type Outage string

// The outages.
const (
	None    Outage = ""
	Cut     Outage = "a cut link"     // Nothing passes.
	Deaf    Outage = "a deaf link"    // What the node sends arrives, and nothing comes back.
	Stalled Outage = "a stalled link" // Everything waits, and passes when the outage ends.
)

// MaxDelay is longer than any of the protocol's timeouts for a write.
const MaxDelay = 6 * time.Second

var errRefused = errors.New("wrong last sequence")

// Network is a journal, and the chance that all links to it share.
type Network struct {
	Journal model.Journal

	mu      sync.Mutex // Guards what follows, and the links' outages.
	rand    *rand.Rand
	percent int
	counts  map[Mishap]int
}

// New returns a network on which nothing goes wrong yet.
func New(seed uint64) *Network {
	return &Network{rand: rand.New(rand.NewPCG(seed, 0)), counts: map[Mishap]int{}}
}

// SetDanger sets the chance of each mishap.
func (n *Network) SetDanger(percent int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.percent = percent
}

// Count is how often a mishap has befallen.
func (n *Network) Count(m Mishap) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.counts[m]
}

func (n *Network) befalls(m Mishap) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.rand.IntN(100) >= n.percent {
		return false
	}
	n.counts[m]++
	return true
}

func (n *Network) upTo(limit int) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.rand.IntN(limit + 1)
}

// delay is mostly short.
func (n *Network) delay() time.Duration {
	return time.Duration(n.upTo(int(MaxDelay.Milliseconds()))>>n.upTo(8)) * time.Millisecond
}

// Link is one process's journal.Stream.
type Link struct {
	net    *Network
	sound  *model.Link
	dead   func() bool
	outage Outage
	ends   time.Time
}

// Link connects a process, which sends and gets nothing once it is dead. What it has sent may still arrive.
func (n *Network) Link(dead func() bool) *Link {
	return &Link{net: n, sound: n.Journal.Link(), dead: dead}
}

// Suffer replaces the link's outage.
func (l *Link) Suffer(o Outage, d time.Duration) {
	l.net.mu.Lock()
	defer l.net.mu.Unlock()
	l.outage = o
	l.ends = time.Now().Add(d)
}

// currentOutage returns the link's outage, and how much longer that lasts.
func (l *Link) currentOutage() (Outage, time.Duration) {
	l.net.mu.Lock()
	defer l.net.mu.Unlock()
	left := time.Until(l.ends)
	if left <= 0 {
		return None, 0
	}
	return l.outage, left
}

type direction bool

const (
	outward direction = true
	inward  direction = false
)

// carry has a message arrive, sooner or later, or not at all.
func (l *Link) carry(way direction, arrive func()) {
	outage, left := l.currentOutage()
	blocked := outage == Cut || (outage == Deaf && way == inward)
	var delay time.Duration
	switch {
	case l.dead() || blocked || l.net.befalls(Lost):
		return
	case outage == Stalled:
		delay = left
	case l.net.befalls(Late):
		delay = l.net.delay()
	}
	time.AfterFunc(delay, arrive)
}

// call carries a request out, and its reply back. The request does not care whether its sender still waits.
func call[T any](ctx context.Context, l *Link, do func(context.Context) (T, error)) (T, error) {
	type reply struct {
		value T
		err   error
	}
	replies := make(chan reply, 1)
	l.carry(outward, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), MaxDelay)
		defer cancel()
		value, err := do(ctx)
		l.carry(inward, func() { replies <- reply{value, err} })
	})
	select {
	case r := <-replies:
		return r.value, r.err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}

// Append implements journal.Stream.
func (l *Link) Append(ctx context.Context, after journal.Seq, entry []byte) error {
	entry = slices.Clone(entry)
	again := func() { _ = l.sound.Append(context.Background(), after, entry) }
	unanswered, err := call(ctx, l, func(ctx context.Context) (bool, error) {
		if l.net.befalls(Refused) {
			time.AfterFunc(l.net.delay(), again)
			return false, errRefused
		}
		if l.net.befalls(Doubled) {
			time.AfterFunc(l.net.delay(), again)
		}
		err := l.sound.Append(ctx, after, entry)
		return err == nil && l.net.befalls(Unanswered), err
	})
	if unanswered {
		<-ctx.Done()
		return ctx.Err()
	}
	return err
}

// Read implements journal.Stream.
func (l *Link) Read(ctx context.Context, from journal.Seq, limit int) ([]journal.Message, error) {
	return call(ctx, l, func(ctx context.Context) ([]journal.Message, error) {
		found, err := l.sound.Read(ctx, from, limit+1)
		if len(found) > 0 && l.net.befalls(Hidden) {
			at := l.net.upTo(len(found) - 1)
			hidden := 1 + l.net.upTo(len(found)-1-at)/2
			found = slices.Delete(found, at, at+hidden)
		}
		if len(found) > 0 && l.net.befalls(Stale) {
			found = found[:l.net.upTo(len(found)-1)]
		}
		return found[:min(len(found), limit)], err
	})
}

// Bounds implements journal.Stream. A stale answer still shows a journal that is founded.
func (l *Link) Bounds(ctx context.Context) (first, last journal.Seq, err error) {
	const founded, behind = 10, 10
	type bounds struct{ first, last journal.Seq }
	answer, err := call(ctx, l, func(ctx context.Context) (bounds, error) {
		first, last, err := l.sound.Bounds(ctx)
		if last > first+founded+behind && l.net.befalls(Stale) {
			last -= journal.Seq(l.net.upTo(behind))
		}
		return bounds{first, last}, err
	})
	return answer.first, answer.last, err
}

// Purge implements journal.Stream.
func (l *Link) Purge(ctx context.Context, before journal.Seq) error {
	_, err := call(ctx, l, func(ctx context.Context) (struct{}, error) { return struct{}{}, l.sound.Purge(ctx, before) })
	return err
}

// Ask implements journal.Stream.
func (l *Link) Ask(ctx context.Context, id journal.NodeID, request []byte) ([]byte, error) {
	return call(ctx, l, func(ctx context.Context) ([]byte, error) { return l.sound.Ask(ctx, id, request) })
}

// Broadcast implements journal.Stream.
func (l *Link) Broadcast(note []byte) { l.carry(outward, func() { l.sound.Broadcast(note) }) }

// Listen implements journal.Stream.
func (l *Link) Listen(id journal.NodeID, inbox journal.Inbox) (func(), error) {
	return l.sound.Listen(id, journal.Inbox{
		Entry: func(m journal.Message) {
			send := func() { l.carry(inward, func() { inbox.Entry(m) }) }
			send()
			if l.net.befalls(Doubled) {
				time.AfterFunc(l.net.delay(), send)
			}
		},
		Request: func(request []byte, reply func([]byte)) {
			carryReply := func(b []byte) { l.carry(outward, func() { reply(b) }) }
			l.carry(inward, func() { inbox.Request(request, carryReply) })
		},
		Note: func(note []byte) { l.carry(inward, func() { inbox.Note(note) }) },
	})
}
