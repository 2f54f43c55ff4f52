// Package holdings sums up what a store holds, for reports: the Tells of one mailbox as they stream
// past, and the list of all mailboxes.
package holdings

import (
	"cmp"
	"slices"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// Sender is what a mailbox holds from one sender.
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

// Tally counts Tells. Its zero value is ready.
type Tally struct {
	Tells, Damaged int
	senders        map[qmail.Mailbox]Sender
	acked          [256]int
}

// Add takes the next Tell in the mailbox's order.
func (t *Tally) Add(tell *engine.HeldTell) {
	t.Tells++
	if tell.Record == nil {
		t.Damaged++
		return
	}
	if t.senders == nil {
		t.senders = map[qmail.Mailbox]Sender{}
	}
	s, seen := t.senders[tell.Record.Sender()]
	if !seen {
		s = Sender{Sender: tell.Record.Sender(), First: tell.Published.UTC()}
	}
	s.Tells++
	s.Last = tell.Published.UTC()
	t.senders[s.Sender] = s
	for _, d := range tell.AckedBy {
		t.acked[d]++
	}
}

// Senders lists those with the most Tells first.
func (t *Tally) Senders() []Sender {
	senders := make([]Sender, 0, len(t.senders))
	for _, s := range t.senders {
		senders = append(senders, s)
	}
	slices.SortFunc(senders, func(a, b Sender) int {
		return cmp.Or(b.Tells-a.Tells, compareMailboxes(a.Sender, b.Sender))
	})
	return senders
}

// Devices lists those that have acked anything.
func (t *Tally) Devices() []Device {
	devices := []Device{}
	for d, n := range t.acked {
		if n > 0 {
			devices = append(devices, Device{qmail.Device(d), n, t.Tells - t.Damaged - n})
		}
	}
	return devices
}
