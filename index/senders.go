package index

import (
	"math"
	"slices"
	"sync"

	"github.com/beacon/beacon/qmail"
)

// Counting one sender's Tells in a mailbox means reading all its chunks. So the index remembers the
// counts of the mailboxes that it was asked about, and each question adds only the Tells that came since.
//
// The counts are bounds. Removals and expiry are not subtracted, though the mailbox's total shows how
// many there were, and senders with few Tells are forgotten to save memory. Only a question that falls
// between the bounds has the mailbox counted again. Apply never touches any of this.

const (
	maxCountedMailboxes = 1024
	maxCountedSenders   = 512 // In one mailbox. Half as many stay when that is passed.
)

// senderID is a sender in 32 bits. No two coins that can be issued have the same.
type senderID uint32

func senderIDOf(m qmail.Mailbox) senderID { return senderID(m.Serial)<<4 | senderID(m.Denomination)&15 }

// HoldsAtLeast reports whether a mailbox has n Tells or more from a sender. from is the horizon.
func (x *Index) HoldsAtLeast(m, sender qmail.Mailbox, from Offset, n int) (holds bool, err error) {
	counts := x.senders.of(boxOf(m))
	counts.mu.Lock()
	defer counts.mu.Unlock()
	defer counts.forgetSmallSenders()
	err = x.withMailbox(boxOf(m), from, func(m *mailbox) error {
		var held Listing
		if err := m.list(&Query{From: from}, &held); err != nil {
			return err
		}
		if err := counts.catchUp(m, from); err != nil {
			return err
		}
		least, most := counts.bounds(senderIDOf(sender), held.Total)
		if least < n && n <= most {
			counts.reset()
			if err := counts.catchUp(m, from); err != nil {
				return err
			}
			least, _ = counts.bounds(senderIDOf(sender), held.Total)
		}
		holds = least >= n
		return nil
	})
	return holds, err
}

// senderCache holds the counts of a bounded number of mailboxes.
type senderCache struct {
	mu    sync.Mutex
	byBox map[box]*senderCounts
}

func (c *senderCache) of(b box) *senderCounts {
	c.mu.Lock()
	defer c.mu.Unlock()
	if counts := c.byBox[b]; counts != nil {
		return counts
	}
	for other := range c.byBox { // A map's order is random, and so is the choice of which goes.
		if len(c.byBox) < maxCountedMailboxes {
			break
		}
		delete(c.byBox, other)
	}
	counts := new(senderCounts)
	counts.reset()
	c.byBox[b] = counts
	return counts
}

// senderCounts bound the Tells of each sender in one mailbox.
type senderCounts struct {
	mu       sync.Mutex // It is taken before the mailbox is read, so that no reader sees an older one than was counted.
	next     Offset     // Tells from here on are not counted yet.
	tells    int        // All that were counted, whether or not they are still held.
	listed   map[senderID]senderCount
	unlisted int // The most that any other sender can have.
}

type senderCount struct {
	seen   int // Since the sender was listed.
	before int // The most that it can have had until then.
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

func (c *senderCounts) catchUp(m *mailbox, horizon Offset) error {
	return m.scan(max(c.next, horizon), math.MaxUint64, func(e Entry, _ Devices) bool {
		count := c.of(e.sender)
		count.seen++
		c.listed[e.sender] = count
		c.tells++
		c.next = e.Offset + 1
		return true
	})
}

// bounds takes the number of Tells that the mailbox holds now. Those that are gone may have been anybody's.
func (c *senderCounts) bounds(sender senderID, held int) (least, most int) {
	count := c.of(sender)
	gone := c.tells - held
	return count.seen - gone, count.before + count.seen
}

// forgetSmallSenders bounds the memory, as the Space-Saving algorithm does.
func (c *senderCounts) forgetSmallSenders() {
	if len(c.listed) <= maxCountedSenders {
		return
	}
	sizes := make([]int, 0, len(c.listed))
	for _, count := range c.listed {
		sizes = append(sizes, count.before+count.seen)
	}
	slices.Sort(sizes)
	c.unlisted = sizes[len(sizes)-maxCountedSenders/2]
	kept := map[senderID]senderCount{} // A map that is emptied would keep its memory.
	for sender, count := range c.listed {
		if count.before+count.seen > c.unlisted {
			kept[sender] = count
		}
	}
	c.listed = kept
}
