package main

import (
	"bufio"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

type dumpVerb struct {
	storeFlags
	Mailbox *qmail.Mailbox `placeholder:"ADDRESS" help:"Only deliveries to this mailbox, its acks and its retirements."`
	GUID    *qmail.GUID    `name:"guid" placeholder:"GUID" help:"Only publications and acks of this Tell."`
	Offset  engine.Offset  `placeholder:"OFFSET" help:"Start at this log offset."`
	Follow  bool           `short:"f" help:"Wait for more events until interrupted, also across restarts of the beacon."`
	Secrets bool           `help:"Add each Tell's locker code and whole record. They give access to the mail."`
}

func (*dumpVerb) Help() string {
	return `Prints one event a line, always as JSON, expired ones included while their segment lasts. It works beside a running beacon and never keeps one from starting. Damage is named on standard error, and makes the exit status 1.

Examples:

    beacon dump --data /var/lib/beacon --mailbox 51.254@bit
    beacon dump --guid 6f1c0e9a4b7d42d8a3f05c2e91b87d10
    beacon dump --follow --offset "$(beacon inspect --json | jq .end)"`
}

func (v *dumpVerb) Run(ctx context.Context) error {
	if err := v.checkStore(); err != nil {
		return err
	}
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	lines, damaged := json.NewEncoder(out), 0
	reader := eventReader{dir: v.dir(), next: v.Offset}
	reader.visit = func(ev *engine.Event) error {
		if !v.wants(ev) {
			return nil
		}
		if err := lines.Encode(newEventLine(ev, v.Secrets)); err != nil || !v.Follow {
			return err
		}
		return out.Flush()
	}
	reader.damaged = func(d *engine.Damage) {
		damaged++
		fmt.Fprintln(os.Stderr, "beacon:", d)
	}
	err := reader.read(ctx, v.Follow)
	if v.Follow && ctx.Err() != nil {
		err = nil // That is how following ends.
	}
	if err = errors.Join(err, out.Flush()); err == nil && damaged > 0 {
		return fmt.Errorf("the dump lacks %s; run \"beacon verify --data %s\"", countOf(damaged, "damaged stretch"), v.Data)
	}
	return interrupted(ctx, err, "the dump is incomplete")
}

func (v *dumpVerb) wants(ev *engine.Event) bool {
	var mailbox, guid bool
	switch ev.Kind {
	case engine.PublicationEvent:
		mailbox = v.Mailbox != nil && slices.ContainsFunc(ev.Deliveries, func(d engine.Delivery) bool { return d.Mailbox == *v.Mailbox })
		guid = v.GUID != nil && ev.Record.GUID() == *v.GUID
	case engine.AckEvent, engine.RetirementEvent:
		mailbox = v.Mailbox != nil && ev.Mailbox == *v.Mailbox
		guid = v.GUID != nil && slices.ContainsFunc(ev.Acks, func(a engine.AckedTell) bool { return a.GUID == *v.GUID })
	}
	return (v.Mailbox == nil || mailbox) && (v.GUID == nil || guid)
}

type eventLine struct {
	Offset    engine.Offset `json:"offset"`
	Kind      string        `json:"kind"`
	Time      string        `json:"time"`
	RunningMS int64         `json:"running_ms"`

	*recordFacts
	Deliveries []deliveryLine `json:"deliveries,omitempty"`
	FileTime   string         `json:"file_time,omitempty"`
	Locker     string         `json:"locker,omitempty"`
	Record     string         `json:"record,omitempty"`

	Mailbox *qmail.Mailbox `json:"mailbox,omitempty"`
	Device  *qmail.Device  `json:"device,omitempty"`
	Acks    []ackedLine    `json:"acks,omitempty"`

	Horizon *engine.Offset `json:"horizon,omitempty"`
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
	line := eventLine{Offset: ev.Offset, Kind: ev.Kind.String(), Time: jsonTime(ev.Time), RunningMS: ev.Running.Milliseconds()}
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
			line.Locker, line.Record = hex.EncodeToString(locker[:]), hex.EncodeToString(ev.Record)
		}
	case engine.AckEvent, engine.RetirementEvent:
		line.Mailbox, line.Device = &ev.Mailbox, &ev.Device
		for _, a := range ev.Acks {
			line.Acks = append(line.Acks, ackedLine(a.Ack))
		}
	default:
		line.Horizon = &ev.Horizon
	}
	return line
}
