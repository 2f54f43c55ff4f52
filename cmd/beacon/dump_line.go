package main

import (
	"encoding/hex"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

type eventLine struct {
	Offset    engine.Offset   `json:"offset"`
	Kind      string          `json:"kind"`
	Time      string          `json:"time"`
	RunningMS int64           `json:"running_ms"`
	Position  engine.Position `json:"position,omitzero"`

	*recordFacts
	Deliveries []deliveryLine `json:"deliveries,omitempty"`
	FileTime   string         `json:"file_time,omitempty"`
	Locker     string         `json:"locker,omitempty"`
	Record     string         `json:"record,omitempty"`

	Mailbox *qmail.Mailbox `json:"mailbox,omitempty"`
	Device  *qmail.Device  `json:"device,omitempty"`
	Acks    []ackedLine    `json:"acks,omitempty"`

	Purged []qmail.GUID   `json:"purged,omitempty"`
	Blocks []engine.Block `json:"blocks,omitempty"`

	Horizon   *engine.Offset `json:"horizon,omitempty"`
	Retention int64          `json:"retention_seconds,omitempty"`
}

// progressLine stands for the events that a filter has left out since the line before it.
type progressLine struct {
	Kind     string          `json:"kind"`
	Position engine.Position `json:"position"`
}

func newProgressLine(position engine.Position) progressLine {
	return progressLine{Kind: "progress", Position: position}
}

type deliveryLine struct {
	Mailbox  qmail.Mailbox `json:"mailbox"`
	Version  qmail.Version `json:"version"`
	Replaces bool          `json:"replaces,omitempty"`
	AckedBy  []int         `json:"acked_by,omitempty"`
}

type ackedLine struct {
	GUID    qmail.GUID    `json:"guid"`
	Version qmail.Version `json:"version"`
}

func newEventLine(ev *engine.Event, secrets bool) eventLine {
	line := eventLine{Offset: ev.Offset, Kind: ev.Kind.String(), Time: jsonTime(ev.Time), RunningMS: ev.Running.Milliseconds(), Position: ev.Position}
	switch ev.Kind {
	case engine.PublicationEvent:
		line.recordFacts = factsOf(ev.Record)
		for _, d := range ev.Deliveries {
			line.Deliveries = append(line.Deliveries, deliveryLine{d.Mailbox, d.Version, d.Replaces, deviceNumbers(d.AckedBy)})
		}
		if !ev.FileTime.IsZero() {
			line.FileTime = jsonTime(ev.FileTime)
		}
		if locker := ev.Record.Locker(); secrets {
			line.Locker = hex.EncodeToString(locker[:])
			line.Record = hex.EncodeToString(ev.Record)
		}
	case engine.AckEvent, engine.RetirementEvent:
		line.Mailbox = &ev.Mailbox
		line.Device = &ev.Device
		for _, a := range ev.Acks {
			line.Acks = append(line.Acks, ackedLine(a.Ack))
		}
	case engine.PurgeEvent:
		line.Mailbox = &ev.Mailbox
		for _, t := range ev.Purged {
			line.Purged = append(line.Purged, t.GUID)
		}
	case engine.BlockEvent, engine.UnblockEvent, engine.BlockListEvent:
		line.Blocks = ev.Blocks
	case engine.RetentionEvent:
		line.Horizon = &ev.Horizon
		line.Retention = wholeSeconds(ev.Retention)
	case engine.ClockEvent, engine.ExpiryEvent, engine.ResetEvent:
		line.Horizon = &ev.Horizon
	}
	return line
}
