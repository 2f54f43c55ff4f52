package engine

import (
	"errors"
	"fmt"
	"time"

	replicated "github.com/beacon/beacon/engine/cluster/journal"
)

// retentionGrace covers the time from stamping a publication to answering its sender.
const retentionGrace = 250 * time.Millisecond

var errStopScan = errors.New("the scan has found what it sought")

// reap expires what has outlived the retention, and carries the running time forward.
func (u *upkeep) reap() error {
	u.reaping.Lock()
	defer u.reaping.Unlock()
	u.runs.Add(1)
	// The reaper goes on after an error here, since the longer retention holds meanwhile.
	retentionErr := u.retention.applyOption()
	if retentionErr == nil {
		retentionErr = u.retention.confirm()
	}
	decides := u.member.decides() // Before the clock is read: a member's claim sets it back.
	logged := u.projection.view.Load().retention
	horizon, scanErr := u.findHorizon(u.retention.current(), u.projection.noteOldest)
	var expiryErr error
	if decides { // After an error of the scan the horizon still holds, as far as it goes.
		expiryErr = u.expire(horizon, logged)
	}
	return u.countFailure(errors.Join(scanErr, unlessLeftToCluster(retentionErr), unlessLeftToCluster(expiryErr)))
}

// unlessLeftToCluster drops the error of a member that has lost its role or its cluster. That is
// reported elsewhere, and a later pass or the next active node does the work.
func unlessLeftToCluster(err error) error {
	if errors.Is(err, replicated.ErrStandby) || errors.Is(err, ErrCluster) {
		return nil
	}
	return err
}

func (u *upkeep) expire(horizon Offset, foundUnder loggedRetention) error {
	err := u.decider.expire(horizon, foundUnder, u.settled)
	if isNoSpace(err) && horizon > u.projection.horizon() && u.space.releaseBallast() {
		err = u.decider.expire(horizon, foundUnder, u.settled)
	}
	return err
}

// findHorizon returns the offset before which every Tell has provably outlived a retention, and
// passes the running time of the oldest Tell that has not to noteOldest.
// Running time never goes back in the log, so one old event proves all before it, readable or not.
func (u *upkeep) findHorizon(retention time.Duration, noteOldest func(published time.Duration)) (Offset, error) {
	cutoff := max(u.clock.now()-retention, 0) - retentionGrace
	horizon := u.projection.horizon()
	for _, s := range u.events.Segments() {
		if began, _, ok := decodeHeader(s.State); ok && began.running <= cutoff {
			horizon = max(horizon, s.Base)
		} else if ok {
			break
		}
	}
	unproven := false // Whether damage of unknown age lies between the horizon and here.
	err := u.events.scan(span{horizon, u.events.End()}, func(ev *Event, end Offset) error {
		if ev.Running > cutoff && (ev.Kind == PublicationEvent || unproven) {
			noteOldest(ev.Running)
			return errStopScan
		}
		horizon, unproven = end, false
		return nil
	}, func(d *Damage) {
		unproven = true
		u.events.noteDamage(d)
	})
	if err != nil && !errors.Is(err, errStopScan) {
		return horizon, fmt.Errorf("keeping the Tells from log offset %d on: %w", horizon, err)
	}
	return horizon, nil
}

// settled reports whether a store that holds no Tell has nothing to log. That is so once its last
// segment is the only one, except after a failed append: the next shows whether the disk works
// again, and replaces any file that was left.
func (u *upkeep) settled(horizon Offset) bool {
	segments := u.events.Segments()
	return (len(segments) == 0 || segments[len(segments)-1].Base <= horizon) && !u.space.lastAppendFailed() && !u.member.segmentIsOld()
}
