package engine

import (
	"encoding/binary"
	"time"

	"github.com/beacon/beacon/qmail"
)

// resetID is the random id of the latest cursor reset, or zero before the first.
type resetID uint64

// view is the part of the state that readers need. It is replaced, never changed.
type view struct {
	horizon   Offset // Publications before it have expired.
	reset     resetID
	retention loggedRetention
}

// state is what the log says apart from its Tells. Each segment begins with it, so it outlives trimming.
type state struct {
	view
	running    time.Duration
	newest     Offset // The latest publication, or zero.
	blocksAt   Offset // The latest whole list of blocks, or zero.
	lastChange changeID
}

func (s *state) holdsTells() bool { return s.newest != 0 && s.newest >= s.horizon }

func (s *state) apply(ev *Event) {
	s.running, s.blocksAt, s.lastChange = max(s.running, ev.Running), max(s.blocksAt, ev.blocksAt), s.lastChange.after(ev)
	switch ev.Kind {
	case PublicationEvent:
		s.newest = ev.Offset
	case ClockEvent, ExpiryEvent, ResetEvent, RetentionEvent:
		s.horizon, s.reset, s.newest = max(s.horizon, ev.Horizon), ev.reset, max(s.newest, ev.newest)
		s.retention = loggedRetention{ev.Retention, ev.tentative}
	}
}

func (s *state) event(kind EventKind, wall time.Time) Event {
	return Event{
		Kind: kind, Time: wall, Running: s.running, Horizon: s.horizon,
		Retention: s.retention.value, tentative: s.retention.tentative,
		reset: s.reset, newest: s.newest, blocksAt: s.blocksAt, lastChange: s.lastChange,
	}
}

// owner is the store that wrote a segment.
type owner struct {
	raida qmail.RAIDA
	id    storeID // Zero in format 1.
}

// headerHasID is set in the RAIDA id's byte of a header from format 2 on.
const headerHasID = 0x80

// appendHeader encodes a state for a segment's header: the owner, then a clock event.
func (o owner) appendHeader(b []byte, s state, wall time.Time) []byte {
	ev := s.event(ClockEvent, wall)
	return ev.append(binary.BigEndian.AppendUint64(append(b, byte(o.raida)|headerHasID), uint64(o.id)))
}

func decodeHeader(header []byte) (s state, by owner, ok bool) {
	ev, by, ok := decodeHeaderEvent(header)
	if ok {
		s.apply(&ev)
	}
	return s, by, ok
}

func decodeHeaderEvent(header []byte) (ev Event, by owner, ok bool) {
	d := decoder{rest: header}
	first := d.byte()
	if by.raida = qmail.RAIDA(first &^ headerHasID); first&headerHasID != 0 {
		by.id = storeID(binary.BigEndian.Uint64(d.take(8)))
	}
	if ev.UnmarshalBinary(d.rest) != nil {
		return Event{}, owner{}, false
	}
	return ev, by, true
}
