package backup

import (
	"errors"
	"fmt"
	"time"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/qmail"
)

// Moment is a point in a log's past: just after the events up to Time or, if that is zero, just
// before the event at Offset.
type Moment struct {
	Time   time.Time
	Offset event.Offset
}

func (m Moment) String() string {
	if m.Time.IsZero() {
		return fmt.Sprintf("offset %d", m.Offset)
	}
	return m.timeText(m.Time)
}

// timeText shows a time in the moment's zone.
func (m Moment) timeText(t time.Time) string {
	return t.In(m.Time.Location()).Format("2006-01-02T15:04:05.999Z07:00")
}

func (m Moment) precedes(ev *event.Event) bool {
	if m.Time.IsZero() {
		return ev.Offset >= m.Offset
	}
	return ev.Time.After(m.Time)
}

// isWithin reports whether a log that ends at an offset, and lacks nothing up to a time, reaches the moment.
func (m Moment) isWithin(end event.Offset, wholeUntil time.Time) bool {
	if m.Time.IsZero() {
		return m.Offset <= end
	}
	return !m.Time.After(wholeUntil)
}

// ErrMoment is wrapped by the refusal of a Moment that a log cannot go back to.
var ErrMoment = errors.New("cannot go back")

// Rewind describes a log as it was at a Moment, and what going back to that undoes.
type Rewind struct {
	Horizon   event.Offset
	End       event.Offset
	LastEvent time.Time
	Retention time.Duration // The one in force then, or zero for the default.
	Cluster   string        // The one that the store leaves by going back, if it is a member.

	Undone     []Undone
	Deliveries int64 // Those that are undone.
	Partial    bool  // Some later events cannot be read, so more may be undone.
	// TellsComeBack says that later events may have hidden a Tell of that moment from a reader.
	TellsComeBack bool
}

// Undone is a purge, a change of the blocks or a change of the retention. A short retention may
// expire its own event before a backup copies it. It then has the Offset at which that gap begins
// and the Time at which it ends.
type Undone struct {
	Kind      event.Kind
	Offset    event.Offset
	Time      time.Time
	Mailbox   qmail.Mailbox // Of a purge, with the Tells that it removed.
	Tells     int
	Blocks    []event.Block
	Retention time.Duration
}
