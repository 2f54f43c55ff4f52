// Package watch parks waiters on mailboxes, without a goroutine or a timer for each.
//
// A watch is a node in two structures: its mailbox's ring, which is in order of age, and one heap of
// all deadlines, whose earliest sets the only timer. It is in both or in neither. Set.mu guards both,
// and is never held while a watcher is called.
//
// No wake-up is lost, as long as both sides keep to an order. A reader first adds its watch and then
// reads the mailbox. A commit first makes its Tells visible and then collects the watchers. Whichever
// comes second sees the other.
package watch

import (
	"container/heap"
	"math"
	"sync"
	"time"

	"github.com/beacon/beacon/qmail"
)

// Watcher is told what happens to a mailbox. Arrivals is what a commit hands it.
//
// Calls come from any goroutine, perhaps at the same time, before Add returns or just after Cancel.
// None may block, since every writer may be waiting. They may read, and add and cancel watches. They
// must not write or wait for a commit, since Arrived and Changed run inside one.
type Watcher[Arrivals any] interface {
	// Arrived is given the Tells that a commit has delivered to the mailbox, in the order of the
	// commits. They are valid during the call, and spare it a read. The watch goes on.
	Arrived(Arrivals)
	// Changed says that something else, such as a retirement, makes the mailbox worth reading again.
	// That read should run on another goroutine. The watch goes on.
	Changed()
	// Ended says, once, that the watch has ended by itself: at its deadline, to make room for a
	// newer one, or at shutdown.
	Ended()
}

// Watch is one parked watcher.
type Watch[Arrivals any] struct {
	set        *Set[Arrivals]
	watcher    Watcher[Arrivals]
	mailbox    qmail.Mailbox
	deadline   time.Duration // Since the set was made.
	prev, next *Watch[Arrivals]
	heapIndex  int // Or notParked.
}

const (
	notParked = -1
	never     = time.Duration(math.MaxInt64)
)

// Set is all the watches of an engine.
type Set[Arrivals any] struct {
	created       time.Time
	maxPerMailbox int

	mu        sync.Mutex // Guards what follows, and the links and heapIndex of every watch.
	rings     map[qmail.Mailbox]ring[Arrivals]
	deadlines deadlineHeap[Arrivals]
	timer     *time.Timer
	firesAt   time.Duration // Never if the timer is not set.
	closed    bool
}

// NewSet returns a set without watches.
func NewSet[Arrivals any](maxPerMailbox int) *Set[Arrivals] {
	s := &Set[Arrivals]{
		created:       time.Now(),
		maxPerMailbox: maxPerMailbox,
		rings:         map[qmail.Mailbox]ring[Arrivals]{},
		firesAt:       never,
	}
	s.timer = time.AfterFunc(never, func() { s.endUntil(s.now()) })
	return s
}

func (s *Set[Arrivals]) now() time.Duration { return time.Since(s.created) }

// Add parks a watcher for at most hold. If the mailbox has its most watches already, this call ends the oldest.
func (s *Set[Arrivals]) Add(m qmail.Mailbox, hold time.Duration, watcher Watcher[Arrivals]) *Watch[Arrivals] {
	now := s.now()
	longestHold := never - 1 - now
	w := &Watch[Arrivals]{set: s, watcher: watcher, mailbox: m, deadline: now + min(hold, longestHold), heapIndex: notParked}

	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		go watcher.Ended()
		return w
	}
	var evicted *Watch[Arrivals]
	if r := s.rings[m]; r.size >= s.maxPerMailbox {
		evicted = r.oldest
		s.removeLocked(evicted)
	}
	s.addLocked(w)
	s.mu.Unlock()

	if evicted != nil {
		evicted.watcher.Ended()
	}
	return w
}

// Cancel ends the watch without telling its watcher. It does nothing to one that has ended.
func (w *Watch[Arrivals]) Cancel() {
	w.set.mu.Lock()
	defer w.set.mu.Unlock()
	if w.heapIndex != notParked {
		w.set.removeLocked(w)
	}
}

// EndAll ends every watch that is parked now.
func (s *Set[Arrivals]) EndAll() { s.endUntil(never) }

// Close ends every watch now, and each later one at once.
func (s *Set[Arrivals]) Close() {
	s.mu.Lock()
	s.closed = true
	s.timer.Stop()
	s.mu.Unlock()
	s.EndAll()
}

// AppendWatchers appends those of a mailbox, the oldest first.
func (s *Set[Arrivals]) AppendWatchers(watchers []Watcher[Arrivals], m qmail.Mailbox) []Watcher[Arrivals] {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.rings[m]
	w := r.oldest
	for range r.size {
		watchers = append(watchers, w.watcher)
		w = w.next
	}
	return watchers
}

// Count is the number of watches on a mailbox.
func (s *Set[Arrivals]) Count(m qmail.Mailbox) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rings[m].size
}

// Total is the number of all watches.
func (s *Set[Arrivals]) Total() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.deadlines)
}

func (s *Set[Arrivals]) addLocked(w *Watch[Arrivals]) {
	s.rings[w.mailbox] = s.rings[w.mailbox].with(w)
	heap.Push(&s.deadlines, w)
	s.setTimerLocked()
}

func (s *Set[Arrivals]) removeLocked(w *Watch[Arrivals]) {
	rest := s.rings[w.mailbox].without(w)
	if rest.size == 0 {
		delete(s.rings, w.mailbox)
	} else {
		s.rings[w.mailbox] = rest
	}
	heap.Remove(&s.deadlines, w.heapIndex)
}

// setTimerLocked only ever brings the timer forward. One that fires with nothing due is set again.
func (s *Set[Arrivals]) setTimerLocked() {
	if len(s.deadlines) == 0 || s.deadlines[0].deadline >= s.firesAt {
		return
	}
	s.firesAt = s.deadlines[0].deadline
	s.timer.Reset(s.firesAt - s.now())
}

// endUntil ends the watches whose deadline is no later than the one given.
func (s *Set[Arrivals]) endUntil(deadline time.Duration) {
	var due []*Watch[Arrivals]
	s.mu.Lock()
	for len(s.deadlines) > 0 && s.deadlines[0].deadline <= deadline {
		due = append(due, s.deadlines[0])
		s.removeLocked(s.deadlines[0])
	}
	s.firesAt = never
	s.setTimerLocked()
	s.mu.Unlock()

	for _, w := range due {
		w.watcher.Ended()
	}
}
