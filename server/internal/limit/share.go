package limit

import (
	"slices"
	"sync"
	"time"

	"github.com/beacon/beacon/qmail"
)

const (
	shareDivisor = 4                      // A mailbox may take a quarter of one loop's time,
	shareBurst   = 100 * time.Millisecond // and this much of it at once.
	minCharge    = 100 * time.Microsecond // Less is bounded well enough by the rate limit.
	maxCharge    = 50 * time.Millisecond  // More is a wait for the disk, for which other loops are started.
	slowRequest  = time.Millisecond       // While one lasts this long, its mailbox gets no further loop.
)

// Share limits the time that each mailbox's requests take. Those of a mailbox that has had its share
// are not refused: they queue, and a goroutine of that mailbox runs them one by one as its share
// allows. A nil Share limits nothing.
type Share struct {
	now     func() time.Duration
	stopped chan struct{}
	stop    func()
	shards  [16]shareShard
}

type shareShard struct {
	sync.Mutex
	running  []Turn
	accounts map[qmail.Mailbox]*account // Only of mailboxes whose requests were dear.
}

// Turn is one request's time on a loop.
type Turn struct {
	mailbox qmail.Mailbox
	began   time.Duration
}

type account struct {
	paidUntil time.Duration
	queue     []func() // The first stays while it runs.
}

func (a *account) charge(began, spent time.Duration) {
	a.paidUntil = max(a.paidUntil, began) + shareDivisor*min(spent, maxCharge)
}

func (a *account) wait(now time.Duration) time.Duration {
	return a.paidUntil - now - shareDivisor*shareBurst
}

// NewShare takes the monotonic clock.
func NewShare(now func() time.Duration) *Share {
	s := &Share{now: now, stopped: make(chan struct{})}
	s.stop = sync.OnceFunc(func() { close(s.stopped) })
	for i := range s.shards {
		s.shards[i].accounts = map[qmail.Mailbox]*account{}
	}
	return s
}

func (s *Share) lock(m qmail.Mailbox) *shareShard {
	shard := &s.shards[int(m.Serial%16)]
	shard.Lock()
	return shard
}

func (s *shareShard) account(m qmail.Mailbox) *account {
	a := s.accounts[m]
	if a == nil {
		a = new(account)
		s.accounts[m] = a
	}
	return a
}

// Begin gives a request its turn, which End must end, or else says that it must Queue. One that has
// queued always gets it.
func (s *Share) Begin(m qmail.Mailbox, queued bool) (_ Turn, ok bool) {
	if s == nil {
		return Turn{}, true
	}
	t := Turn{m, s.now()}
	shard := s.lock(m)
	defer shard.Unlock()
	if !queued {
		slow := func(other Turn) bool { return other.mailbox == m && t.began-other.began > slowRequest }
		if a := shard.accounts[m]; a != nil && (len(a.queue) > 0 || a.wait(t.began) > 0) || slices.ContainsFunc(shard.running, slow) {
			return t, false
		}
	}
	shard.running = append(shard.running, t)
	return t, true
}

// End charges a turn's time, and the time that its request will take elsewhere.
func (s *Share) End(t Turn, elsewhere time.Duration) {
	if s == nil {
		return
	}
	now := s.now()
	shard := s.lock(t.mailbox)
	defer shard.Unlock()
	i := slices.Index(shard.running, t)
	shard.running = slices.Delete(shard.running, i, i+1)
	if spent := now - t.began + elsewhere; spent >= minCharge {
		shard.account(t.mailbox).charge(t.began, spent)
	}
}

// Charge adds time that a request has just taken outside its turn.
func (s *Share) Charge(m qmail.Mailbox, spent time.Duration) {
	if s == nil || spent < minCharge {
		return
	}
	began := s.now() - spent
	shard := s.lock(m)
	defer shard.Unlock()
	shard.account(m).charge(began, spent)
}

// Queue calls resume when it is the request's turn.
func (s *Share) Queue(m qmail.Mailbox, resume func()) {
	shard := s.lock(m)
	defer shard.Unlock()
	a := shard.account(m)
	if a.queue = append(a.queue, resume); len(a.queue) == 1 {
		go s.drain(shard, a)
	}
}

func (s *Share) drain(shard *shareShard, a *account) {
	shard.Lock()
	defer shard.Unlock()
	for ; len(a.queue) > 0; a.queue[0], a.queue = nil, a.queue[1:] {
		resume, wait := a.queue[0], a.wait(s.now())
		shard.Unlock()
		if wait > 0 {
			select {
			case <-time.After(wait):
			case <-s.stopped:
			}
		}
		resume()
		shard.Lock()
	}
}

// Stop lets all that queue go on without a pause.
func (s *Share) Stop() {
	if s != nil {
		s.stop()
	}
}

// Sweep forgets the mailboxes that have their whole share back.
func (s *Share) Sweep() {
	if s == nil {
		return
	}
	for i := range s.shards {
		shard, now := &s.shards[i], s.now()
		shard.Lock()
		for m, a := range shard.accounts {
			if len(a.queue) == 0 && a.paidUntil <= now {
				delete(shard.accounts, m)
			}
		}
		shard.Unlock()
	}
}
