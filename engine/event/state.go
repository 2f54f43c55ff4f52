package event

import (
	"math/rand/v2"
	"time"
)

// DefaultRetention holds for a store that has never been given a retention.
const DefaultRetention = 30 * 24 * time.Hour

// State is what the log says apart from its Tells and blocks. Each segment's header has the state
// before its first event, so the state outlives trimming.
type State struct {
	View
	Running    time.Duration // How long the store has been served. It is the clock by which Tells age.
	Newest     Offset        // The latest publication, or zero.
	BlocksAt   Offset        // The latest whole list of blocks, or zero.
	LastChange ChangeID
}

// View is the part of the state that readers need. It changes rarely.
type View struct {
	Horizon   Offset // Publications before it have expired.
	Reset     ResetID
	Retention Retention
}

// ResetID is the random id of the latest reset of all cursors, or zero before the first.
type ResetID uint64

// NewResetID returns an id under which no earlier cursor is valid.
func NewResetID() ResetID { return ResetID(rand.Uint64()) }

// Retention is what the log says of the retention.
type Retention struct {
	Value time.Duration // Zero if the store has never been given one.
	// Tentative marks a value below DefaultRetention in the form that format 2 began with. A single
	// beacon kept to such a value only while each start repeated it, and otherwise to DefaultRetention.
	Tentative bool
}

func isBelowDefault(retention time.Duration) bool {
	return retention > 0 && retention < DefaultRetention
}

// ChangeID stands for the latest event that was more than housekeeping, and is zero before the
// first. It mixes in the time, since two histories often have an event at the same offset.
type ChangeID uint64

// after is the id once an event has happened.
func (id ChangeID) after(ev *Event) ChangeID {
	switch {
	case ev.Kind.restatesState():
		return ev.lastChange
	case ev.Kind == BlocksRestated:
		return id
	default:
		return ChangeID(ev.Offset) ^ ChangeID(ev.Time.UnixMilli())<<32
	}
}

// HoldsTells reports whether a publication lies at or after the horizon.
func (s *State) HoldsTells() bool { return s.Newest != 0 && s.Newest >= s.Horizon }

// Apply moves the state past an event.
func (s *State) Apply(ev *Event) {
	s.Running = max(s.Running, ev.Running)
	s.BlocksAt = max(s.BlocksAt, ev.blocksAt)
	s.LastChange = s.LastChange.after(ev)
	if ev.Kind == Publication {
		s.Newest = ev.Offset
	}
	if ev.Kind.restatesState() {
		s.Horizon = max(s.Horizon, ev.Horizon)
		s.Newest = max(s.Newest, ev.newest)
		s.Reset = ev.reset
		s.Retention = Retention{Value: ev.Retention, Tentative: ev.tentative}
	}
}

// Event restates the state. The kind is Clock, Expiry, Reset or RetentionChange.
func (s *State) Event(kind Kind, wall time.Time) Event {
	return Event{
		Kind:       kind,
		Time:       wall,
		Running:    s.Running,
		Horizon:    s.Horizon,
		Retention:  s.Retention.Value,
		tentative:  s.Retention.Tentative,
		reset:      s.Reset,
		newest:     s.Newest,
		blocksAt:   s.BlocksAt,
		lastChange: s.LastChange,
	}
}
