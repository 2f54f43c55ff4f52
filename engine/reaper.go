package engine

import (
	"errors"
	"fmt"
	"time"
)

// retentionGrace covers the time from stamping a publication to answering its sender.
const retentionGrace = 250 * time.Millisecond

var errStopScan = errors.New("the scan has found what it sought")

// reap expires what has outlived the retention, and carries the running time forward.
func (u *upkeep) reap() error {
	u.reaping.Lock()
	defer u.reaping.Unlock()
	u.runs.Add(1)
	if u.member != nil {
		return u.countFailure(u.reapAsMember())
	}
	horizon, scanErr := u.findHorizon() // After an error it still holds, as far as it goes.
	if u.opts.changesRetention(u.projection.view.Load()) {
		_ = u.decider.logTime() // The start could not log it. A disk that still fails shows below.
	}
	return u.countFailure(errors.Join(scanErr, u.expire(horizon)))
}

func (u *upkeep) expire(horizon Offset) error {
	err := u.decider.expire(horizon, u.settled)
	if isNoSpace(err) && horizon > u.projection.horizon() && u.space.releaseBallast() {
		err = u.decider.expire(horizon, u.settled)
	}
	return err
}

// findHorizon returns the offset before which every Tell has provably outlived the retention.
// Running time never goes back in the log, so one old event proves all before it, readable or not.
func (u *upkeep) findHorizon() (Offset, error) {
	cutoff := u.clock.now() - u.retention() - retentionGrace
	if u.opts.ReadOnly {
		cutoff = -1 // Only the oldest Tell's age is wanted.
	}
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
			u.projection.noteOldest(ev.Running)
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
