package engine

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/qmail"
)

// purgedAtOnce bounds a purge event, and so how long other writes wait for one.
const purgedAtOnce = 256

// Purge selects Tells of one mailbox. A Tell must pass every filter that is set.
type Purge struct {
	Mailbox qmail.Mailbox
	Sender  *qmail.Mailbox
	GUID    *qmail.GUID
	Before  time.Time // Compared with the wall clock of its latest publication.
	// Preview finds the Tells and removes nothing.
	Preview bool
}

// PurgeResult counts a mailbox's Tells.
type PurgeResult struct {
	Tells      int `json:"tells"` // Removed, or in a preview to be removed.
	Kept       int `json:"kept"`
	Unreadable int `json:"unreadable"` // Those of Kept that are damaged, so that no filter can judge them.
}

// PurgedTell is one entry of a purge event.
type PurgedTell struct {
	GUID        qmail.GUID
	Publication Offset
}

func (p *Purge) selects(t *HeldTell) bool {
	if t.Record == nil {
		return p.Sender == nil && p.GUID == nil && p.Before.IsZero()
	}
	return (p.Sender == nil || *p.Sender == t.Record.Sender()) && (p.GUID == nil || *p.GUID == t.Record.GUID()) &&
		(p.Before.IsZero() || t.Published.Before(p.Before))
}

// Purge removes Tells from a mailbox, with their acks. That frees their quota and their GUIDs.
// Cursors stay valid, other recipients keep the same Tells, and the bytes stay in the log until they
// expire. Whatever is published after the call began stays.
//
// visit, unless it is nil, gets each selected Tell before it goes. A large purge is many small
// commits, so after an error some of the Tells may be gone: repeat it.
func (e *Engine) Purge(ctx context.Context, p Purge, visit func(*HeldTell) error) (result PurgeResult, err error) {
	if err := e.calls.enter(); err != nil {
		return result, err
	}
	defer e.calls.leave()
	began := e.events.End()
	selected, pending := Event{Kind: PurgeEvent, Mailbox: p.Mailbox}, 0
	remove := func() (err error) {
		if !p.Preview && pending > 0 {
			pending, err = e.decider.purge(&selected)
		}
		result.Tells, pending = result.Tells+pending, 0
		selected.Purged, selected.purgesUpTo, selected.continues = selected.Purged[:0], 0, result.Tells > 0
		return err
	}
	err = e.inspect(ctx, p.Mailbox, inspectedAtOnce, func(t *HeldTell) error {
		switch {
		case t.Offset >= began:
			return errStopScan
		case !p.selects(t):
			if result.Kept++; t.Record == nil {
				result.Unreadable++
			}
			return nil
		case t.Record == nil:
			selected.purgesUpTo = t.Offset
		default:
			selected.Purged = append(selected.Purged, PurgedTell{t.Record.GUID(), t.Offset})
		}
		if visit != nil {
			if err := visit(t); err != nil {
				return err
			}
		}
		if pending++; pending < purgedAtOnce {
			return nil
		}
		return remove()
	})
	if err == nil || errors.Is(err, errStopScan) {
		err = remove()
	}
	return result, err
}

// purge logs the removal of those selected Tells that have not been replaced, purged or expired
// since they were read, and returns how many they are.
func (d *decider) purge(selected *Event) (removed int, err error) {
	err = d.commit(func(b *batch) error {
		if err := d.refusal(b); err != nil {
			return err
		}
		ev := *selected
		ev.Purged = nil
		for _, t := range selected.Purged {
			held, found, err := b.lookup(ev.Mailbox, t.GUID)
			if err != nil {
				return err
			} else if found && Offset(held.Offset) == t.Publication {
				ev.Purged = append(ev.Purged, t)
			}
		}
		if len(ev.Purged) == 0 && ev.purgesUpTo == 0 {
			return nil
		}
		err := b.add(&ev)
		removed = b.purged
		return err
	})
	if err != nil {
		return 0, err
	}
	return removed, nil
}

// addPurge removes whatever is held under each GUID, rather than the publication that the event
// names: if damage has taken that one, it is the version before it which must go. A Tell that was
// damaged before the purge has no GUID to go by, so all up to it go.
func (d *draft) addPurge(ev *Event) error {
	gone := make(map[index.Offset]bool, len(ev.Purged))
	for _, t := range ev.Purged {
		held, found, err := d.lookup(ev.Mailbox, t.GUID)
		if err != nil {
			return err
		} else if found && !gone[held.Offset] {
			gone[held.Offset] = true
			d.changes.Purge(ev.Mailbox, t.GUID, held.Offset)
		}
	}
	d.purged = len(gone)
	if ev.purgesUpTo == 0 {
		return nil
	}
	return d.index.Scan(ev.Mailbox, index.Offset(d.state.horizon), func(entry index.Entry, _ index.Devices) bool {
		within := Offset(entry.Offset) <= ev.purgesUpTo
		if within && !gone[entry.Offset] {
			d.changes.Remove(ev.Mailbox, entry.Offset)
			d.purged++
		}
		return within
	})
}

func (ev *Event) appendPurge(b []byte) []byte {
	b = binary.AppendUvarint(appendFlag(ev.Mailbox.Append(b), ev.continues), uint64(ev.purgesUpTo))
	for _, t := range ev.Purged {
		b = binary.AppendUvarint(append(b, t.GUID[:]...), uint64(t.Publication))
	}
	return b
}

func (ev *Event) decodePurge(d *decoder) {
	ev.Mailbox, ev.continues, ev.purgesUpTo = d.mailbox(), d.byte() != 0, Offset(d.uvarint())
	for len(d.rest) > 0 {
		ev.Purged = append(ev.Purged, PurgedTell{qmail.GUID(d.take(len(qmail.GUID{}))), Offset(d.uvarint())})
	}
}

func appendFlag(b []byte, set bool) []byte {
	if set {
		return append(b, 1)
	}
	return append(b, 0)
}
