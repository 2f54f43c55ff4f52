// Package tally finds the mailboxes that were counted most in the last minutes or hours, in bounded memory.
//
//	Add -> the open minute -+-> closed minutes, for an hour
//	                        +-> the open hour -> closed hours, for a day
//
// The open minute and the open hour are sketches (sketch.go), which follow thousands of mailboxes each. A
// closed period keeps only its MaxRanks largest counts. A ranking adds up the periods that its window touches.
//
// Invariants:
//
//   - No count is too high, and none is too low by more than its ranking's margin.
//   - The total is exact.
//   - The hour is made of whole minutes and not of their largest counts, so a mailbox that stands out only
//     over an hour is found too.
//
// A time.Duration that names a moment is a reading of the caller's monotonic clock, which starts at zero.
package tally

import (
	"slices"
	"sync"
	"time"

	"github.com/beacon/beacon/qmail"
)

// The bounds of a ranking.
const (
	MaxWindow = 24 * time.Hour
	MaxRanks  = 1000
)

// Tally is safe for concurrent use.
type Tally struct {
	minute *sketch // Add takes only the lock of one of its shards.

	mu          sync.Mutex // Guards what follows.
	minuteBegan time.Duration
	hour        openHour
	hourBegan   time.Duration
	minutes     []period // Oldest first.
	hours       []period
}

// period is a closed minute or hour. It never changes.
type period struct {
	began, ended time.Duration
	ranking      Ranking
}

// New returns an empty Tally. Its caller must call Advance every few seconds.
func New() *Tally { return &Tally{minute: newSketch(), hour: openHour{sketch: newSketch()}} }

// Add counts a mailbox n times. It allocates nothing and reads no clock.
func (t *Tally) Add(m qmail.Mailbox, n uint64) { t.minute.add(m, n) }

// Advance closes the minute and the hour if they are over, and forgets what no window can reach.
func (t *Tally) Advance(now time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now/time.Minute > t.minuteBegan/time.Minute {
		t.closeMinuteLocked(now)
	}
	if t.minuteBegan/time.Hour > t.hourBegan/time.Hour {
		t.closeHourLocked()
	}
	t.minutes = dropEndedBy(t.minutes, now-time.Hour)
	t.hours = dropEndedBy(t.hours, now-MaxWindow)
}

func (t *Tally) closeMinuteLocked(now time.Duration) {
	minute := t.minute.drain()
	t.hour.add(minute)
	t.minutes = append(t.minutes, period{began: t.minuteBegan, ended: now, ranking: minute.shortened()})
	t.minuteBegan = now
}

func (t *Tally) closeHourLocked() {
	t.hours = append(t.hours, period{began: t.hourBegan, ended: t.minuteBegan, ranking: t.hour.drain().shortened()})
	t.hourBegan = t.minuteBegan
}

func dropEndedBy(periods []period, moment time.Duration) []period {
	return slices.DeleteFunc(periods, func(p period) bool { return p.ended <= moment })
}

// Top ranks the mailboxes of the last window, and says how much time that really covers. Periods count whole,
// so that may be a minute more than a window of up to an hour, and an hour more than a longer one.
func (t *Tally) Top(now, window time.Duration, ranks int) (ranking Ranking, covered time.Duration) {
	parts, began := t.partsSince(now-window, window > time.Hour)
	return sum(parts).first(ranks), max(now-began, 0)
}

func (t *Tally) partsSince(moment time.Duration, inHours bool) (parts []Ranking, began time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	parts = append(parts, t.minute.read())
	began = t.minuteBegan
	closed := t.minutes
	if inHours {
		parts = append(parts, t.hour.read())
		began = t.hourBegan
		closed = t.hours
	}
	for _, p := range closed {
		if p.ended > moment {
			parts = append(parts, p.ranking)
			began = min(began, p.began)
		}
	}
	return parts, began
}
