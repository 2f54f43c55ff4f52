package index

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// A few senders have many Tells, and more senders than are remembered have a few.
func TestSendersAreCountedExactlyThroughRemovalsAndExpiry(t *testing.T) {
	type tell struct {
		offset log.Offset
		sender qmail.Mailbox
	}
	rng := rand.New(rand.NewPCG(1, 0))
	someSender := func() qmail.Mailbox {
		serial := rng.IntN([]int{3, 100, 1 << 26}[rng.IntN(3)])
		return qmail.Mailbox{Denomination: qmail.Denomination(-8 * rng.IntN(2)), Serial: qmail.Serial(serial)}
	}
	x := open(t, vfs.NewMem(), 1024)
	defer x.Close()
	bob := qmail.Mailbox{Serial: 2}
	c := Checkpoint{End: 1}
	var held []tell
	for step := range 600 {
		var b Batch
		for range 20 {
			added := tell{c.End, someSender()}
			b.Put(bob, qmail.NewGUID(), added.sender, Entry{Offset: added.offset})
			held = append(held, added)
			c.End++
		}
		if step%7 == 0 {
			i := rng.IntN(len(held))
			b.Remove(bob, held[i].offset)
			held = slices.Delete(held, i, i+1)
		}
		if step%100 == 99 {
			held = held[len(held)/4:]
			c.Horizon = held[0].offset
		}
		x.Apply(&b, c)
		must(t, x.Pace(0))

		sender := held[rng.IntN(len(held))].sender
		want := 0
		for _, h := range held {
			if h.sender == sender {
				want++
			}
		}
		n := want + []int{-want / 2, 0, 1, 50}[rng.IntN(4)]
		got, err := x.HoldsAtLeast(bob, sender, c.Horizon, n)
		must(t, err)
		if got != (want >= n) {
			t.Fatalf("step %d: %v has %d Tells there, but at least %d is %t", step, sender, want, n, got)
		}
		if listed := len(x.senders.of(boxOf(bob)).listed); listed > maxCountedSenders {
			t.Fatalf("step %d: %d senders are remembered", step, listed)
		}
	}
}

func TestCountedMailboxesAreBounded(t *testing.T) {
	x := open(t, vfs.NewMem(), 0)
	defer x.Close()
	for serial := range qmail.Serial(2 * maxCountedMailboxes) {
		_, err := x.HoldsAtLeast(qmail.Mailbox{Serial: serial}, qmail.Mailbox{}, 0, 1)
		must(t, err)
	}
	if n := len(x.senders.byBox); n != maxCountedMailboxes {
		t.Fatalf("%d mailboxes are remembered, want %d", n, maxCountedMailboxes)
	}
}
