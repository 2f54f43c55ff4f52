package limit

import (
	"slices"
	"sync"
	"time"

	"github.com/beacon/beacon/qmail"
)

const (
	// A mailbox may take a quarter of one loop's time, and shareBurst of it at once.
	shareDivisor = 4
	shareBurst   = 100 * time.Millisecond

	minCharge   = 100 * time.Microsecond // Less is bounded well enough by the rate limit.
	maxCharge   = 50 * time.Millisecond  // More is a wait for the disk, for which other loops are started.
	slowRequest = time.Millisecond       // While one lasts longer than this, its mailbox gets no further loop.

	shareShards = 16
)

// TimeShare limits the time that each mailbox's requests take. A nil TimeShare limits nothing.
//
// A mailbox whose requests were expensive has an account. Each charge moves the account's paidUntil on
// by shareDivisor times the time spent, and the mailbox has had its share while that lies further ahead
// than a burst would put it. Its requests are then not refused, but queue:
//
//   - An account has a goroutine exactly while its queue is not empty. That runs the requests one by one,
//     each as soon as the share allows, so they keep no loop.
//   - A request stays at the head of the queue while it runs, and no request of the mailbox passes a queue
//     that is not empty. So the mailbox has one request running at a time until its queue has drained.
//   - A charge comes only when a request has ended, which is too late for one that waits for the disk. So
//     a mailbox also queues while one of its requests has been running for longer than slowRequest.
type TimeShare struct {
	now     func() time.Duration
	stopped chan struct{}
	stop    func()
	shards  [shareShards]shareShard
}

// shareShard's lock guards its fields and its accounts. It is never held while a request runs.
type shareShard struct {
	sync.Mutex
	running  []Span
	accounts map[qmail.Mailbox]*account
}

// Span is a request that is being timed.
type Span struct {
	mailbox qmail.Mailbox
	began   time.Duration
}

type account struct {
	paidUntil time.Duration
	queue     []func()
}

func (a *account) charge(began, spent time.Duration) {
	a.paidUntil = max(a.paidUntil, began) + shareDivisor*min(spent, maxCharge)
}

// delay is how long the next request must wait. If it need not, that is zero or less.
func (a *account) delay(now time.Duration) time.Duration {
	return a.paidUntil - now - shareDivisor*shareBurst
}

// NewTimeShare takes the monotonic clock.
func NewTimeShare(now func() time.Duration) *TimeShare {
	s := &TimeShare{now: now, stopped: make(chan struct{})}
	s.stop = sync.OnceFunc(func() { close(s.stopped) })
	for i := range s.shards {
		s.shards[i].accounts = map[qmail.Mailbox]*account{}
	}
	return s
}

// lock returns a mailbox's shard, which the caller must unlock.
func (s *TimeShare) lock(m qmail.Mailbox) *shareShard {
	shard := &s.shards[m.Serial%shareShards]
	shard.Lock()
	return shard
}

// TryBegin starts to time a request, and End must follow. If it fails, the request must Queue instead.
func (s *TimeShare) TryBegin(m qmail.Mailbox) (Span, bool) {
	if s == nil {
		return Span{}, true
	}
	span := Span{mailbox: m, began: s.now()}
	shard := s.lock(m)
	defer shard.Unlock()
	if shard.hasHadItsShare(m, span.began) || shard.hasSlowRequest(m, span.began) {
		return Span{}, false
	}
	shard.running = append(shard.running, span)
	return span, true
}

// Begin starts to time a request that has come out of the queue, and End must follow.
func (s *TimeShare) Begin(m qmail.Mailbox) Span {
	span := Span{mailbox: m, began: s.now()}
	shard := s.lock(m)
	defer shard.Unlock()
	shard.running = append(shard.running, span)
	return span
}

// End charges a span's time, and the time that its request will take elsewhere.
func (s *TimeShare) End(span Span, elsewhere time.Duration) {
	if s == nil {
		return
	}
	spent := s.now() - span.began + elsewhere
	shard := s.lock(span.mailbox)
	defer shard.Unlock()
	i := slices.Index(shard.running, span)
	shard.running = slices.Delete(shard.running, i, i+1)
	if spent >= minCharge {
		shard.account(span.mailbox).charge(span.began, spent)
	}
}

// Charge adds time that a request has just taken outside its span.
func (s *TimeShare) Charge(m qmail.Mailbox, spent time.Duration) {
	if s == nil || spent < minCharge {
		return
	}
	began := s.now() - spent
	shard := s.lock(m)
	defer shard.Unlock()
	shard.account(m).charge(began, spent)
}

// Queue has the mailbox's goroutine call resume when the request may go on.
func (s *TimeShare) Queue(m qmail.Mailbox, resume func()) {
	shard := s.lock(m)
	defer shard.Unlock()
	a := shard.account(m)
	a.queue = append(a.queue, resume)
	if len(a.queue) == 1 {
		go s.drain(shard, a)
	}
}

// drain is the goroutine of an account whose queue is not empty.
func (s *TimeShare) drain(shard *shareShard, a *account) {
	shard.Lock()
	defer shard.Unlock()
	for len(a.queue) > 0 {
		resume := a.queue[0]
		delay := a.delay(s.now())

		shard.Unlock()
		s.sleep(delay)
		resume()
		shard.Lock()

		a.queue[0] = nil // The array must not keep the connection alive.
		a.queue = a.queue[1:]
	}
}

func (s *TimeShare) sleep(d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-s.stopped:
	}
}

// Stop lets all that queue go on without a delay.
func (s *TimeShare) Stop() {
	if s != nil {
		s.stop()
	}
}

// Sweep forgets the mailboxes that have their whole share back.
func (s *TimeShare) Sweep() {
	if s == nil {
		return
	}
	for i := range s.shards {
		s.shards[i].sweep(s.now())
	}
}

func (s *shareShard) sweep(now time.Duration) {
	s.Lock()
	defer s.Unlock()
	for m, a := range s.accounts {
		if len(a.queue) == 0 && a.paidUntil <= now {
			delete(s.accounts, m)
		}
	}
}

// The caller of each method below holds the shard's lock.

// account returns a mailbox's account, and opens it if need be.
func (s *shareShard) account(m qmail.Mailbox) *account {
	a := s.accounts[m]
	if a == nil {
		a = new(account)
		s.accounts[m] = a
	}
	return a
}

func (s *shareShard) hasHadItsShare(m qmail.Mailbox, now time.Duration) bool {
	a := s.accounts[m]
	if a == nil {
		return false
	}
	return len(a.queue) > 0 || a.delay(now) > 0
}

func (s *shareShard) hasSlowRequest(m qmail.Mailbox, now time.Duration) bool {
	return slices.ContainsFunc(s.running, func(span Span) bool {
		return span.mailbox == m && now-span.began > slowRequest
	})
}
