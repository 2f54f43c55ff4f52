package engine

import (
	"container/heap"
	"context"
	"math"
	"sync"
	"time"

	"github.com/beacon/beacon/qmail"
)

// Watcher is told when to read a mailbox again.
type Watcher interface {
	// Arrived is given the Tells that a commit has delivered to the mailbox, in the order of the commits.
	Arrived(*Arrivals)
	// Changed says that something else, such as a retirement, makes the mailbox worth reading again.
	Changed()
	// Ended says, once, that the watch has ended by itself: at its deadline, to make room for a
	// newer one, or at shutdown.
	Ended()
}

// Watch is one armed watcher. It holds no goroutine and no timer.
type Watch struct {
	set        *watches
	watcher    Watcher
	mailbox    qmail.Mailbox
	deadline   time.Duration
	prev, next *Watch // The mailbox's watches form a ring.
	slot       int    // In the heap of deadlines; -1 once the watch has ended.
}

// watches are the armed watchers: a ring for each mailbox, and one heap of deadlines.
type watches struct {
	start time.Time
	limit int

	mu        sync.Mutex
	rings     map[qmail.Mailbox]ring
	deadlines deadlineHeap
	timer     *time.Timer
	timerAt   time.Duration // When it fires; never if it is not set.
	ended     bool
}

type ring struct {
	oldest *Watch
	size   int
}

const never = time.Duration(math.MaxInt64)

func newWatches(limit int) *watches {
	s := &watches{start: time.Now(), limit: limit, rings: map[qmail.Mailbox]ring{}, timerAt: never}
	s.timer = time.AfterFunc(never, func() { s.endUntil(time.Since(s.start)) })
	return s
}

// Watch arms a watcher for at most hold. A Read that follows it and finds nothing misses nothing.
// If the mailbox has MaxParkedPerMailbox watches already, its oldest is woken and ended from this call.
func (e *Engine) Watch(m qmail.Mailbox, hold time.Duration, watcher Watcher) *Watch {
	return e.watches.add(m, hold, watcher)
}

func (s *watches) add(m qmail.Mailbox, hold time.Duration, watcher Watcher) *Watch {
	now := time.Since(s.start)
	w := &Watch{set: s, watcher: watcher, mailbox: m, deadline: now + min(hold, never-1-now), slot: -1}
	s.mu.Lock()
	if s.ended {
		s.mu.Unlock()
		go watcher.Ended()
		return w
	}
	var evicted *Watch
	if r := s.rings[m]; r.size >= s.limit {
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

// Cancel ends the watch without a wake-up. It does nothing to one that has ended.
func (w *Watch) Cancel() {
	w.set.mu.Lock()
	defer w.set.mu.Unlock()
	if w.slot >= 0 {
		w.set.removeLocked(w)
	}
}

// EndWatches ends every watch now, and each later one at once. It is the first step of a shutdown.
func (e *Engine) EndWatches() { e.watches.endAll() }

func (s *watches) endAll() {
	s.mu.Lock()
	s.ended = true
	s.timer.Stop()
	s.mu.Unlock()
	s.endUntil(never)
}

// Wait is Read, but with nothing to list it waits until there is something or the watch ends.
func (e *Engine) Wait(ctx context.Context, q Query, hold time.Duration) (Page, error) {
	var p Page
	if err := e.Read(q, &p); err != nil || len(p.Tells) > 0 {
		return p, err
	}
	q.CaughtUp = true
	signals := signalWatcher{make(chan struct{}, 1), make(chan struct{})}
	defer e.Watch(q.Mailbox, hold, signals).Cancel()
	for {
		if err := e.Read(q, &p); err != nil || len(p.Tells) > 0 {
			return p, err
		}
		select {
		case <-signals.woken:
		case <-signals.ended:
			return p, e.member.vouch(nil, false)
		case <-ctx.Done():
			return p, ctx.Err()
		}
	}
}

type signalWatcher struct{ woken, ended chan struct{} }

func (s signalWatcher) Arrived(*Arrivals) { s.Changed() }
func (s signalWatcher) Ended()            { close(s.ended) }

func (s signalWatcher) Changed() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

func (s *watches) addLocked(w *Watch) {
	r := s.rings[w.mailbox]
	if r.size++; r.oldest == nil {
		r.oldest, w.prev = w, w
	}
	w.prev, w.next = r.oldest.prev, r.oldest
	w.prev.next, w.next.prev = w, w
	s.rings[w.mailbox] = r
	heap.Push(&s.deadlines, w)
	s.setTimerLocked()
}

func (s *watches) removeLocked(w *Watch) {
	if r := s.rings[w.mailbox]; r.size == 1 {
		delete(s.rings, w.mailbox)
	} else {
		if r.size--; r.oldest == w {
			r.oldest = w.next
		}
		s.rings[w.mailbox] = r
	}
	w.prev.next, w.next.prev = w.next, w.prev
	w.prev, w.next = nil, nil
	heap.Remove(&s.deadlines, w.slot)
}

// setTimerLocked only ever brings the timer forward. One that fires with nothing due is set again.
func (s *watches) setTimerLocked() {
	if len(s.deadlines) > 0 && s.deadlines[0].deadline < s.timerAt {
		s.timerAt = s.deadlines[0].deadline
		s.timer.Reset(s.timerAt - time.Since(s.start))
	}
}

func (s *watches) endUntil(now time.Duration) {
	var due []*Watch
	s.mu.Lock()
	for len(s.deadlines) > 0 && s.deadlines[0].deadline <= now {
		due = append(due, s.deadlines[0])
		s.removeLocked(s.deadlines[0])
	}
	s.timerAt = never
	s.setTimerLocked()
	s.mu.Unlock()
	for _, w := range due {
		w.watcher.Ended()
	}
}

// collect appends the watchers of a mailbox.
func (s *watches) collect(m qmail.Mailbox, into []Watcher) []Watcher {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.rings[m]
	for w := r.oldest; r.size > 0; w, r.size = w.next, r.size-1 {
		into = append(into, w.watcher)
	}
	return into
}

func (s *watches) count(m qmail.Mailbox) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rings[m].size
}

func (s *watches) total() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.deadlines)
}

type deadlineHeap []*Watch

func (h deadlineHeap) Len() int           { return len(h) }
func (h deadlineHeap) Less(i, j int) bool { return h[i].deadline < h[j].deadline }

func (h deadlineHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].slot, h[j].slot = i, j
}

func (h *deadlineHeap) Push(x any) {
	w := x.(*Watch)
	w.slot, *h = len(*h), append(*h, w)
}

func (h *deadlineHeap) Pop() any {
	last := len(*h) - 1
	w := (*h)[last]
	w.slot, (*h)[last], *h = -1, nil, (*h)[:last]
	return w
}
