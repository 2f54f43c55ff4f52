package tally

// A sketch
//
// This is Manku and Motwani's lossy counting, with a bound on memory in place of one on the error. A shard
// counts every mailbox that it is given until it is full. Then it forgets the smaller half, and raises its
// floor to the most that any of those can have had. So:
//
//   - A mailbox that a shard does not hold has been counted at most floor times.
//   - One that it holds has been counted exactly since it came in, and before that at most as often as the
//     floor was high then.
//   - Raising the floor by one uses up a count of half a shard's mailboxes. So the floor is at most a 512th of
//     the shard's total, or about an 8,000th of the sketch's.

import (
	"hash/maphash"
	"slices"
	"sync"

	"github.com/beacon/beacon/qmail"
)

const (
	shardCount       = 16
	countersPerShard = 1024
	slotsPerShard    = 2 * countersPerShard
)

// sketch is safe for concurrent use. A mailbox belongs to one shard, by a hash that no client can predict.
type sketch struct {
	seed   maphash.Seed
	shards [shardCount]shard
}

type shard struct {
	mu    sync.Mutex
	total uint64
	floor uint64
	used  int // Of the counters.

	// slots is a hash table with linear probing, since a map may allocate as keys come and go. Each holds
	// the index of a counter plus one, or zero.
	slots    [slotsPerShard]uint16
	counters [countersPerShard]counter
}

type counter struct {
	mailbox qmail.Mailbox
	count   uint64
	missed  uint64 // The shard's floor when the mailbox came in.
}

func (c *counter) atMost() uint64 { return c.count + c.missed }

func newSketch() *sketch { return &sketch{seed: maphash.MakeSeed()} }

func (s *sketch) hash(m qmail.Mailbox) uint64 { return maphash.Comparable(s.seed, keyOf(m)) }

func (s *sketch) add(m qmail.Mailbox, n uint64) {
	if n == 0 {
		return
	}
	hash := s.hash(m)
	sh := &s.shards[hash%shardCount]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.total += n
	slot := sh.find(m, hash)
	if *slot != 0 {
		sh.counters[*slot-1].count += n
		return
	}
	if sh.used == countersPerShard {
		s.forgetSmallerHalf(sh)
		slot = sh.find(m, hash)
	}
	sh.insert(slot, counter{mailbox: m, count: n, missed: sh.floor})
}

// find returns the slot of a mailbox, or the empty one in which it belongs.
func (sh *shard) find(m qmail.Mailbox, hash uint64) *uint16 {
	for i := hash / shardCount; ; i++ {
		slot := &sh.slots[i%slotsPerShard]
		if *slot == 0 || sh.counters[*slot-1].mailbox == m {
			return slot
		}
	}
}

func (sh *shard) insert(slot *uint16, c counter) {
	sh.counters[sh.used] = c
	sh.used++
	*slot = uint16(sh.used)
}

func (s *sketch) forgetSmallerHalf(full *shard) {
	var bounds [countersPerShard]uint64
	for i := range full.counters {
		bounds[i] = full.counters[i].atMost()
	}
	slices.Sort(bounds[:])
	full.floor = bounds[countersPerShard/2]

	clear(full.slots[:])
	full.used = 0
	for i := range full.counters {
		c := full.counters[i]
		if c.atMost() > full.floor {
			full.insert(full.find(c.mailbox, s.hash(c.mailbox)), c)
		}
	}
}

// read returns all that the sketch holds, in no order.
func (s *sketch) read() Ranking { return s.collect(func(*shard) {}) }

// drain is like read, and empties the sketch.
func (s *sketch) drain() Ranking { return s.collect((*shard).reset) }

// collect locks one shard at a time, and allocates nothing meanwhile.
func (s *sketch) collect(afterwards func(*shard)) Ranking {
	var r Ranking
	for i := range s.shards {
		r.Ranks = slices.Grow(r.Ranks, countersPerShard)
		sh := &s.shards[i]
		sh.mu.Lock()
		r.Total += sh.total
		r.Margin = max(r.Margin, sh.floor)
		for _, c := range sh.counters[:sh.used] {
			r.Ranks = append(r.Ranks, Rank{Mailbox: c.mailbox, Count: c.count})
		}
		afterwards(sh)
		sh.mu.Unlock()
	}
	return r
}

func (sh *shard) reset() {
	sh.total = 0
	sh.floor = 0
	sh.used = 0
	clear(sh.slots[:])
}
