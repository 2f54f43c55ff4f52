package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/beacon/beacon/qmail/wire"
)

const (
	// steadySession is how long a session without mail must last for its failure to start the
	// back-off afresh.
	steadySession = time.Minute
	maxClockSkew  = time.Minute
)

// follower keeps up with one beacon, in sessions that each last until something fails.
//
// No Tell is lost, wherever the process stops, because every page takes these steps in order:
//
//  1. The store adds its Tells, as undelivered.
//  2. The store saves the position after them, with the acks that are owed.
//  3. OnTell gets the new ones, and the store marks them as delivered.
//  4. The beacon gets the acks, and the store saves that none are owed.
//
// After a crash before step 2 the beacon lists the page again, and the store drops what it has.
// After a later one, the next run finds the undelivered Tells and the owed acks in the store.
//
// Steps 1 to 3 are commit, and run under run.mu, since all followers share the store and the
// callbacks. A follower's fields belong to its own goroutine, except for reported, which its
// health checks use too.
type follower struct {
	*run
	index  int
	beacon *Client

	position     Position
	saved        bool // The store has a position for this beacon.
	skip         bool // The backlog is still to be skipped.
	current      bool // This session has caught up.
	spokeGroup22 bool // The beacon has answered group 22, in this run or an earlier one.

	hold     linkLimit[time.Duration]
	pageSize linkLimit[int]

	reported map[EventKind]bool // Conditions that still last. Guarded by run.mu.
}

// follow runs sessions, with growing pauses between them, until the listener stops.
func (f *follower) follow(ctx context.Context) {
	pauses := newBackoff(firstBackoff)
	for {
		started := time.Now()
		from := f.position.Cursor
		err := f.session(ctx)
		if ctx.Err() != nil {
			return
		}
		allRefuse := f.setFailure(f.index, err)
		if allRefuse || f.once {
			return
		}
		f.skip = false // From here on, what the beacon holds may be new mail.
		f.report(Event{Kind: kindOfFailure(err), Err: err})

		gotMail := f.position.Cursor != from && !f.position.Recovering
		cutShort := gotMail && errors.Is(err, ErrUnreachable)
		wasSteady := f.current && time.Since(started) >= steadySession
		if cutShort || wasSteady {
			pauses.Reset()
		}
		if err := sleep(ctx, pauses.NextBackOff()); err != nil {
			return
		}
	}
}

func kindOfFailure(err error) EventKind {
	switch {
	case errors.Is(err, ErrUnreachable):
		return EventUnreachable
	case errors.Is(err, ErrFallbackNotAllowed):
		return EventNoFallback
	}
	return EventFailed
}

// session returns nil only when a single catch-up was asked for and is done. A beacon may gain or
// lose group 22 at any time, as when its operator migrates or rolls back.
func (f *follower) session(ctx context.Context) error {
	f.current = false
	for {
		err := f.followCursor(ctx)
		refusal, refused := errors.AsType[*StatusError](err)
		if !refused || !isUnknownCommand(refusal) {
			return err
		}
		if err := f.checkFallback(ctx, refusal); err != nil {
			return err
		}
		f.report(Event{Kind: EventFallback})
		if err := f.followLegacy(ctx); err != nil || f.once {
			return err
		}
		f.clear(EventFallback)
	}
}

// followCursor follows the beacon with group 22.
func (f *follower) followCursor(ctx context.Context) error {
	info, err := f.health(ctx)
	if err != nil {
		return err
	}
	f.spokeGroup22 = true
	if f.skip {
		if _, err := f.commit(nil, Position{Cursor: info.NewestCursor}); err != nil {
			return err
		}
		f.skip = false
	}
	if f.once {
		return f.poll(ctx, info)
	}
	return f.pollWhileHealthy(ctx, info)
}

