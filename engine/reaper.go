package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/beacon/beacon/log"
)

// retentionGrace covers the time from stamping a publication to answering its sender.
const retentionGrace = 250 * time.Millisecond

var errStopScan = errors.New("the scan has found what it sought")

// reap expires what has outlived the retention, and carries the running time forward.
func (e *Engine) reap() error {
	e.counters.reaperRuns.Add(1)
	horizon, scanErr := e.findHorizon() // After an error it still holds, as far as it goes.
	err := e.expire(horizon)
	if isNoSpace(err) && horizon > e.view.Load().horizon && e.space.releaseBallast() {
		err = e.expire(horizon)
	}
	return errors.Join(scanErr, err)
}

// findHorizon returns the offset before which every Tell has provably outlived the retention.
// Running time never goes back in the log, so one old event proves all before it, readable or not.
func (e *Engine) findHorizon() (Offset, error) {
	cutoff := e.running() - e.opts.Retention - retentionGrace
	if e.opts.ReadOnly {
		cutoff = -1 // Only the oldest Tell's age is wanted.
	}
	horizon := e.view.Load().horizon
	for _, s := range e.segments.Segments() {
		if began, _, ok := decodeHeader(s.State); ok && began.running <= cutoff {
			horizon = max(horizon, s.Base)
		} else if ok {
			break
		}
	}
	unproven := false // Whether damage of unknown age lies between the horizon and here.
	err := e.scanEvents(horizon, e.log.End(), func(ev *Event, end Offset, _ int) error {
		if ev.Running > cutoff && (ev.Kind == PublicationEvent || unproven) {
			e.counters.oldest.Store(int64(ev.Running))
			return errStopScan
		}
		horizon, unproven = end, false
		return nil
	}, func(d *log.Damage) {
		unproven = true
		e.noteDamage(d)
	})
	if err != nil && !errors.Is(err, errStopScan) {
		return horizon, fmt.Errorf("keeping the Tells from log offset %d on: %w", horizon, err)
	}
	return horizon, nil
}

// expire logs the horizon and the running time. A store that holds no Tell has no use for either,
// so once its last segment is the only one, and holds no record, it writes nothing, except after a
// failed append: to learn whether the disk works again, and to replace any file that was left.
func (e *Engine) expire(horizon Offset) error {
	e.writer.Lock()
	defer e.writer.Unlock()
	after := e.state
	after.horizon = max(after.horizon, horizon)
	if !after.holdsTells() {
		segments := e.segments.Segments()
		settled := !e.state.holdsTells() && (len(segments) == 0 || segments[len(segments)-1].Base <= e.state.horizon)
		if settled && e.space.failure.Load() == nil {
			return nil
		}
		e.segments.Seal()
		after.horizon = e.log.End()
	}
	kind := ClockEvent
	if after.horizon > e.state.horizon {
		kind = ExpiryEvent
	}
	return e.logStateLocked(kind, func(s *state) { s.horizon = after.horizon })
}
