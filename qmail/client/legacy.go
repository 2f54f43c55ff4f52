package client

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

const (
	// Peeks come soon after mail, since more may share its second, and then slow down.
	firstPeekDelay = time.Second
	maxPeekDelay   = 5 * time.Second
	// A mailbox of up to smallMailbox Tells is listed whole every time. A larger one is listed whole
	// at each health check, and from recentWindow ago in between.
	smallMailbox = 64
	recentWindow = time.Hour
)

// legacyFollower follows a beacon that has only Ping and Peek. They filter by the sender's clock,
// so no timestamp is safe as a cursor: new mail may be dated before any that we have seen. Peek
// therefore lists the mailbox again and again and the store drops what it has, while a Ping
// beyond the newest timestamp brings ordinary mail at once.
type legacyFollower struct {
	*follower
	lister     *Client // Sends the Pings and Peeks.
	newest     qmail.Timestamp
	size       int  // Records in the latest whole listing.
	overflowed bool // Some Tells could not be listed.
}

// followLegacy returns nil after a single catch-up, or once the beacon has gained group 22.
func (f *follower) followLegacy(ctx context.Context) error {
	l := &legacyFollower{follower: f, lister: f.beacon}
	if !f.Fallback {
		l.lister = f.beacon.onLoopbackOnly()
		defer l.lister.Close()
	}
	if _, err := l.sweep(ctx, 0); err != nil {
		return err
	}
	f.skip = false
	if f.once && l.overflowed {
		return fmt.Errorf("%s holds Tells that Peek cannot list; ask its operator for an upgrade", f.beacon.Server())
	}
	f.caughtUp()
	if f.once {
		return nil
	}
	err := l.listen(ctx)
	if hasStatus(err, wire.StatusUnknownCommand) {
		return nil // Peek worked a moment ago, so an upgrade has turned it off.
	}
	return err
}

// listen keeps a Ping parked, and sweeps after each answer to it, each delay and each health check.
// It returns nil once the beacon has gained group 22.
func (l *legacyFollower) listen(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var pings sync.WaitGroup
	defer pings.Wait()
	defer cancel()

	var pinged chan wire.List // Not nil while a Ping is out.
	var pingSent time.Time
	checks := time.Tick(l.healthInterval())
	delay := firstPeekDelay
	for {
		if pinged == nil && l.newest < math.MaxUint32 {
			pinged = l.ping(ctx, &pings)
			pingSent = time.Now()
		}
		since := l.recent()
		mailByPing := false
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(delay):
		case <-checks:
			if _, err := l.health(ctx); !isUnknownCommand(err) {
				return err
			}
			since = 0
		case list := <-pinged:
			pinged = nil
			var err error
			mailByPing, err = l.keepPinged(ctx, list, pingSent)
			if err != nil {
				return err
			}
		}
		mailByPeek, err := l.sweep(ctx, since)
		if err != nil {
			return err
		}
		delay = min(2*delay, maxPeekDelay)
		if mailByPing || mailByPeek {
			delay = firstPeekDelay
		}
	}
}

// keepPinged is keep for the answer to a Ping. One that answers at once with nothing new may do so
// every time, so a pause follows it.
func (l *legacyFollower) keepPinged(ctx context.Context, list wire.List, sent time.Time) (fresh bool, err error) {
	fresh, err = l.keep(list)
	if err != nil {
		return false, err
	}
	if !fresh && time.Since(sent) < firstPeekDelay {
		return false, sleep(ctx, firstPeekDelay+rand.N(firstPeekDelay))
	}
	return fresh, nil
}

// ping parks a Ping beyond every known Tell. Its failure is an empty list: the Peek that follows
// finds out what is wrong.
func (l *legacyFollower) ping(ctx context.Context, pings *sync.WaitGroup) chan wire.List {
	answer := make(chan wire.List, 1)
	since := l.newest + 1
	pings.Go(func() {
		list, _ := l.lister.Ping(ctx, since)
		answer <- list
	})
	return answer
}

// recent is where a listing between health checks starts.
func (l *legacyFollower) recent() qmail.Timestamp {
	if l.size <= smallMailbox {
		return 0
	}
	windowStart := max(time.Now().Add(-recentWindow).Unix(), 0)
	return qmail.Timestamp(min(windowStart, int64(l.newest)))
}

// sweep lists the mailbox from a timestamp on, page by page, and reports whether it found new mail.
func (l *legacyFollower) sweep(ctx context.Context, since qmail.Timestamp) (fresh bool, err error) {
	expected := 0 // What the previous page left out, if this one starts past its last second.
	for {
		list, err := l.lister.Peek(ctx, since)
		if err != nil {
			return false, err
		}
		added, err := l.keep(list)
		if err != nil {
			return false, err
		}
		fresh = fresh || added
		total := len(list.Records) + list.LeftOut
		last := newestOf(list)
		if since == 0 {
			l.size = total
		}
		canPageOn := len(list.Records) > 0 && last >= since && since < math.MaxUint32
		stuck := list.LeftOut > 0 && !canPageOn
		if stuck || total < expected {
			l.overflowed = true
			l.report(Event{Kind: EventOverflow})
		}
		switch {
		case stuck || list.LeftOut == 0:
			return fresh, nil
		case last > since:
			since = last // The page may have ended inside that second.
			expected = 0
		default:
			since++
			expected = list.LeftOut
		}
	}
}

// keep commits a list, and reports whether any of it was new.
func (l *legacyFollower) keep(list wire.List) (fresh bool, err error) {
	tells := make([]Tell, len(list.Records))
	for i, record := range list.Records {
		tells[i] = Tell{Record: record, Beacon: l.beacon.Server().RAIDA}
	}
	l.newest = max(l.newest, newestOf(list))
	added, err := l.commit(tells, l.position)
	return len(added) > 0, err
}

func newestOf(list wire.List) (newest qmail.Timestamp) {
	for _, record := range list.Records {
		newest = max(newest, record.Timestamp())
	}
	return newest
}