// pollWhileHealthy gives up a parked poll when a health check fails, because a dead connection
// would otherwise pass for "no mail" until its hold had ended.
func (f *follower) pollWhileHealthy(ctx context.Context, info wire.Info) error {
	ctx, stop := context.WithCancelCause(ctx)
	var checks sync.WaitGroup
	checks.Go(func() {
		stop(f.checkUntilUnhealthy(ctx))
	})
	stop(f.poll(ctx, info))
	checks.Wait()
	return context.Cause(ctx) // The error of whichever ended first.
}

// checkUntilUnhealthy returns the error of the first health check that fails, or ctx's. A check
// that was rate-limited, or only lost to a page on a thin link, says nothing.
func (f *follower) checkUntilUnhealthy(ctx context.Context) error {
	ticks := time.Tick(f.healthInterval())
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticks:
		}
		before := f.beacon.received.Load()
		_, err := f.health(ctx)
		crowdedOut := errors.Is(err, ErrUnreachable) && f.beacon.received.Load() > before+wire.HeaderSize
		if err != nil && !crowdedOut && !hasStatus(err, wire.StatusLimited) {
			return err
		}
	}
}

func (f *follower) healthInterval() time.Duration {
	return cmp.Or(f.HealthInterval, defaultHealthInterval)
}

// health sends beacon_status and compares the clocks.
func (f *follower) health(ctx context.Context) (wire.Info, error) {
	sent := time.Now()
	info, err := f.beacon.Status(ctx, f.device)
	if err != nil {
		return info, err
	}
	if !info.Commands.Has(wire.CommandWait) {
		return info, &StatusError{Server: f.beacon.Server(), Command: wire.CommandWait, Status: wire.StatusUnknownCommand}
	}
	halfway := sent.Add(time.Since(sent) / 2)
	skew := info.ServerTime.Sub(halfway)
	if skew.Abs() > maxClockSkew {
		f.report(Event{Kind: EventClockSkew, Skew: skew})
	} else {
		f.clear(EventClockSkew)
	}
	f.report(Event{Kind: EventHealth, Info: info})
	return info, nil
}

// caughtUp notes that the beacon works and holds nothing new.
func (f *follower) caughtUp() {
	if !f.current {
		f.current = true
		f.setFailure(f.index, nil)
		f.clear(EventUnreachable, EventFailed, EventNoFallback)
		f.report(Event{Kind: EventCaughtUp})
	}
}

// report passes an event on, unless it is of a condition that was reported and not since cleared.
func (f *follower) report(event Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.OnEvent == nil || f.reported[event.Kind] {
		return
	}
	isCondition := event.Kind != EventHealth && event.Kind != EventCaughtUp
	if isCondition {
		f.reported[event.Kind] = true
	}
	event.Server = f.beacon.Server()
	event.Device = f.device
	f.OnEvent(event)
}

func (f *follower) clear(kinds ...EventKind) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, kind := range kinds {
		delete(f.reported, kind)
	}
}

// commit stores Tells, then the position after them, and only then delivers them: a cursor saved
// first would pass mail that a crash takes back. It returns those that were new.
func (f *follower) commit(tells []Tell, next Position) ([]Tell, error) {
	var added []Tell
	err := f.withStore(func() error {
		if len(tells) > 0 {
			var err error
			added, err = f.Store.Add(tells)
			if err != nil {
				return fmt.Errorf("store %d Tells: %w", len(tells), err)
			}
		}
		if err := f.save(next); err != nil {
			return err
		}
		switch {
		case len(added) == 0:
			return nil
		case f.skip:
			return f.markDelivered(len(added))
		}
		return f.deliver()
	})
	return added, err
}

// save writes a position if it is new. The caller holds run.mu.
func (f *follower) save(next Position) error {
	if f.saved && next.equal(f.position) {
		return nil
	}
	if err := f.Store.SetPosition(f.beacon.Server().RAIDA, next); err != nil {
		return fmt.Errorf("save the cursor of %s: %w", f.beacon.Server(), err)
	}
	f.position = next
	f.saved = true
	return nil
}
