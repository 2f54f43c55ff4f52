// Package limit holds the counters that keep one client from taking what belongs to all.
// Everything in it is safe for concurrent use.
package limit

import (
	"sync"
	"time"

	"github.com/beacon/beacon/qmail"
)

// burstWindow is how far ahead of its rate a mailbox may run: bursts of ten seconds' worth.
const burstWindow = 10 * time.Second

// Rate limits each mailbox's requests. It remembers only the mailboxes that are ahead of their
// rate, and those exactly, so no two share an allowance. A nil Rate allows everything.
type Rate struct {
	interval time.Duration
	shards   [16]struct {
		sync.Mutex
		paidUntil map[uint64]time.Duration
	}
}

// NewRate allows each mailbox perSecond requests a second, or any number if that is 0.
func NewRate(perSecond int) *Rate {
	if perSecond == 0 {
		return nil
	}
	r := &Rate{interval: time.Second / time.Duration(perSecond)}
	for i := range r.shards {
		r.shards[i].paidUntil = map[uint64]time.Duration{}
	}
	return r
}

// Allow counts a request at the monotonic time now. A refused request costs nothing.
func (r *Rate) Allow(m qmail.Mailbox, now time.Duration) bool {
	if r == nil {
		return true
	}
	key := uint64(uint8(m.Denomination))<<32 | uint64(m.Serial) // Maps have a fast path for this type.
	shard := &r.shards[key%uint64(len(r.shards))]
	shard.Lock()
	defer shard.Unlock()
	paidUntil := max(shard.paidUntil[key], now) + r.interval
	if paidUntil-now > burstWindow {
		return false
	}
	shard.paidUntil[key] = paidUntil
	return true
}

// Sweep forgets the mailboxes that have their whole allowance back.
func (r *Rate) Sweep(now time.Duration) {
	if r == nil {
		return
	}
	for i := range r.shards {
		shard := &r.shards[i]
		shard.Lock()
		for key, paidUntil := range shard.paidUntil {
			if paidUntil <= now {
				delete(shard.paidUntil, key)
			}
		}
		shard.Unlock()
	}
}
