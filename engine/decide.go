package engine

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/beacon/beacon/qmail"
)

// decidePublication adds a publication to the batch, or nothing if it returns an error.
func (d *decider) decidePublication(b *batch, w *Write) error {
	if err := d.journal.refusesTells(); err != nil {
		return err
	}
	p, ev := &w.Publication, &b.event
	*ev = Event{Kind: PublicationEvent, Record: p.Record, FileTime: p.FileTime, Deliveries: ev.Deliveries[:0], Acks: ev.Acks[:0]}
	b.held.Offset = 0
	defer b.forgetReplacing()
	for i, m := range p.To {
		if first := slices.Index(p.To[:i], m); first >= 0 {
			w.Outcomes = append(w.Outcomes, w.Outcomes[first])
			continue
		}
		outcome, err := d.decideDelivery(b, p, m)
		if err != nil {
			return err
		}
		w.Outcomes = append(w.Outcomes, outcome)
	}
	if p.Preview || len(ev.Deliveries) == 0 {
		return nil
	}
	return b.add(ev)
}

// decideDelivery settles one recipient, and adds it to the batch's event if the Tell goes there.
func (d *decider) decideDelivery(b *batch, p *Publication, m qmail.Mailbox) (Outcome, error) {
	if d.projection.blocks.stops(p.Record, m) {
		return Blocked, nil
	}
	held, found, err := b.lookup(m, p.Record.GUID())
	if err != nil {
		return 0, err
	}
	var outcome Outcome
	delivery := Delivery{Mailbox: m, Version: 1}
	if !found {
		if outcome, err = d.admit(b, p, m); outcome != Delivered || err != nil {
			return outcome, err
		}
	} else {
		if outcome, err = d.compare(b, p, m, held); err != nil {
			return 0, err
		}
		switch delivery.Replaces = true; {
		case outcome == Edited:
			delivery.Version = held.Version + 1
		case outcome == Repeated && p.FileTime.IsZero():
			delivery.Version = held.Version
			delivery.AckedBy = slices.Collect(b.ackedBy(m, &held).All())
		default:
			return outcome, nil
		}
	}
	b.event.Deliveries, b.replacing = append(b.event.Deliveries, delivery), append(b.replacing, held)
	return outcome, nil
}

// compare judges a publication against the Tell that is held under its GUID.
func (d *decider) compare(b *batch, p *Publication, m qmail.Mailbox, held heldTell) (Outcome, error) {
	if held.Sender != p.Record.Sender() {
		return OtherSender, nil
	}
	ev := &b.held
	if held.drafted != nil {
		ev.Offset, ev.Record, ev.FileTime, ev.Time = 0, held.drafted.record, held.drafted.fileTime, held.drafted.published
	} else if ev.Offset != Offset(held.Offset) { // Its recipients mostly hold the same publication.
		var err error
		ev.Offset = 0
		b.heldBuf, err = d.projection.events.readPublication(m, Offset(held.Offset), held.Size, ev, b.heldBuf[:0])
		if errors.Is(err, errDamaged) {
			return Edited, nil // Whatever it was, nobody can fetch it now.
		} else if err != nil {
			return 0, err
		}
		ev.Offset = Offset(held.Offset)
	}
	switch {
	case bytes.Equal(ev.Record, p.Record):
		return Repeated, nil
	case !p.FileTime.IsZero() && !p.FileTime.After(ev.written()):
		return Superseded, nil
	}
	return Edited, nil
}

// written is when a publication's bytes came to be.
func (ev *Event) written() time.Time {
	if ev.FileTime.IsZero() {
		return ev.Time
	}
	return ev.FileTime
}

// decideAcks adds an ack event to the batch, or nothing if it returns an error. An ack that changes
// nothing is left out: the one that it repeats is durable already, or shares this batch's fate.
func (d *decider) decideAcks(b *batch, w *Write) error {
	a, ev := &w.Acknowledgement, &b.event
	*ev = Event{Kind: AckEvent, Mailbox: a.Mailbox, Device: a.Device, Deliveries: ev.Deliveries[:0], Acks: ev.Acks[:0]}
	for i, ack := range a.Acks {
		held, err := d.tellOfAck(b, w, i)
		switch {
		case err != nil:
			return err
		case held.offset == 0:
			w.AckResults = append(w.AckResults, qmail.NoSuchTell)
		case held.version != ack.Version:
			w.AckResults = append(w.AckResults, qmail.OtherVersion)
		default:
			w.AckResults = append(w.AckResults, qmail.Acked)
			if !held.acked && !b.ackedHere(delivery{a.Mailbox, held.offset}).Has(a.Device) {
				ev.Acks = append(ev.Acks, AckedTell{ack, held.offset})
			}
		}
	}
	if len(ev.Acks) == 0 {
		return nil
	}
	return b.add(ev)
}
