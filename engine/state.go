package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// resetID is the random id of the latest cursor reset, or zero before the first.
type resetID uint64

// view is the part of the state that readers need. It is replaced, never changed.
type view struct {
	horizon Offset // Publications before it have expired.
	reset   resetID
}

// state is what the log says apart from its Tells. Each segment begins with it, so it outlives trimming.
type state struct {
	view
	running time.Duration
	newest  Offset // The latest publication, or zero.
}

func (s *state) holdsTells() bool { return s.newest != 0 && s.newest >= s.horizon }

func (s *state) apply(ev *Event) {
	s.running = max(s.running, ev.Running)
	switch ev.Kind {
	case PublicationEvent:
		s.newest = ev.Offset
	case ClockEvent, ExpiryEvent, ResetEvent:
		s.horizon, s.reset, s.newest = max(s.horizon, ev.Horizon), ev.reset, max(s.newest, ev.newest)
	}
}

func (s *state) event(kind EventKind, wall time.Time) Event {
	return Event{Kind: kind, Time: wall, Running: s.running, Horizon: s.horizon, reset: s.reset, newest: s.newest}
}

// appendHeader encodes the state for a segment's header: the RAIDA id, then a clock event.
func (s *state) appendHeader(b []byte, raida qmail.RAIDA, wall time.Time) []byte {
	ev := s.event(ClockEvent, wall)
	return ev.append(append(b, byte(raida)))
}

func decodeHeader(header []byte) (s state, raida qmail.RAIDA, ok bool) {
	var ev Event
	if len(header) == 0 || ev.UnmarshalBinary(header[1:]) != nil {
		return s, 0, false
	}
	s.apply(&ev)
	return s, qmail.RAIDA(header[0]), true
}

// loadState reads the state from the last readable segment, and reports what the log has lost.
func (e *Engine) loadState() error {
	e.view.Store(&view{})
	segments := e.segments.Segments()
	for _, segment := range slices.Backward(segments) {
		s, raida, ok := decodeHeader(segment.State)
		if !ok {
			continue
		}
		if raida != e.store.raida {
			return wrongRAIDA(e.store.path(logDir), raida, e.store.raida)
		}
		apply := func(ev *Event, _ Offset, _ int) error { s.apply(ev); return nil }
		if err := e.scanEvents(segment.Base, e.log.End(), apply, func(*log.Damage) {}); err != nil {
			return err
		}
		e.state = s
		break
	}
	e.view.Store(&view{e.state.horizon, e.state.reset})
	e.runningBase, e.clockBase = e.state.running, e.opts.Clock.Monotonic()
	e.counters.holdsTells.Store(e.state.holdsTells())
	e.counters.oldest.Store(int64(e.state.running))
	if torn := e.segments.Torn(); torn != nil {
		e.opts.Logger.Warn("cut an unfinished batch from the end of the log", "file", torn.File, "byte", torn.Position, "bytes", uint64(torn.To-torn.From))
	}
	if err := e.reportLostSegments(segments); err != nil || e.store.identified {
		return err
	}
	return e.store.writeIdentity()
}

// reportLostSegments finds the damage that shows without reading a record.
func (e *Engine) reportLostSegments(segments []log.Segment) error {
	known := e.state.horizon
	for _, s := range segments {
		lostUntil := s.Base
		if s.State == nil {
			lostUntil = s.End
		}
		if err := e.scanEvents(known, lostUntil, func(*Event, Offset, int) error { return nil }, e.noteDamage); err != nil {
			return err
		}
		known = max(known, s.End)
	}
	return nil
}

// scanEvents decodes a stretch of the log. The event is valid during the call.
func (e *Engine) scanEvents(from, to Offset, visit func(ev *Event, end Offset, size int) error, damaged func(*log.Damage)) error {
	var ev Event
	return e.log.Scan(from, to, func(at, end Offset, encoded []byte) error {
		if err := ev.UnmarshalBinary(encoded); err != nil {
			return fmt.Errorf("log offset %d: %w", at, err)
		}
		ev.Offset = at
		return visit(&ev, end, len(encoded))
	}, damaged)
}
