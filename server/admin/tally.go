package admin

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/qmail"
)

// The bounds of a Digest.
const (
	MaxLatest  = 20
	maxSenders = 100
)

// Digest sums up some Tells.
type Digest struct {
	Senders     []Sender `json:"senders" jsonschema:"Those with the most Tells first: 100 of them, or all if the Tells were listed."`
	SenderCount int      `json:"sender_count"`
	Latest      []Tell   `json:"latest" jsonschema:"The last 20, in their order."`
}

// Sender is one sender's share of some Tells.
type Sender struct {
	Sender qmail.Mailbox `json:"sender"`
	Tells  int           `json:"tells"`
	First  time.Time     `json:"first"` // Publications, by the wall clock.
	Last   time.Time     `json:"last"`
}

// Device is how far one device has come.
type Device struct {
	Device  qmail.Device `json:"device"`
	Acked   int          `json:"acked"`
	Unacked int          `json:"unacked"`
}

// tally sums up Tells as they stream past.
type tally struct {
	visit         func(Tell) error // May be nil.
	namesMailbox  bool
	tells         int
	damaged       int
	senders       map[qmail.Mailbox]Sender
	ackedByDevice [256]int
	latest        []Tell
}

func newTally(visit func(Tell) error) *tally {
	return &tally{visit: visit, senders: map[qmail.Mailbox]Sender{}, latest: []Tell{}}
}

func (t *tally) add(held *engine.HeldTell) error {
	tell := newTell(held)
	if t.namesMailbox {
		tell.Mailbox = new(held.Mailbox)
	}
	t.count(tell)
	if len(t.latest) == MaxLatest {
		t.latest = t.latest[1:]
	}
	t.latest = append(t.latest, tell)
	if t.visit == nil {
		return nil
	}
	return t.visit(tell)
}

func (t *tally) count(tell Tell) {
	t.tells++
	if tell.Damaged {
		t.damaged++
		return
	}
	for _, d := range tell.AckedBy {
		t.ackedByDevice[d]++
	}
	s, seen := t.senders[tell.Sender]
	if !seen || tell.Published.Before(s.First) {
		s.First = tell.Published
	}
	if tell.Published.After(s.Last) {
		s.Last = tell.Published
	}
	s.Sender = tell.Sender
	s.Tells++
	t.senders[tell.Sender] = s
}

func (t *tally) digest() Digest {
	senders := slices.SortedFunc(maps.Values(t.senders), func(a, b Sender) int {
		return cmp.Or(b.Tells-a.Tells, event.CompareMailboxes(a.Sender, b.Sender))
	})
	if t.visit == nil {
		senders = senders[:min(len(senders), maxSenders)]
	}
	return Digest{Senders: orEmpty(senders), SenderCount: len(t.senders), Latest: t.latest}
}

// devices lists those that have acked anything.
func (t *tally) devices() []Device {
	devices := []Device{}
	for d, acked := range t.ackedByDevice {
		if acked > 0 {
			devices = append(devices, Device{Device: qmail.Device(d), Acked: acked, Unacked: t.tells - t.damaged - acked})
		}
	}
	return devices
}
