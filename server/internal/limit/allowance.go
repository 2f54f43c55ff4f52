package limit

import (
	"hash/maphash"
	"math"
	"sync"
	"time"

	"github.com/beacon/beacon/qmail"
)

const (
	day = 24 * time.Hour

	// The table has 131,072 slots, in 4.4 MB.
	allowanceSets = 1 << 14
	sendersPerSet = 8
)

// Usage is what Tells take of the store.
type Usage struct {
	Deliveries int64
	LogBytes   int64
}

func (u Usage) plus(v Usage) Usage {
	return Usage{Deliveries: u.Deliveries + v.Deliveries, LogBytes: u.LogBytes + v.LogBytes}
}

func (u Usage) minus(v Usage) Usage {
	return Usage{Deliveries: u.Deliveries - v.Deliveries, LogBytes: u.LogBytes - v.LogBytes}
}

func (u Usage) exceeds(limit Usage) bool {
	return u.Deliveries > limit.Deliveries || u.LogBytes > limit.LogBytes
}

// fractionOf says how near u is to the nearer of the two limits.
func (u Usage) fractionOf(limit Usage) float64 {
	deliveries := float64(u.Deliveries) / float64(limit.Deliveries)
	logBytes := float64(u.LogBytes) / float64(limit.LogBytes)
	return max(deliveries, logBytes)
}

// Allowance limits what each sender stores in a day, which begins with its first Tell.
// A nil Allowance allows everything.
//
// Its memory is a fixed table, however many senders there are. A secret hash gives each sender a
// set of slots, and a newcomer to a full set replaces the sender there who has used least.
// No two senders share a count, so nobody is refused because of others. And a sender is forgotten
// only when all others in its set have used as much. Nobody can aim at a set, so to arrange that
// takes tens of thousands of senders who are each as heavy.
type Allowance struct {
	daily Usage
	seed  maphash.Seed
	sets  []senderSet
}

// senderSet is a set of slots. Its lock guards them.
type senderSet struct {
	sync.Mutex
	senders [sendersPerSet]qmail.Mailbox // Apart from the days, so that a search reads little memory.
	days    [sendersPerSet]senderDay
}

// senderDay is one sender's use. Its slot is free once the day has ended.
type senderDay struct {
	ends time.Duration
	used Usage
}

// Reservation is the part of an allowance that is set aside for a Tell on its way to the store.
type Reservation struct {
	sender  qmail.Mailbox
	dayEnds time.Duration
	usage   Usage
}

// NewAllowance gives each sender a daily amount, both of whose parts must be positive.
func NewAllowance(daily Usage) *Allowance {
	return &Allowance{daily: daily, seed: maphash.MakeSeed(), sets: make([]senderSet, allowanceSets)}
}

// Reserve counts a Tell, or refuses it at no cost. Counting before the Tell is stored keeps concurrent
// ones within the allowance. The first of a day always passes, since no waiting would help one that is
// larger than a whole allowance.
func (a *Allowance) Reserve(sender qmail.Mailbox, usage Usage, now time.Duration) (Reservation, bool) {
	if a == nil {
		return Reservation{}, true
	}
	set := a.lock(sender)
	defer set.Unlock()
	today := set.find(sender, now)
	if today == nil {
		slot := set.leastUsed(a.daily, now)
		set.senders[slot] = sender
		set.days[slot] = senderDay{ends: now + day}
		today = &set.days[slot]
	}
	total := today.used.plus(usage)
	isFirst := today.used.Deliveries == 0
	if total.exceeds(a.daily) && !isFirst {
		return Reservation{}, false
	}
	today.used = total
	return Reservation{sender: sender, dayEnds: today.ends, usage: usage}, true
}

// Settle replaces a reservation with what its Tell has stored. If the reservation's day has left
// the table, there is nothing to correct.
func (a *Allowance) Settle(r Reservation, stored Usage) {
	if a == nil || stored == r.usage {
		return
	}
	set := a.lock(r.sender)
	defer set.Unlock()
	for slot := range set.days {
		d := &set.days[slot]
		if set.senders[slot] == r.sender && d.ends == r.dayEnds {
			d.used = d.used.minus(r.usage).plus(stored)
			return
		}
	}
}

// lock returns a sender's set, which the caller must unlock.
func (a *Allowance) lock(sender qmail.Mailbox) *senderSet {
	set := &a.sets[maphash.Comparable(a.seed, keyOf(sender))%allowanceSets]
	set.Lock()
	return set
}

// find returns a sender's day, or nil if none is running. The caller holds the set's lock.
func (s *senderSet) find(sender qmail.Mailbox, now time.Duration) *senderDay {
	for slot := range s.senders {
		if s.senders[slot] == sender && s.days[slot].ends > now {
			return &s.days[slot]
		}
	}
	return nil
}

// leastUsed returns a free slot, or else that of the sender who is furthest from either limit. The
// caller holds the set's lock.
func (s *senderSet) leastUsed(daily Usage, now time.Duration) int {
	leastSlot := 0
	leastFraction := math.Inf(1)
	for slot, d := range s.days {
		if d.ends <= now {
			return slot
		}
		fraction := d.used.fractionOf(daily)
		if fraction < leastFraction {
			leastSlot = slot
			leastFraction = fraction
		}
	}
	return leastSlot
}
