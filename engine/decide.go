package engine

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/qmail"
)

type tellName struct {
	mailbox qmail.Mailbox
	guid    qmail.GUID
}

// pendingTell is a delivery earlier in the batch.
type pendingTell struct {
	index.Holding
	publication *Publication
}

// delivery names one publication in one mailbox.
type delivery struct {
	mailbox qmail.Mailbox
	at      Offset
}

// decidePublication adds a publication to the batch, or nothing if it returns an error. remember
// is false for the last write, which nothing after it needs to see.
func (e *Engine) decidePublication(b *batch, w *Write, remember bool) error {
	if err := e.space.refusesTells(); err != nil {
		return err
	}
	p, ev := &w.Publication, &b.event
	*ev = Event{Kind: PublicationEvent, Record: p.Record, FileTime: p.FileTime, Deliveries: ev.Deliveries[:0], Acks: ev.Acks[:0]}
	b.replaced = b.replaced[:0]
	for i, m := range p.To {
		if first := slices.Index(p.To[:i], m); first >= 0 {
			w.Outcomes = append(w.Outcomes, w.Outcomes[first])
			continue
		}
		outcome, err := e.decideDelivery(b, p, m)
		if err != nil {
			return err
		}
		w.Outcomes = append(w.Outcomes, outcome)
	}
	if p.Preview || len(ev.Deliveries) == 0 {
		return nil
	}
	size := b.add(ev)
	projectPublication(&b.changes, ev, size, b.replaced)
	for _, d := range ev.Deliveries {
		b.delivered = append(b.delivered, d.Mailbox)
		if !d.Replaces {
			b.added = append(b.added, d.Mailbox)
		}
		if remember {
			b.remember(p, d, ev.Offset)
		}
	}
	return nil
}

func (b *batch) remember(p *Publication, d Delivery, at Offset) {
	held := index.Holding{Offset: index.Offset(at), Version: d.Version, Sender: p.Record.Sender()}
	b.published[tellName{d.Mailbox, p.Record.GUID()}] = pendingTell{held, p}
	for _, device := range d.AckedBy {
		b.rememberAck(delivery{d.Mailbox, at}, device)
	}
}

func (b *batch) rememberAck(of delivery, d qmail.Device) {
	devices := b.acked[of]
	devices.Add(d)
	b.acked[of] = devices
}

// decideDelivery settles one recipient, and adds it to the batch's event if the Tell goes there.
func (e *Engine) decideDelivery(b *batch, p *Publication, m qmail.Mailbox) (Outcome, error) {
	held, found, err := e.lookup(b, m, p.Record.GUID())
	if err != nil {
		return 0, err
	}
	outcome, d := Delivered, Delivery{Mailbox: m, Version: 1}
	if !found {
		if full, err := e.atQuota(b, m); full || err != nil {
			return AtQuota, err
		}
	} else {
		if outcome, err = e.compare(b, p, m, held); err != nil {
			return 0, err
		}
		switch d.Replaces = true; {
		case outcome == Edited:
			d.Version = held.Version + 1
		case outcome == Repeated && p.FileTime.IsZero():
			d.Version = held.Version
			if d.AckedBy, err = e.ackedBy(b, m, Offset(held.Offset)); err != nil {
				return 0, err
			}
		default:
			return outcome, nil
		}
	}
	b.event.Deliveries = append(b.event.Deliveries, d)
	b.replaced = append(b.replaced, Offset(held.Offset))
	return outcome, nil
}

// lookup finds a GUID in the batch or the index. Its publication is nil unless it is in the batch.
func (e *Engine) lookup(b *batch, m qmail.Mailbox, guid qmail.GUID) (pendingTell, bool, error) {
	if pending, ok := b.published[tellName{m, guid}]; ok {
		return pending, true, nil
	}
	held, found, err := e.index.Lookup(m, guid)
	if !found {
		return pendingTell{}, false, err
	}
	return pendingTell{Holding: held}, true, nil
}

// compare judges a publication against the Tell that is held under its GUID.
func (e *Engine) compare(b *batch, p *Publication, m qmail.Mailbox, held pendingTell) (Outcome, error) {
	if held.Sender != p.Record.Sender() {
		return OtherSender, nil
	}
	ev := &b.held
	if held.publication != nil {
		ev.Record, ev.FileTime, ev.Time = held.publication.Record, held.publication.FileTime, b.wall
	} else {
		var err error
		b.heldBuf, err = e.readPublication(m, Offset(held.Offset), held.Size, ev, b.heldBuf[:0])
		if errors.Is(err, errDamaged) {
			return Edited, nil // Whatever it was, nobody can fetch it now.
		} else if err != nil {
			return 0, err
		}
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

func (e *Engine) ackedBy(b *batch, m qmail.Mailbox, tell Offset) ([]qmail.Device, error) {
	devices := b.acked[delivery{m, tell}]
	err := e.index.Scan(m, index.Offset(tell), func(entry index.Entry, acked index.Devices) bool {
		if Offset(entry.Offset) == tell {
			for d := range acked.All() {
				devices.Add(d)
			}
		}
		return false
	})
	return slices.Collect(devices.All()), err
}

// decideAcks adds an ack event to the batch, or nothing if it returns an error. An ack that was
// recorded before is recorded again, which is cheaper than finding out.
func (e *Engine) decideAcks(b *batch, w *Write, remember bool) error {
	a, ev := &w.Acknowledgement, &b.event
	*ev = Event{Kind: AckEvent, Mailbox: a.Mailbox, Device: a.Device, Deliveries: ev.Deliveries[:0], Acks: ev.Acks[:0]}
	for _, ack := range a.Acks {
		held, found, err := e.lookup(b, a.Mailbox, ack.GUID)
		switch {
		case err != nil:
			return err
		case !found:
			w.AckResults = append(w.AckResults, qmail.NoSuchTell)
		case held.Version != ack.Version:
			w.AckResults = append(w.AckResults, qmail.OtherVersion)
		default:
			w.AckResults = append(w.AckResults, qmail.Acked)
			ev.Acks = append(ev.Acks, AckedTell{ack, Offset(held.Offset)})
		}
	}
	if len(ev.Acks) > 0 {
		b.add(ev)
		projectAcks(&b.changes, ev)
	}
	if remember {
		for _, acked := range ev.Acks {
			b.rememberAck(delivery{a.Mailbox, acked.Publication}, a.Device)
		}
	}
	return nil
}
