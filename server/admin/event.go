package admin

import (
	"encoding/hex"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// Event is one record of the log. Which of its fields are set depends on its kind.
type Event struct {
	Offset    engine.Offset   `json:"offset"`
	Kind      string          `json:"kind"`
	Time      EventTime       `json:"time"`
	RunningMS int64           `json:"running_ms"`
	Position  engine.Position `json:"position,omitzero"`

	*RecordFacts
	Deliveries []Delivery `json:"deliveries,omitempty"`
	FileTime   EventTime  `json:"file_time,omitzero"`
	Locker     string     `json:"locker,omitempty" jsonschema:"Only with secrets, on the socket."`
	Record     string     `json:"record,omitempty" jsonschema:"Only with secrets, on the socket."`

	Mailbox *qmail.Mailbox `json:"mailbox,omitempty"`
	Device  *qmail.Device  `json:"device,omitempty"`
	Acks    []Ack          `json:"acks,omitempty"`

	Purged []qmail.GUID   `json:"purged,omitempty"`
	Blocks []engine.Block `json:"blocks,omitempty"`

	Horizon          *engine.Offset `json:"horizon,omitempty"`
	RetentionSeconds int64          `json:"retention_seconds,omitempty"`
}

// Delivery is one recipient of a publication.
type Delivery struct {
	Mailbox  qmail.Mailbox `json:"mailbox"`
	Version  qmail.Version `json:"version"`
	Replaces bool          `json:"replaces,omitempty"`
	AckedBy  []int         `json:"acked_by,omitempty"`
}

// Ack is one entry of an ack.
type Ack struct {
	GUID    qmail.GUID    `json:"guid"`
	Version qmail.Version `json:"version"`
}

// EventTime is shown in UTC with milliseconds, so that the texts sort as the times do.
type EventTime time.Time

// IsZero reports whether there is no time.
func (t EventTime) IsZero() bool { return time.Time(t).IsZero() }

// MarshalText implements encoding.TextMarshaler.
func (t EventTime) MarshalText() ([]byte, error) {
	return time.Time(t).UTC().AppendFormat(nil, "2006-01-02T15:04:05.000Z"), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *EventTime) UnmarshalText(text []byte) error { return (*time.Time)(t).UnmarshalText(text) }

func newEvent(ev *engine.Event, secrets bool) *Event {
	e := &Event{Offset: ev.Offset, Kind: ev.Kind.String(), Time: EventTime(ev.Time), RunningMS: ev.Running.Milliseconds(), Position: ev.Position}
	switch ev.Kind {
	case engine.PublicationEvent:
		e.RecordFacts = factsOf(ev.Record)
		e.FileTime = EventTime(ev.FileTime)
		for _, d := range ev.Deliveries {
			e.Deliveries = append(e.Deliveries, Delivery{Mailbox: d.Mailbox, Version: d.Version, Replaces: d.Replaces, AckedBy: deviceNumbers(d.AckedBy)})
		}
		if secrets {
			locker := ev.Record.Locker()
			e.Locker = hex.EncodeToString(locker[:])
			e.Record = hex.EncodeToString(ev.Record)
		}
	case engine.AckEvent, engine.RetirementEvent:
		e.Mailbox = new(ev.Mailbox)
		e.Device = new(ev.Device)
		for _, a := range ev.Acks {
			e.Acks = append(e.Acks, Ack(a.Ack))
		}
	case engine.PurgeEvent:
		e.Mailbox = new(ev.Mailbox)
		for _, t := range ev.Purged {
			e.Purged = append(e.Purged, t.GUID)
		}
	case engine.BlockEvent, engine.UnblockEvent, engine.BlockListEvent:
		e.Blocks = ev.Blocks
	case engine.RetentionEvent:
		e.Horizon = new(ev.Horizon)
		e.RetentionSeconds = wholeSeconds(ev.Retention)
	case engine.ClockEvent, engine.ExpiryEvent, engine.ResetEvent:
		e.Horizon = new(ev.Horizon)
	}
	return e
}

// Kind is a kind of event, by its name. It takes that in any case, and its plural.
type Kind engine.EventKind

func (k Kind) String() string { return engine.EventKind(k).String() }

// MarshalText implements encoding.TextMarshaler.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *Kind) UnmarshalText(text []byte) error {
	singular := strings.TrimSuffix(strings.ToLower(strings.TrimSpace(string(text))), "s")
	var names []string
	for i := range math.MaxUint8 {
		kind := Kind(i + 1)
		name := kind.String()
		if name == Kind(0).String() {
			continue // No kind has this number.
		}
		names = append(names, name)
		if name == singular {
			*k = kind
			return nil
		}
	}
	return fmt.Errorf("%q is not a kind of event: they are %s", text, strings.Join(names, ", "))
}
