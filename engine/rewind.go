package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// Moment is a point in a log's past: just after the events up to Time or, if that is zero, just
// before the event at Offset.
type Moment struct {
	Time   time.Time
	Offset Offset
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

func (m Moment) precedes(ev *Event) bool {
	if m.Time.IsZero() {
		return ev.Offset >= m.Offset
	}
	return ev.Time.After(m.Time)
}

// ErrMoment is wrapped by the refusal of a Moment that a log cannot go back to.
var ErrMoment = errors.New("cannot go back")

// Rewind describes a log as it was at a Moment, and what going back to that undoes.
type Rewind struct {
	Horizon   Offset
	End       Offset
	LastEvent time.Time
	Retention time.Duration // The one in force then, or zero for the default.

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
	Kind      EventKind
	Offset    Offset
	Time      time.Time
	Mailbox   qmail.Mailbox // Of a purge, with the Tells that it removed.
	Tells     int
	Blocks    []Block
	Retention time.Duration
}

// PlanRewind is for package backup. It reads the log of the store in dir, which may have gaps, and
// refuses a moment unless it has all that was unexpired then. whole says until when the copy of the
// log that ends at an offset is known to lack nothing.
func PlanRewind(ctx context.Context, files vfs.FS, dir string, until Moment, whole func(end Offset) time.Time) (*Rewind, error) {
	l, err := log.Open(files.PathJoin(dir, logDir), log.Options{FS: files, ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer l.Close()
	r := rewinder{events: &eventLog{Log: l}, until: until, purges: map[qmail.Mailbox]int{}}
	if err := r.read(ctx); err != nil {
		return nil, err
	}
	if err := r.check(whole); err != nil {
		return nil, fmt.Errorf("%w to %s: %w", ErrMoment, until, err)
	}
	expired, err := r.expiredATell()
	if err != nil {
		return nil, err
	}
	wasReset := r.state.reset != r.resetThen // The cursors that it expired may have skipped Tells.
	if expired || wasReset || r.plan.Partial {
		r.plan.TellsComeBack = true
	}
	return &r.plan, nil
}

type rewinder struct {
	events *eventLog
	until  Moment
	plan   Rewind

	resetThen resetID // At the plan's end.

	state  state
	readTo Offset // The end of the latest event.
	absent []span // The gaps in the log.
	// brokenAt is where the log breaks off after the plan's end, if it does before any later event.
	brokenAt Offset
	later    Offset // The first event after the moment.
	again    Offset // The first after that one which is not, since the clock went back.

	earliest time.Time             // Of the first event since the latest gap that a rewind can end with.
	purges   map[qmail.Mailbox]int // Into Undone.
}

func (r *rewinder) read(ctx context.Context) error {
	from := Offset(0)
	for _, s := range r.events.Segments() {
		if err := r.readPart(ctx, span{from, s.Base}); err != nil {
			return err
		}
		if header, _, ok := decodeHeaderEvent(s.State); ok {
			if header.Retention != r.state.retention.value { // The event that changed it was not copied.
				r.undo(&Event{Kind: RetentionEvent, Offset: r.readTo, Time: header.Time, Retention: header.Retention})
			}
			r.state = state{}
			r.state.apply(&header)
		}
		if err := r.readPart(ctx, span{s.Base, s.End}); err != nil {
			return err
		}
		from = s.End
	}
	if r.later == 0 && r.brokenAt == 0 {
		r.brokenAt = from
	}
	return nil
}

func (r *rewinder) readPart(ctx context.Context, part span) error {
	return r.events.scan(part, func(ev *Event, end Offset) error {
		r.state.apply(ev)
		r.readTo = end
		if r.earliest.IsZero() && r.lacksFrom(r.state.horizon, end) == nil {
			r.earliest = ev.Time
		}
		switch after := r.until.precedes(ev); {
		case !after && r.later == 0:
			r.plan = Rewind{Horizon: r.state.horizon, End: end, LastEvent: ev.Time}
			if !r.state.retention.tentative {
				r.plan.Retention = r.state.retention.value
			}
			r.resetThen = r.state.reset
			r.brokenAt = 0
		case !after && r.again == 0:
			r.again = ev.Offset
		case r.later == 0:
			r.later = ev.Offset
		}
		if r.later != 0 {
			r.undo(ev)
		}
		return ctx.Err()
	}, r.noteDamage)
}

func (r *rewinder) noteDamage(d *Damage) {
	absent := r.events.Absent(d)
	if absent {
		r.absent, r.earliest = append(r.absent, span{d.From, d.To}), time.Time{}
	}
	if !d.CostsRecords() || r.events.onlyHousekeepingIn(span{d.From, d.To}, r.state.lastChange) {
		return
	}
	if r.plan.Partial = true; absent && r.later == 0 && r.brokenAt == 0 {
		r.brokenAt = d.From
	}
}

func (r *rewinder) undo(ev *Event) {
	undone := Undone{Kind: ev.Kind, Offset: ev.Offset, Time: ev.Time, Mailbox: ev.Mailbox, Blocks: ev.Blocks, Retention: ev.Retention}
	switch ev.Kind {
	case PublicationEvent:
		r.plan.Deliveries += int64(len(ev.Deliveries))
		// An edit or a retry moves a Tell to the end, which a reader who passed its old place may not have reached.
		if slices.ContainsFunc(ev.Deliveries, func(d Delivery) bool { return d.Replaces }) {
			r.plan.TellsComeBack = true
		}
	case BlockEvent, UnblockEvent, RetentionEvent:
		r.plan.Undone = append(r.plan.Undone, undone)
	case PurgeEvent:
		r.plan.TellsComeBack = true
		if _, begun := r.purges[ev.Mailbox]; !begun || !ev.continues {
			r.purges[ev.Mailbox], r.plan.Undone = len(r.plan.Undone), append(r.plan.Undone, undone)
		}
		r.plan.Undone[r.purges[ev.Mailbox]].Tells += len(ev.Purged)
	default:
	}
}

// expiredATell reports whether the horizon has since passed a publication that the plan keeps.
func (r *rewinder) expiredATell() (bool, error) {
	passed := span{r.plan.Horizon, min(r.state.horizon, r.plan.End)}
	err := r.events.scan(passed, func(ev *Event, _ Offset) error {
		if ev.Kind == PublicationEvent {
			return errStopScan
		}
		return nil
	}, func(*Damage) {})
	if errors.Is(err, errStopScan) {
		return true, nil
	}
	return false, err
}

// lacksFrom returns the last gap between two offsets, or nil.
func (r *rewinder) lacksFrom(horizon, end Offset) *span {
	for i := len(r.absent) - 1; i >= 0 && r.absent[i].to > horizon; i-- {
		if r.absent[i].from < end {
			return &r.absent[i]
		}
	}
	return nil
}

func (r *rewinder) check(whole func(Offset) time.Time) error {
	advice := "it has no moment that can be restored"
	if !r.earliest.IsZero() {
		advice = "it is whole from " + r.until.timeText(r.earliest) + " on"
	}
	switch gap := r.lacksFrom(r.plan.Horizon, r.plan.End); {
	case r.again != 0:
		return fmt.Errorf("the clock went back, so the log passes that time at offset %d and again after offset %d: give an offset", r.later, r.again)
	case r.plan.End == 0:
		return fmt.Errorf("the backup lacks the segments of that time; %s", advice)
	case gap != nil:
		return fmt.Errorf("the backup lacks segments that had not expired then (log offsets %d to %d); %s",
			max(gap.from, r.plan.Horizon), gap.to, advice)
	case r.brokenAt == 0:
		return nil
	}
	known := whole(r.brokenAt)
	switch {
	case r.until.Time.IsZero() && r.until.Offset <= r.brokenAt, !r.until.Time.IsZero() && !r.until.Time.After(known):
		return nil
	case r.later == 0:
		return fmt.Errorf("the backup ends at offset %d, as of %s: update it first, or restore all of it", r.brokenAt, r.until.timeText(known))
	}
	return fmt.Errorf("the backup lacks the events from offset %d, which expired before it was updated; the nearest is %s",
		r.brokenAt, r.until.timeText(known))
}
