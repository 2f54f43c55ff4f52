package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// PurgedTell is a delivery as it was when it was purged.
type PurgedTell struct {
	Delivery
	PurgedAt time.Time
}

// Purge removes the selected Tells. Their cursors stay.
func (s *Store) Purge(p engine.Purge, now time.Time) (result engine.PurgeResult) {
	losers := map[qmail.Mailbox]bool{}
	for i := range s.Deliveries {
		d := &s.Deliveries[i]
		otherSender := p.Sender != nil && d.Record.Sender() != *p.Sender
		switch {
		case d.Replaced, p.AllMailboxes && otherSender, !p.AllMailboxes && d.Mailbox != p.Mailbox:
		case otherSender,
			p.GUID != nil && d.Record.GUID() != *p.GUID,
			!p.Before.IsZero() && !d.Published.Before(p.Before):
			result.Kept++
		default:
			result.Tells++
			losers[d.Mailbox] = true
			if !p.Preview {
				s.Purged = append(slices.Clip(s.Purged), PurgedTell{*d, now})
				d.Replaced = true
			}
		}
	}
	result.Mailboxes = len(losers)
	return result
}

// PlanUnpurge lists the Tells that an unpurge brings back, in order, and changes nothing. It leaves out
// those before the horizon, and the times of the result.
func (s *Store) PlanUnpurge(u engine.Unpurge, horizon engine.Offset) (back []PurgedTell, result engine.UnpurgeResult) {
	gained := map[qmail.Mailbox]int{}
	for _, t := range s.lastPurges(u) {
		switch {
		case t.Offset < horizon, !u.Before.IsZero() && !t.Published.Before(u.Before):
		case s.Find(t.Mailbox, t.Record.GUID()) != nil:
			result.Held++
		case u.Sender == nil && s.blocked(t.Record.Sender(), t.Mailbox):
			result.Blocked++
		case len(s.Held(t.Mailbox))+gained[t.Mailbox] >= s.Quota:
			result.AtQuota++
		default:
			back = append(back, t)
			gained[t.Mailbox]++
		}
	}
	result.Tells = len(back)
	result.Mailboxes = len(gained)
	return back, result
}

// lastPurges lists the last selected purge of each GUID in each mailbox, in order of publication.
func (s *Store) lastPurges(u engine.Unpurge) (last []PurgedTell) {
	for _, t := range s.Purged {
		switch {
		case !u.AllMailboxes && t.Mailbox != u.Mailbox,
			u.Sender != nil && t.Record.Sender() != *u.Sender,
			u.GUID != nil && t.Record.GUID() != *u.GUID,
			t.PurgedAt.Before(u.PurgedSince):
			continue
		}
		last = slices.DeleteFunc(last, func(earlier PurgedTell) bool {
			return earlier.Mailbox == t.Mailbox && earlier.Record.GUID() == t.Record.GUID()
		})
		if u.PurgedUntil.IsZero() || t.PurgedAt.Before(u.PurgedUntil) {
			last = append(last, t)
		}
	}
	slices.SortFunc(last, func(a, b PurgedTell) int {
		return cmp.Or(
			cmp.Compare(a.Offset, b.Offset),
			cmp.Compare(a.Mailbox.Denomination, b.Mailbox.Denomination),
			cmp.Compare(a.Mailbox.Serial, b.Mailbox.Serial),
		)
	})
	return last
}

// BringBack publishes purged Tells again.
func (s *Store) BringBack(tells []PurgedTell, now time.Time) {
	for _, t := range tells {
		d := Delivery{Mailbox: t.Mailbox, Record: t.Record, Version: t.Version, Published: now, fileTime: t.fileTime}
		s.Deliveries = append(s.Deliveries, d)
	}
}
