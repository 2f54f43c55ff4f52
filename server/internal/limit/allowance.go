package limit

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/beacon/beacon/qmail"
)

const (
	day = 24 * time.Hour

	// The table has 131,072 places, in 4.4 MB.
	allowanceSets = 1 << 14
	sendersPerSet = 8
)

// Usage is what Tells take of the store.
type Usage struct {
	Deliveries int64
	LogBytes   int64
}

func (u Usage) plus(v Usage) Usage {
	return Usage{u.Deliveries + v.Deliveries, u.LogBytes + v.LogBytes}
}

func (u Usage) minus(v Usage) Usage {
	return Usage{u.Deliveries - v.Deliveries, u.LogBytes - v.LogBytes}
}

// Allowance limits what each sender stores in a day, which begins with its first Tell.
// A nil Allowance allows everything.
//
// Its memory is a fixed table, however many senders there are. A secret hash gives each sender a
// set of places, and a newcomer to a full set replaces the sender there who has used least.
// No two senders share a count, so nobody is refused because of others. And a sender is forgotten
// only when all others in its set have used as much. Nobody can aim at a set, so to arrange that
// takes tens of thousands of senders who are each as heavy.
type Allowance struct {
	daily Usage
	seed  maphash.Seed
	sets  []senderSet
}

type senderSet struct {
	sync.Mutex
	senders [sendersPerSet]qmail.Mailbox // Apart from the days, so that a search reads little memory.
	days    [sendersPerSet]senderDay
}

// senderDay is one sender's use. Its place is free once the day has ended.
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

// Reserve counts a Tell at the monotonic time now, or refuses it at no cost. Counting before the
// Tell is stored keeps concurrent ones within the allowance. The first of a day always passes,
// since no waiting would help one that is larger than a whole allowance.
func (a *Allowance) Reserve(sender qmail.Mailbox, usage Usage, now time.Duration) (_ Reservation, ok bool) {
	if a == nil {
		return Reservation{}, true
	}
	set := a.lock(sender)
	defer set.Unlock()
	today := set.find(sender, now)
	if today == nil {
		place := a.leastUsed(set, now)
		set.senders[place] = sender
		set.days[place] = senderDay{ends: now + day}
		today = &set.days[place]
	}
	total := today.used.plus(usage)
	exceeds := total.Deliveries > a.daily.Deliveries || total.LogBytes > a.daily.LogBytes
	if exceeds && today.used.Deliveries > 0 {
		return Reservation{}, false
	}
	today.used = total
	return Reservation{sender, today.ends, usage}, true
}

// Settle replaces a reservation with what its Tell has stored.
func (a *Allowance) Settle(r Reservation, stored Usage) {
	if a == nil || stored == r.usage {
		return
	}
	set := a.lock(r.sender)
	defer set.Unlock()
	for i := range set.days {
		if set.senders[i] == r.sender && set.days[i].ends == r.dayEnds {
			set.days[i].used = set.days[i].used.minus(r.usage).plus(stored)
			return
		}
	}
}

func (a *Allowance) lock(sender qmail.Mailbox) *senderSet {
	key := uint64(uint8(sender.Denomination))<<32 | uint64(sender.Serial)
	set := &a.sets[maphash.Comparable(a.seed, key)%allowanceSets]
	set.Lock()
	return set
}

// find returns a sender's day, or nil if none is running.
func (s *senderSet) find(sender qmail.Mailbox, now time.Duration) *senderDay {
	for i := range s.senders {
		if s.senders[i] == sender && s.days[i].ends > now {
			return &s.days[i]
		}
	}
	return nil
}

// leastUsed returns a free place, or else that of the sender who is furthest from either limit.
func (a *Allowance) leastUsed(set *senderSet, now time.Duration) (place int) {
	var least float64
	for i, d := range set.days {
		if d.ends <= now {
			return i
		}
		share := max(float64(d.used.Deliveries)/float64(a.daily.Deliveries), float64(d.used.LogBytes)/float64(a.daily.LogBytes))
		if i == 0 || share < least {
			place = i
			least = share
		}
	}
	return place
}
