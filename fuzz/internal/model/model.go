// Package model is what a beacon must do, written as plainly as possible: one list of deliveries,
// searched from end to end. It shares no logic with the engine, only the types of its requests.
package model

import (
	"bytes"
	"slices"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// Delivery is one publication to one mailbox.
type Delivery struct {
	Mailbox   qmail.Mailbox
	Record    qmail.Record
	Version   qmail.Version
	AckedBy   []qmail.Device // Replaced, never changed, since clones share it.
	Published time.Time
	Replaced  bool          // Or purged. It is kept for its cursor's sake.
	Cursor    qmail.Cursor  // Zero until the engine has shown it.
	Offset    engine.Offset // The same.

	// Age is the running time since its publication. A crash loses what was not logged, so the
	// engine is only sure to know of Counted.
	Age, Counted time.Duration
	logged       time.Duration
	fileTime     time.Time // Zero unless it was imported.
}

// Store is the state of a beacon.
type Store struct {
	Quota      int
	Deliveries []Delivery   // In order of publication.
	Blocks     []string     // Replaced, never changed.
	Purged     []PurgedTell // In order of their purge. Replaced, never changed.
}

// Clone returns a store that goes its own way.
func (s *Store) Clone() *Store {
	return &Store{s.Quota, slices.Clone(s.Deliveries), s.Blocks, s.Purged}
}

// Held lists a mailbox's Tells in order.
func (s *Store) Held(m qmail.Mailbox) []*Delivery { return s.heldFrom(m, 0) }

func (s *Store) heldFrom(m qmail.Mailbox, first int) (held []*Delivery) {
	for i := first; i < len(s.Deliveries); i++ {
		if d := &s.Deliveries[i]; d.Mailbox == m && !d.Replaced {
			held = append(held, d)
		}
	}
	return held
}

// After lists the Tells that follow a cursor, or all of them if the cursor has expired.
func (s *Store) After(m qmail.Mailbox, c qmail.Cursor) (held []*Delivery, expired bool) {
	if c.IsZero() {
		return s.Held(m), false
	}
	i := slices.IndexFunc(s.Deliveries, func(d Delivery) bool { return d.Mailbox == m && d.Cursor == c })
	return s.heldFrom(m, i+1), i < 0
}

// Find returns the Tell that a mailbox holds under a GUID, or nil.
func (s *Store) Find(m qmail.Mailbox, guid qmail.GUID) *Delivery {
	for i := range s.Deliveries {
		if d := &s.Deliveries[i]; d.Mailbox == m && !d.Replaced && d.Record.GUID() == guid {
			return d
		}
	}
	return nil
}

// Publish returns an outcome for each recipient.
func (s *Store) Publish(p engine.Publication, now time.Time) (outcomes []engine.Outcome) {
	if p.Preview {
		s = s.Clone()
	}
	decided := map[qmail.Mailbox]engine.Outcome{}
	for _, m := range p.To {
		if decided[m] == 0 {
			decided[m] = s.deliver(p, m, now)
		}
		outcomes = append(outcomes, decided[m])
	}
	return outcomes
}

func (s *Store) deliver(p engine.Publication, m qmail.Mailbox, now time.Time) engine.Outcome {
	d := Delivery{Mailbox: m, Record: p.Record, Version: 1, Published: now, fileTime: p.FileTime}
	imported := !p.FileTime.IsZero()
	outcome, held := engine.Delivered, s.Find(m, p.Record.GUID())
	switch {
	case s.blocked(p.Record.Sender(), m):
		return engine.Blocked
	case held == nil && len(s.Held(m)) >= s.Quota:
		return engine.AtQuota
	case held == nil && !imported && s.hasHadItsShare(p.Record.Sender(), m):
		return engine.OverShare
	case held == nil:
	case held.Record.Sender() != p.Record.Sender():
		return engine.OtherSender
	case bytes.Equal(held.Record, p.Record) && imported:
		return engine.Repeated
	case bytes.Equal(held.Record, p.Record):
		outcome, d.Version, d.AckedBy, held.Replaced = engine.Repeated, held.Version, held.AckedBy, true
	case imported && !p.FileTime.After(held.written()):
		return engine.Superseded
	default:
		outcome, d.Version, held.Replaced = engine.Edited, held.Version+1, true
	}
	s.Deliveries = append(s.Deliveries, d)
	return outcome
}

// written is when its bytes came to be.
func (d *Delivery) written() time.Time {
	if d.fileTime.IsZero() {
		return d.Published
	}
	return d.fileTime
}

func (s *Store) hasHadItsShare(sender, m qmail.Mailbox) bool {
	held := s.Held(m)
	own := 0
	for _, d := range held {
		if d.Record.Sender() == sender {
			own++
		}
	}
	return s.Quota >= 1000 && 2*len(held) >= s.Quota && 100*own >= s.Quota
}

// Acked reports whether the device has acked this version.
func (d *Delivery) Acked(device qmail.Device) bool { return slices.Contains(d.AckedBy, device) }

// Ack returns a result for each entry.
func (s *Store) Ack(a engine.Acknowledgement) (results []qmail.AckResult) {
	for _, ack := range a.Acks {
		switch held := s.Find(a.Mailbox, ack.GUID); {
		case held == nil:
			results = append(results, qmail.NoSuchTell)
		case held.Version != ack.Version:
			results = append(results, qmail.OtherVersion)
		case held.Acked(a.Device):
			results = append(results, qmail.Acked)
		default:
			results = append(results, qmail.Acked)
			held.AckedBy = append(slices.Clip(held.AckedBy), a.Device)
		}
	}
	return results
}

// Retire forgets a device's acks and counts them.
func (s *Store) Retire(m qmail.Mailbox, device qmail.Device) (forgotten int) {
	for _, held := range s.Held(m) {
		if held.Acked(device) {
			forgotten++
			held.AckedBy = slices.DeleteFunc(slices.Clone(held.AckedBy), func(d qmail.Device) bool { return d == device })
		}
	}
	return forgotten
}

// ResetCursors expires every cursor.
func (s *Store) ResetCursors() { s.each(func(d *Delivery) { d.Cursor = qmail.Cursor{} }) }

// Run lets running time pass.
func (s *Store) Run(elapsed time.Duration) {
	s.each(func(d *Delivery) { d.Age, d.Counted = d.Age+elapsed, d.Counted+elapsed })
}

// LogTime notes that the running time so far will outlast a crash.
func (s *Store) LogTime() { s.each(func(d *Delivery) { d.logged = d.Counted }) }

// Stop loses the running time that was not logged.
func (s *Store) Stop() { s.each(func(d *Delivery) { d.Counted = d.logged }) }

func (s *Store) each(change func(*Delivery)) {
	for i := range s.Deliveries {
		change(&s.Deliveries[i])
	}
}
