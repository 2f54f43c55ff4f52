package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/beacon/beacon/qmail"
)

// The durations of a Listener that gives none.
const (
	defaultHold           = 5 * time.Minute
	defaultHealthInterval = time.Minute
)

// Listener follows one mailbox on all its beacons at once. For each page it stores the records,
// then saves the cursor, then calls OnTell, then acks if it has a Device, so it may be stopped
// at any point.
//
// OnTell and OnEvent are called one at a time, and every beacon waits while they run.
type Listener struct {
	// Beacons are clients of the same mailbox with different RAIDA ids. A cluster is one of them.
	Beacons []*Client
	Store   Store

	// OnTell, if set, gets each Tell once, and each edit of it, after it is stored. Only a crash
	// or a failing store makes it get a Tell again. Its error stops the listener, and that Tell
	// comes first in the next run.
	OnTell func(Tell) error
	// OnEvent, if set, gets warnings and news of the beacons' health.
	OnEvent func(Event)

	// Device is an id that the user chose and no other device of the mailbox has. The listener acks
	// under it, and beacons leave out what it has acked. If nil, the listener polls under the store's
	// random id, and neither acks nor hides anything, since another device may have chosen that id.
	Device *qmail.Device
	// SkipBacklog passes over what the beacons already hold. So that it cannot lose later mail, it
	// counts only with a store that has no position yet, and for beacons that answer at once.
	SkipBacklog bool
	// Fallback allows Ping and Peek beyond loopback, for a beacon that refuses group 22. They give
	// the AN to an eavesdropper, who can also forge that refusal. Without it the listener reports
	// EventNoFallback and keeps trying group 22.
	Fallback bool
	// NoFallback treats a beacon without group 22 as refusing, so that Ping and Peek are never sent,
	// even on loopback.
	NoFallback bool
	// Hold is how long a poll may stay parked, if the beacon allows as much. Zero means 5 minutes.
	Hold time.Duration
	// HealthInterval is the time from one beacon_status to the next. Zero means a minute.
	HealthInterval time.Duration
}

// Listen catches up and then waits for more, reconnecting for as long as it takes. It returns
// ctx's error, the store's or OnTell's, or the refusals of the beacons once all of them refuse
// for a reason that retrying will not mend, such as a wrong key.
func (l *Listener) Listen(ctx context.Context) error { return l.start(ctx, false) }

// CatchUp fetches what the beacons hold now. If one fails it still finishes with the
// others, and then returns that failure, so nil always means that no mail is waiting.
func (l *Listener) CatchUp(ctx context.Context) error { return l.start(ctx, true) }

// run is the state that the followers of one Listen or CatchUp share.
type run struct {
	*Listener
	once   bool
	device qmail.Device
	stop   context.CancelCauseFunc

	mu       sync.Mutex // Serializes the store and the callbacks, and guards what follows.
	fatal    error      // Once set, neither the store nor OnTell is called again.
	failures []error    // For each beacon, what ended its latest session, if it is still down.
}

func (l *Listener) start(ctx context.Context, once bool) error {
	if err := l.check(); err != nil {
		return err
	}
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r := &run{Listener: l, once: once, stop: stop, failures: make([]error, len(l.Beacons))}
	followers, err := r.load()
	if err != nil {
		return err
	}
	if err := r.withStore(r.deliver); err != nil {
		return err
	}
	var wg sync.WaitGroup
	for _, f := range followers {
		wg.Go(func() { f.follow(running) })
	}
	wg.Wait()

	failed := slices.DeleteFunc(r.failures, func(err error) bool { return err == nil })
	switch {
	case r.fatal != nil:
		return r.fatal
	case ctx.Err() != nil:
		return ctx.Err()
	case len(failed) > 0:
		return failures(failed)
	}
	return nil
}

func (l *Listener) check() error {
	switch {
	case len(l.Beacons) == 0:
		return errNoBeacon
	case l.Store == nil:
		return errors.New("a listener needs a store")
	case l.Fallback && l.NoFallback:
		return errors.New("a listener cannot have both Fallback and NoFallback")
	case l.Hold < 0 || l.HealthInterval < 0:
		return errors.New("a listener's hold and health interval cannot be negative")
	}
	for i, beacon := range l.Beacons {
		for _, earlier := range l.Beacons[:i] {
			if earlier.Server().RAIDA == beacon.Server().RAIDA {
				return fmt.Errorf("%s and %s have the same RAIDA id; make one client for all nodes of a cluster, with NewCluster or NewBeacons", earlier.Server(), beacon.Server())
			}
			if earlier.Mailbox() != beacon.Mailbox() {
				return fmt.Errorf("a listener follows one mailbox, not both %s and %s", earlier.Mailbox(), beacon.Mailbox())
			}
		}
	}
	return nil
}

// load reads the device id and makes a follower for each beacon.
func (r *run) load() ([]*follower, error) {
	device, err := r.deviceID()
	if err != nil {
		return nil, fmt.Errorf("read the device id: %w", err)
	}
	r.device = device

	positions := map[qmail.RAIDA]Position{}
	for id := range qmail.RAIDA(qmail.RAIDACount) {
		position, found, err := r.Store.Position(id)
		if err != nil {
			return nil, fmt.Errorf("read the cursor of beacon %d: %w", id, err)
		}
		if found {
			positions[id] = position
		}
	}

	var followers []*follower
	for i, beacon := range r.Beacons {
		position, saved := positions[beacon.Server().RAIDA]
		followers = append(followers, &follower{
			run:          r,
			index:        i,
			beacon:       beacon,
			position:     position,
			saved:        saved,
			skip:         r.SkipBacklog && len(positions) == 0,
			spokeGroup22: !position.Cursor.IsZero() || position.Recovering,
			reported:     map[EventKind]bool{},
		})
	}
	return followers, nil
}

// deviceID is the id that the user chose, or else the store's random one.
func (l *Listener) deviceID() (qmail.Device, error) {
	if l.Device != nil {
		return *l.Device, nil
	}
	return l.Store.Device()
}

// withStore runs steps alone. Their failure stops every follower.
func (r *run) withStore(steps func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fatal != nil {
		return r.fatal
	}
	r.fatal = steps()
	if r.fatal != nil {
		r.stop(r.fatal)
	}
	return r.fatal
}

// deliver hands the undelivered Tells to OnTell. The caller holds mu.
func (r *run) deliver() error {
	tells, err := r.Store.Undelivered()
	if err != nil {
		return fmt.Errorf("read the undelivered Tells: %w", err)
	}
	if r.OnTell != nil {
		for i, tell := range tells {
			if err := r.OnTell(tell); err != nil {
				return errors.Join(err, r.markDelivered(i))
			}
		}
	}
	return r.markDelivered(len(tells))
}

func (r *run) markDelivered(n int) error {
	if n == 0 {
		return nil
	}
	if err := r.Store.MarkDelivered(n); err != nil {
		return fmt.Errorf("mark %d Tells as delivered: %w", n, err)
	}
	return nil
}

// isFinal reports whether err is a refusal that trying again will not change.
func (r *run) isFinal(err error) bool {
	if isUnknownCommand(err) {
		return r.NoFallback
	}
	return !isTemporary(err)
}

// setFailure records whether a beacon is down, and reports whether all of them now refuse.
func (r *run) setFailure(index int, err error) (allRefuse bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures[index] = err
	if slices.ContainsFunc(r.failures, func(err error) bool { return !r.isFinal(err) }) {
		return false
	}
	r.stop(err)
	return true
}
