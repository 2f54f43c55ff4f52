package cluster

// The link to NATS
//
// A link keeps one session at a time, and opens a new one when that ends. The library's own
// reconnecting is not used. It holds the lock that every call needs while it dials, it keeps the
// password and the NKey that it began with, and some errors close it for good.
//
// The invariants:
//
//   - No call waits for a connection. Between sessions it fails at once, and explain says why.
//   - Nothing that was given to one session is sent by another.
//   - A session is closed before the next one subscribes, so no message is delivered twice.
//   - Only Close ends the attempts to connect.

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// The pause after each round of attempts doubles from the first of these to the second.
	minReconnectPause = 100 * time.Millisecond
	maxReconnectPause = 500 * time.Millisecond
	// warningInterval is how often a failure that stays the same is logged.
	warningInterval = time.Minute
	// maxPendingBytes bounds what waits for each subscription. More is dropped, which the protocol allows.
	maxPendingBytes = 16 << 20
)

// disconnectedError says why there is no session.
type disconnectedError struct{ error }

func (e disconnectedError) Unwrap() error { return e.error }

func isDisconnected(err error) bool {
	_, ok := errors.AsType[disconnectedError](err)
	return ok
}

type link struct {
	options Options
	given   []address // In a random order, so that the nodes spread over the servers.

	session atomic.Pointer[session] // The latest, which may have ended.
	failure atomic.Pointer[error]   // Why the last round of attempts failed. Nil once one has not.
	closed  atomic.Bool

	mu            sync.Mutex // Held while the session is replaced. It guards subscriptions.
	subscriptions map[*subscription]bool
}

// subscription lasts from one session to the next.
type subscription struct {
	subject string
	handler nats.MsgHandler
	current *nats.Subscription
}

// newLink opens the first session. It makes one round of attempts, unless o.Wait is set.
func newLink(ctx context.Context, o Options) (*link, error) {
	given, err := o.addresses()
	if err != nil {
		return nil, err
	}
	// A file that is wrong from the start is a mistake, and no rotation to wait for.
	if _, err := loginOptions(o); err != nil {
		return nil, err
	}
	rand.Shuffle(len(given), func(i, j int) { given[i], given[j] = given[j], given[i] })
	l := &link{options: o, given: given, subscriptions: map[*subscription]bool{}}

	open := l.openAny
	if o.Wait {
		open = l.waitForAny
	}
	first, err := open(ctx)
	if err != nil {
		return nil, err
	}
	l.session.Store(first)
	return l, nil
}

// keep replaces each session that ends, until ctx does.
func (l *link) keep(ctx context.Context) {
	for {
		old := l.session.Load()
		// A server that ends each session at once must not be asked in a busy loop.
		earliest := time.Now().Add(minReconnectPause)
		select {
		case <-old.ended:
		case <-ctx.Done():
			return
		}
		if l.session.Load() != old {
			continue // It was left for another.
		}
		l.options.Logger.Warn("lost the connection to NATS", "server", old.address.url.Host, "error", plainCause(old.conn.LastError()))
		time.Sleep(time.Until(earliest))
		next, err := l.waitForAny(ctx)
		if err != nil {
			return
		}
		if l.replace(old, next) {
			l.options.Logger.Info("connected to NATS again", "server", next.address.url.Host)
		}
	}
}

// waitForAny makes rounds of attempts. It fails only if ctx ends.
func (l *link) waitForAny(ctx context.Context) (*session, error) {
	var warned string
	var warnedAt time.Time
	for pause := minReconnectPause; ; pause = min(2*pause, maxReconnectPause) {
		s, err := l.openAny(ctx)
		if err == nil {
			l.failure.Store(nil)
			l.options.OnWait(nil)
			return s, nil
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		l.failure.Store(&err)
		l.options.OnWait(err)
		if err.Error() != warned || time.Since(warnedAt) >= warningInterval {
			l.options.Logger.Warn("waiting for NATS", "error", err)
			warned, warnedAt = err.Error(), time.Now()
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// openAny tries each server once. Its error has the cause for each.
func (l *link) openAny(ctx context.Context) (*session, error) {
	hostsByCause := map[string][]string{}
	for _, to := range l.addresses() {
		s, err := openSession(ctx, &l.options, to)
		if err == nil {
			return s, nil
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		hostsByCause[err.Error()] = append(hostsByCause[err.Error()], to.url.Host)
	}
	var causes []string
	for cause, hosts := range hostsByCause {
		slices.Sort(hosts)
		causes = append(causes, fmt.Sprintf("at %s: %s", strings.Join(hosts, ", "), cause))
	}
	slices.Sort(causes)
	return nil, fmt.Errorf("cannot connect to NATS %s", strings.Join(causes, "; "))
}

// addresses are the given servers and those that the latest session was told of. That session's own comes last.
func (l *link) addresses() []address {
	latest := l.session.Load()
	if latest == nil {
		return l.given
	}
	var all []address
	isListed := map[string]bool{latest.address.url.Host: true}
	for _, a := range slices.Concat(l.given, latest.discovered()) {
		if !isListed[a.url.Host] {
			isListed[a.url.Host] = true
			all = append(all, a)
		}
	}
	return append(all, latest.address)
}

// replace puts next in the place of old, and reports whether old still had it. If not, it closes next.
func (l *link) replace(old, next *session) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.session.CompareAndSwap(old, next) {
		next.conn.Close()
		return false
	}
	old.conn.Close()
	for s := range l.subscriptions {
		_ = s.start(next) // It has worked before, so it fails only if next has ended too.
	}
	return true
}

// subscribe delivers a subject's messages until stop is called, whichever session they come by.
func (l *link) subscribe(subject string, handler nats.MsgHandler) (stop func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &subscription{subject: subject, handler: handler}
	err = s.start(l.session.Load())
	if err != nil && !isDisconnected(l.explain(err)) {
		return nil, err
	}
	l.subscriptions[s] = true
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.subscriptions, s)
		unsubscribe(s.current)
	}, nil
}

func (s *subscription) start(on *session) (err error) {
	s.current, err = on.conn.Subscribe(s.subject, s.handler)
	if err != nil {
		return err
	}
	_ = s.current.SetPendingLimits(nats.DefaultSubPendingMsgsLimit, maxPendingBytes) // It fails only if the session has ended.
	return nil
}

// explain replaces the error of a call on a session that has ended with the reason why there is no other.
func (l *link) explain(err error) error {
	if !errors.Is(err, nats.ErrConnectionClosed) || l.closed.Load() {
		return err
	}
	if failure := l.failure.Load(); failure != nil {
		return disconnectedError{*failure}
	}
	return disconnectedError{errors.New("the connection to NATS was lost")}
}

// close sends what is waiting, if it can, and ends the session. It comes after keep has returned.
func (l *link) close() {
	l.closed.Store(true)
	conn := l.session.Load().conn
	_ = conn.FlushTimeout(closeTimeout) // Nothing depends on what is left.
	conn.Close()
}
