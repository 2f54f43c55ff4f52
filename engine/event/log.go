package event

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// The engine's parts know the log only through this package, and by these names.
type (
	// Offset says where an event is in the log. Offsets only grow, and have gaps.
	Offset = log.Offset
	// Span is the offsets from one up to another.
	Span = log.Span
	// Damage is a span of the log that should hold events and does not.
	Damage = log.Damage
	// Batch is encoded events that become durable with one sync.
	Batch = log.Batch
	// Piece is part of a segment, in the form in which it travels to a Mirror.
	Piece = log.Piece
	// Mirror appends to a log whose bytes are settled elsewhere.
	Mirror = log.Mirror
)

var (
	// ErrStopScan is for a visitor to return. It ends the scan, which then returns nil.
	ErrStopScan = errors.New("the scan has found what it sought")
	// ErrDamaged says that a record has proved to be damaged, and is now among KnownDamage.
	ErrDamaged = errors.New("the record is damaged")
)

// Log is the log read as events, with the damage found in it. Only a journal appends to it.
// Its own methods are safe for concurrent use.
type Log struct {
	*log.Log
	logger   *slog.Logger
	onDamage DamageHandler

	horizon atomic.Uint64 // Damage before it costs nothing.
	damage  damageSet
}

// DamageHandler is told of damage before any reader can pass over it. It says what follows from it
// for the operator.
type DamageHandler func(*Damage) (consequence string)

// NewLog is for a log that is served.
func NewLog(l *log.Log, logger *slog.Logger, onDamage DamageHandler) *Log {
	return &Log{Log: l, logger: logger, onDamage: onDamage}
}

// NewQuietLog is for a log that is only scanned. It tells nobody of damage.
func NewQuietLog(l *log.Log) *Log {
	return NewLog(l, slog.New(slog.DiscardHandler), func(*Damage) string { return "" })
}

// Scan decodes the events of a span. Each is valid during its visit, and ends at end. What cannot be
// read goes to damaged, unless that is nil, and the scan goes on.
func (l *Log) Scan(span Span, visit func(ev *Event, end Offset) error, damaged func(*Damage)) error {
	if damaged == nil {
		damaged = func(*Damage) {}
	}
	var ev Event
	decode := func(at, end Offset, record []byte) error {
		if err := ev.decodeAt(at, record); err != nil {
			return err
		}
		return visit(&ev, end)
	}
	err := l.Log.Scan(span.From, span.To, decode, damaged)
	if errors.Is(err, ErrStopScan) {
		return nil
	}
	return err
}

// Contains reports whether a span has an event that can be read, and that matches.
func (l *Log) Contains(span Span, matches func(*Event) bool) (found bool, err error) {
	err = l.Scan(span, func(ev *Event, _ Offset) error {
		found = matches(ev)
		if found {
			return ErrStopScan
		}
		return nil
	}, nil)
	return found, err
}

// ScanPiece decodes each event of a piece that another node has decided into ev, and visits it. Their
// records share the piece's memory.
func ScanPiece(piece Piece, ev *Event, visit func(*Event) error) error {
	return piece.Records(func(at Offset, record []byte) error {
		if err := ev.decodeAt(at, record); err != nil {
			return fmt.Errorf("%w, perhaps from a newer version of Beacon", err)
		}
		return visit(ev)
	})
}

// FirstKind is that of a piece's first event, or zero if it has none that can be read.
func FirstKind(piece Piece) Kind {
	var kind Kind
	_ = piece.Records(func(_ Offset, record []byte) error { // ScanPiece reports what is wrong with it.
		if len(record) > 0 {
			kind = Kind(record[0])
		}
		return ErrStopScan
	})
	return kind
}

// ReadPublication reads the event that the index lists for a mailbox. It uses buf's spare room, and
// returns buf extended by what it used.
func (l *Log) ReadPublication(m qmail.Mailbox, at Offset, size uint32, ev *Event, buf []byte) ([]byte, error) {
	record, extended, err := l.Read(at, int(size), buf)
	if err != nil {
		record, extended, err = l.readAgain(at, size, buf, err)
	}
	if err != nil {
		return buf, err
	}
	isRecipient := func(d Delivery) bool { return d.Mailbox == m }
	if ev.decodeAt(at, record) != nil || !slices.ContainsFunc(ev.Deliveries, isRecipient) {
		return buf, fmt.Errorf("the index points mailbox %s at log offset %d, which is not its Tell: rebuild the index", m, at)
	}
	return extended, nil
}

