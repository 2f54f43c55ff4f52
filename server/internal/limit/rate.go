package limit

import (
	"sync"
	"time"

	"github.com/beacon/beacon/qmail"
)

const (
	// burstWindow is how far ahead of its rate a mailbox may run: bursts of ten seconds' worth.
	burstWindow = 10 * time.Second

	rateShards = 16
)

// mailboxKey is a mailbox as one integer, for which maps and hashes have a fast path.
type mailboxKey uint64

func keyOf(m qmail.Mailbox) mailboxKey {
	return mailboxKey(uint8(m.Denomination))<<32 | mailboxKey(m.Serial)
}

// Rate limits each mailbox's requests. A nil Rate allows everything.
//
// Each request moves its mailbox's paidUntil on by one interval, and is refused if that would then lie
// more than burstWindow ahead. A mailbox whose paidUntil has passed is like one that was never seen. So
// Rate remembers only the mailboxes that are ahead of their rate, and those exactly: no two share a count.
type Rate struct {
	interval time.Duration
	shards   [rateShards]rateShard
}

type rateShard struct {
	sync.Mutex
	paidUntil map[mailboxKey]time.Duration
}

// NewRate allows each mailbox perSecond requests a second, which must be positive.
func NewRate(perSecond int) *Rate {
	r := &Rate{interval: time.Second / time.Duration(perSecond)}
	for i := range r.shards {
		r.shards[i].paidUntil = map[mailboxKey]time.Duration{}
	}
	return r
}

// Allow counts a request, or refuses it at no cost.
func (r *Rate) Allow(m qmail.Mailbox, now time.Duration) bool {
	if r == nil {
		return true
	}
	key := keyOf(m)
	shard := &r.shards[key%rateShards]
	shard.Lock()
	defer shard.Unlock()
	paidUntil := max(shard.paidUntil[key], now) + r.interval
	if paidUntil-now > burstWindow {
		return false
	}
	shard.paidUntil[key] = paidUntil
	return true
}

// Sweep forgets the mailboxes that have their whole burst back.
func (r *Rate) Sweep(now time.Duration) {
	if r == nil {
		return
	}
	for i := range r.shards {
		r.shards[i].sweep(now)
	}
}

func (s *rateShard) sweep(now time.Duration) {
	s.Lock()
	defer s.Unlock()
	for key, paidUntil := range s.paidUntil {
		if paidUntil <= now {
			delete(s.paidUntil, key)
		}
	}
}
