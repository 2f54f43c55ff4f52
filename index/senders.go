package index

import (
	"math"
	"slices"
	"sync"

	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// A sender's share of a mailbox takes a count of its Tells there, and that means reading all the mailbox's
// chunks. So the index remembers the counts of the mailboxes that it was asked about, and each question
// adds only the Tells that came since. Apply never looks at any of this.
//
// Invariants:
//
//   - The counts are bounds, and the answers are exact. A question that falls between the bounds has the
//     mailbox counted again.
//   - Removals and expiry are not subtracted. The mailbox's total shows how many Tells are gone, and a
//     sender's lower bound assumes that they were all its own.
//   - Senders with few Tells are forgotten, to save memory. A sender's upper bound includes the most that it
//     can have had when it was forgotten.
//   - A question holds senderCounts.mu from before it reads the mailbox until it has its answer. So it
//     never sees an older mailbox than was counted.
//   - Any mailbox's counts may be dropped at any time, since they can be made again.

const (
	maxCountedMailboxes = 1024
	maxCountedSenders   = 512 // In one mailbox. Half as many stay when that is passed.
)

// senderID is a sender in 32 bits: the serial's low 28, and the denomination's low 4. No two coins that
// can be issued have the same.
type senderID uint32

func senderIDOf(m qmail.Mailbox) senderID {
	return senderID(m.Serial)<<4 | senderID(m.Denomination)&0b1111
}

// HoldsAtLeast reports whether a mailbox has n Tells or more from a sender.
func (x *Index) HoldsAtLeast(m, sender qmail.Mailbox, horizon log.Offset, n int) (bool, error) {
	counts := x.senders.of(boxOf(m))
	counts.mu.Lock()
	defer counts.mu.Unlock()
	var answer bool
	err := x.withMailbox(boxOf(m), horizon, func(m *mailbox) error {
		var err error
		answer, err = counts.holdsAtLeast(m, senderIDOf(sender), horizon, n)
		return err
	})
	counts.forgetSmallSenders()
	return answer, err
}

// senderCache has the counts of a bounded number of mailboxes.
type senderCache struct {
	mu    sync.Mutex // Guards the map, and not the counts in it.
	byBox map[box]*senderCounts
}

// of returns a mailbox's counts, which are empty if it had none.
func (c *senderCache) of(b box) *senderCounts {
	c.mu.Lock()
	defer c.mu.Unlock()
	if counts, ok := c.byBox[b]; ok {
		return counts
	}
	if len(c.byBox) >= maxCountedMailboxes {
		for victim := range c.byBox { // A map's order is random, and so is this choice.
			delete(c.byBox, victim)
			break
		}
	}
	counts := new(senderCounts)
	counts.reset()
	c.byBox[b] = counts
	return counts
}

// senderCounts bound the Tells of each sender in one mailbox.
type senderCounts struct {
	mu       sync.Mutex // Guards the rest.
	next     log.Offset // Tells from here on are not counted yet.
	tells    int        // All that were counted, whether or not they are still there.
	listed   map[senderID]senderCount
	unlisted int // The most that any other sender can have.
}

type senderCount struct {
	seen   int // Since the sender was listed.
	before int // The most that it can have had until then.
}

func (c senderCount) most() int { return c.before + c.seen }

func (c *senderCounts) holdsAtLeast(m *mailbox, sender senderID, horizon log.Offset, n int) (bool, error) {
	var live Listing
	if err := m.list(&Query{From: horizon}, &live); err != nil {
		return false, err
	}
	if err := c.catchUp(m, horizon); err != nil {
		return false, err
	}
	count := c.of(sender)
	gone := c.tells - live.Total
	if count.seen-gone >= n {
		return true, nil
	}
	if count.most() < n {
		return false, nil
	}
	c.reset()
	if err := c.catchUp(m, horizon); err != nil {
		return false, err
	}
	return c.of(sender).seen >= n, nil
}

func (c *senderCounts) reset() {
	c.next = 0
	c.tells = 0
	c.listed = map[senderID]senderCount{}
	c.unlisted = 0
}

func (c *senderCounts) of(sender senderID) senderCount {
	if count, ok := c.listed[sender]; ok {
		return count
	}
	return senderCount{before: c.unlisted}
}

// catchUp counts the Tells that came since the last time.
func (c *senderCounts) catchUp(m *mailbox, horizon log.Offset) error {
	return m.scan(max(c.next, horizon), math.MaxUint64, func(e Entry, _ Devices) bool {
		count := c.of(e.sender)
		count.seen++
		c.listed[e.sender] = count
		c.tells++
		c.next = e.Offset + 1
		return true
	})
}

// forgetSmallSenders bounds the memory, as the Space-Saving algorithm does.
func (c *senderCounts) forgetSmallSenders() {
	if len(c.listed) <= maxCountedSenders {
		return
	}
	sizes := make([]int, 0, len(c.listed))
	for _, count := range c.listed {
		sizes = append(sizes, count.most())
	}
	slices.Sort(sizes)
	c.unlisted = sizes[len(sizes)-maxCountedSenders/2]
	kept := map[senderID]senderCount{} // A map that is emptied would keep its memory.
	for sender, count := range c.listed {
		if count.most() > c.unlisted {
			kept[sender] = count
		}
	}
	c.listed = kept
}