// ReadPurged reads the publication that a purge event names. It returns false if that is damaged or
// trimmed. No reader needs it any more, so the damage is left for a verification to note. The event shares
// the returned memory, which is buf's unless that was too small.
func (l *Log) ReadPurged(at Offset, ev *Event, buf []byte) (used []byte, readable bool, err error) {
	record, used, err := l.ReadUnsized(at, buf[:0])
	_, isDamage := errors.AsType[*Damage](err)
	if isDamage || errors.Is(err, log.ErrTrimmed) {
		return buf, false, nil
	}
	if err != nil {
		return buf, false, err
	}
	if err := ev.decodeAt(at, record); err != nil {
		return buf, false, err
	}
	return used, true, nil
}

// readAgain repeats a read that met damage. Readers will pass over a damaged Tell for good, so one
// bad read is not proof enough.
func (l *Log) readAgain(at Offset, size uint32, buf []byte, first error) (record, extended []byte, err error) {
	if _, isDamage := errors.AsType[*Damage](first); !isDamage {
		return nil, nil, first
	}
	record, extended, err = l.Read(at, int(size), buf)
	if damage, isDamage := errors.AsType[*Damage](err); isDamage {
		l.NoteDamage(damage)
		return nil, nil, ErrDamaged
	}
	return record, extended, err
}

// LoadState applies the events of the last readable segment to the state in its header. It returns
// false if no segment has a readable header.
func (l *Log) LoadState() (Owner, State, bool, error) {
	for _, segment := range slices.Backward(l.Segments()) {
		header, readable := DecodeHeader(segment.State)
		if !readable {
			continue
		}
		state := header.State
		apply := func(ev *Event, _ Offset) error {
			state.Apply(ev)
			return nil
		}
		err := l.Scan(Span{From: segment.Base, To: l.End()}, apply, nil)
		return header.Owner, state, true, err
	}
	return Owner{}, State{}, false, nil
}

// LastEventTime is the wall time of the last event that can be read, or zero if there is none.
func (l *Log) LastEventTime() (last time.Time, err error) {
	for _, segment := range slices.Backward(l.Segments()) {
		err = l.Scan(Span{From: segment.Base, To: segment.End}, func(ev *Event, _ Offset) error {
			last = ev.Time
			return nil
		}, nil)
		if err != nil || !last.IsZero() {
			break
		}
	}
	return last, err
}

// stateAt is the state in the header of the segment that begins at an offset, if there is one.
func (l *Log) stateAt(base Offset) (State, bool) {
	for _, segment := range l.Segments() {
		if segment.Base == base {
			header, readable := DecodeHeader(segment.State)
			return header.State, readable
		}
	}
	return State{}, false
}

// SegmentBase is the base of the segment that holds an offset.
func (l *Log) SegmentBase(at Offset) Offset {
	var base Offset
	for _, segment := range l.Segments() {
		if segment.Base <= at {
			base = segment.Base
		}
	}
	return base
}

// StartOfTime returns an offset from which a scan finds the events that the wall clock puts at or after a
// moment. It judges by the segments' headers, and goes past none that shows the clock to have been set back.
// So it misses only what was logged while the clock was ahead, between two headers that do not show it.
func (l *Log) StartOfTime(moment time.Time) Offset {
	var start Offset
	var previous Header
	for _, segment := range l.Segments() {
		header, readable := DecodeHeader(segment.State)
		if !readable || !header.Time.Before(moment) || header.showsSetbackSince(previous) {
			break
		}
		start = segment.Base
		previous = header
	}
	return start
}

// OnlyHousekeepingIn reports whether the segment after a gap shows that the last change is still
// the one before the gap. Format 1 notes no changes, but it does note the latest publication.
func (l *Log) OnlyHousekeepingIn(gap Span, before ChangeID) bool {
	after, known := l.stateAt(gap.To)
	if !known {
		return false
	}
	publishedInGap := after.Newest != 0 && after.Newest >= gap.From
	return after.LastChange == before && !publishedInGap
}
