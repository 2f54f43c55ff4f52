package commit

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/projection"
	"github.com/beacon/beacon/qmail"
)

// Decide settles writes in order and adds their events, until the batch is full. It returns how many
// it took. Each of those has its results, which hold only if the commit succeeds, or its own error.
func (b *Batch) Decide(writes []*Write) (taken int) {
	refusal := b.refusal()
	created := b.parts.Committer.created
	began := time.Since(created)
	for i, w := range writes {
		if b.Draft.Full() {
			return i
		}
		w.Err = b.decideWrite(w, refusal)
		ended := time.Since(created)
		w.Took = ended - began
		began = ended
		b.writes++
	}
	return len(writes)
}

func (b *Batch) decideWrite(w *Write, refusal error) error {
	w.Outcomes = w.Outcomes[:0]
	w.AckResults = w.AckResults[:0]
	// A preview writes nothing, so a store that is only read can give one.
	if w.Publication.Preview && errors.Is(refusal, ErrReadOnly) {
		refusal = nil
	}
	if refusal != nil {
		return refusal
	}
	if w.IsPublication() {
		return b.decidePublication(w)
	}
	return b.decideAcks(w)
}

// decidePublication is where a Tell's fate is decided. It adds one event for all the recipients that
// get the Tell, or nothing if it returns an error.
func (b *Batch) decidePublication(w *Write) error {
	if err := b.refusalOfTells(); err != nil {
		return err
	}
	p := &w.Publication
	ev := &b.event
	ev.Reuse(event.Publication)
	ev.Record = p.Record
	ev.FileTime = p.FileTime
	b.replaced = b.replaced[:0]
	b.held.forget()

	for i, m := range p.To {
		if first := slices.Index(p.To[:i], m); first >= 0 {
			w.Outcomes = append(w.Outcomes, w.Outcomes[first])
			continue
		}
		outcome, err := b.decideRecipient(w, m)
		if err != nil {
			return err
		}
		w.Outcomes = append(w.Outcomes, outcome)
	}
	if p.Preview || len(ev.Deliveries) == 0 {
		return nil
	}
	b.encode(ev)
	b.Draft.AddPublication(ev, b.replaced)
	b.Events.Add(b.encoded)
	return nil
}

// refusalOfTells says why there is no space for a publication.
func (b *Batch) refusalOfTells() error {
	if err := b.parts.Dir.Space.RefusesTells(); err != nil {
		return err
	}
	return b.parts.Journal.RefusesTells(b.Events.Size())
}

// decideRecipient adds a delivery to the event that is being decided, if the Tell goes to this mailbox.
func (b *Batch) decideRecipient(w *Write, m qmail.Mailbox) (Outcome, error) {
	p := &w.Publication
	if b.Draft.Blocks().Stops(p.Record, m) {
		return Blocked, nil
	}
	held, err := b.Draft.LookupFrom(m, p.Record.GUID(), w.room.unusedBefore)
	if err != nil {
		return 0, err
	}
	var outcome Outcome
	if held.Exists() {
		outcome, err = b.compare(p, m, &held)
	} else {
		outcome, err = b.admit(w, m)
	}
	if err != nil {
		return 0, err
	}

	delivery := event.Delivery{Mailbox: m, Replaces: held.Exists()}
	switch {
	case outcome == Delivered:
		delivery.Version = 1
	case outcome == Edited:
		delivery.Version = held.Version + 1
	case outcome == Repeated && !p.isImport():
		delivery.Version = held.Version
		delivery.AckedBy = b.Draft.AckedBy(m, &held)
	default:
		return outcome, nil
	}
	b.event.Deliveries = append(b.event.Deliveries, delivery)
	b.replaced = append(b.replaced, held)
	return outcome, nil
}

// compare judges a publication against the Tell that is held under its GUID.
func (b *Batch) compare(p *Publication, m qmail.Mailbox, held *projection.HeldTell) (Outcome, error) {
	if held.Sender != p.Record.Sender() {
		return OtherSender, nil
	}
	record, written, err := b.contentsOf(m, held)
	if errors.Is(err, event.ErrDamaged) {
		return Edited, nil // Whatever it was, nobody can fetch it now.
	}
	if err != nil {
		return 0, err
	}
	if bytes.Equal(record, p.Record) {
		return Repeated, nil
	}
	if p.isImport() && !p.FileTime.After(written) {
		return Superseded, nil
	}
	return Edited, nil
}

// heldPublication is the latest one that was read for a comparison. The recipients of an edit or a
// retry mostly hold the same publication, so one read serves them all.
type heldPublication struct {
	offset event.Offset // Zero if there is none.
	event  event.Event
	buf    []byte
}

func (h *heldPublication) forget() { h.offset = 0 }

// contentsOf returns a held Tell's record, and when those bytes came to be.
func (b *Batch) contentsOf(m qmail.Mailbox, held *projection.HeldTell) (record qmail.Record, written time.Time, err error) {
	if t := held.Drafted; t != nil {
		return t.Record, fileTimeOr(t.FileTime, t.Published), nil
	}
	last := &b.held
	if last.offset != held.Offset {
		last.forget()
		last.buf, err = b.parts.Log.ReadPublication(m, held.Offset, held.Size, &last.event, last.buf[:0])
		if err != nil {
			return nil, time.Time{}, err
		}
		last.offset = held.Offset
	}
	return last.event.Record, fileTimeOr(last.event.FileTime, last.event.Time), nil
}

func fileTimeOr(fileTime, published time.Time) time.Time {
	if fileTime.IsZero() {
		return published
	}
	return fileTime
}

// decideAcks adds an ack event, or nothing if it returns an error. An ack that changes nothing is
// left out: the one that it repeats is durable already, or shares this batch's fate.
func (b *Batch) decideAcks(w *Write) error {
	a := &w.Acknowledgement
	ev := &b.event
	ev.Reuse(event.Ack)
	ev.Mailbox = a.Mailbox
	ev.Device = a.Device

	for i, ack := range a.Acks {
		held, err := b.tellOfAck(w, i)
		if err != nil {
			return err
		}
		result := held.resultOf(ack)
		w.AckResults = append(w.AckResults, result)
		if result != qmail.Acked {
			continue
		}
		isRepeat := held.acked || b.Draft.AckedInDraft(a.Mailbox, held.offset).Has(a.Device)
		if !isRepeat {
			ev.Acks = append(ev.Acks, event.AckedTell{Ack: ack, Publication: held.offset})
		}
	}
	if len(ev.Acks) == 0 {
		return nil
	}
	return b.Add(ev)
}

func (t foundTell) resultOf(ack qmail.Ack) qmail.AckResult {
	switch {
	case t.offset == 0:
		return qmail.NoSuchTell
	case t.version != ack.Version:
		return qmail.OtherVersion
	default:
		return qmail.Acked
	}
}
