package projection

import (
	"fmt"
	"time"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/qmail"
)

// maxDraftRows bounds a commit's memory. One write can change tens of thousands of index rows: a
// retry to 255 recipients carries all their acks along.
const maxDraftRows = 1 << 15

// Draft is all that a group of events will change, worked out before anything is. It reads no clock
// and no option, so every replay gives the same index.
type Draft struct {
	Before event.State // Without the draft's events.
	State  event.State // With them.

	projection *Projection
	index      *index.Index // While there is none, only the state and the blocks change.
	events     int
	lastKind   event.Kind
	exclusive  bool // It holds a retirement or purges, which no other event may join.

	changes    index.Batch
	tells      []DraftedTell
	acks       []draftedAck
	retired    []qmail.Mailbox // Those in which a device's acks are forgotten.
	purged     map[delivery]bool
	blockEdits []event.BlockEdit

	lookups  draftLookups
	replaced []HeldTell // Scratch memory of Add.
}

// DraftedTell is one delivery of a draft. Its Record shares its event's memory.
type DraftedTell struct {
	Mailbox   qmail.Mailbox
	Entry     Entry
	Record    qmail.Record
	Published time.Time
	FileTime  time.Time
	Replaced  bool // By a later one of the draft.

	guid   qmail.GUID
	sender qmail.Mailbox
	isNew  bool // The mailbox did not hold its GUID.
}

type draftedAck struct {
	of     delivery
	device qmail.Device
}

// delivery names one publication in one mailbox.
type delivery struct {
	mailbox qmail.Mailbox
	offset  event.Offset
}

// reset empties the draft and keeps its memory.
func (d *Draft) reset(p *Projection, x *index.Index, s event.State) {
	d.Before = s
	d.State = s
	d.projection = p
	d.index = x
	d.events = 0
	d.exclusive = false
	d.changes.Reset()
	clear(d.tells) // They point into their events' memory.
	d.tells = d.tells[:0]
	d.acks = d.acks[:0]
	d.retired = d.retired[:0]
	d.purged = nil
	d.blockEdits = nil
	d.lookups.reset()
}

// Accepts reports whether an event may join the draft, or must begin another.
//
// A retirement has a draft to itself, and a purge shares one only with other purges. They find what they
// remove in the index, which lacks what came earlier in their draft. And a later look-up in their draft
// would find what they have removed, since the index still has it. Only a purge allows for that.
func (d *Draft) Accepts(kind event.Kind) bool {
	if d.events == 0 {
		return true
	}
	if kind == event.Purge && d.lastKind == event.Purge {
		return true
	}
	return !d.exclusive && !needsOwnDraft(kind)
}

func needsOwnDraft(kind event.Kind) bool { return kind == event.Retirement || kind == event.Purge }

// Full reports whether the draft has as many changes as a commit should hold in memory.
func (d *Draft) Full() bool { return d.Rows() >= maxDraftRows }

// Rows is the number of changes to the index.
func (d *Draft) Rows() int { return d.changes.Len() }

// Tells are the draft's deliveries, in the order of their events.
func (d *Draft) Tells() []DraftedTell { return d.tells }

// Retired lists the mailboxes in which the draft forgets a device's acks.
func (d *Draft) Retired() []qmail.Mailbox { return d.retired }

// Purged is how many Tells the draft's purges remove.
func (d *Draft) Purged() int { return len(d.purged) }

// Blocks are those in force before the draft.
func (d *Draft) Blocks() *event.BlockList { return &d.projection.blocks }

// CheckIndex says why the draft has no index to change, or is nil.
func (d *Draft) CheckIndex() error {
	if d.index == nil {
		return d.projection.unavailable()
	}
	return nil
}

// Pace waits while the index has too many changes that it has yet to write. It fails if the index
// has stopped writing and can hold no more.
func (d *Draft) Pace() error {
	if err := d.index.Pace(0); err != nil {
		return fmt.Errorf("%w: %w", datadir.ErrDisk, err)
	}
	return nil
}

// Add works out what an event changes. After an error the draft is as it was, except that one which
// was to hold a retirement or a purge must not be applied.
func (d *Draft) Add(ev *event.Event) error {
	if !d.Accepts(ev.Kind) {
		return fmt.Errorf("the %s at log offset %d cannot share a draft with the events before it", ev.Kind, ev.Offset)
	}
	if d.index != nil {
		if err := d.addToIndex(ev); err != nil {
			return err
		}
	}
	if edit, ok := event.EditOfBlocks(ev); ok {
		d.blockEdits = append(d.blockEdits, edit)
	}
	d.count(ev)
	return nil
}

// AddPublication is Add for a caller that has just looked up what each delivery replaces. For a new
// GUID that is the zero HeldTell.
func (d *Draft) AddPublication(ev *event.Event, replaced []HeldTell) {
	d.deliver(ev, replaced)
	d.count(ev)
}

func (d *Draft) count(ev *event.Event) {
	d.State.Apply(ev)
	d.events++
	d.lastKind = ev.Kind
	d.exclusive = needsOwnDraft(ev.Kind)
}

func (d *Draft) addToIndex(ev *event.Event) error {
	switch ev.Kind {
	case event.Publication:
		return d.addLoggedPublication(ev)
	case event.Ack:
		for _, ack := range ev.Acks {
			d.addAck(delivery{ev.Mailbox, ack.Publication}, ev.Device)
		}
		return nil
	case event.Retirement:
		return d.addRetirement(ev)
	case event.Purge:
		return d.addPurge(ev)
	default:
		return nil
	}
}

// addLoggedPublication looks up what each delivery replaces. The event does not say, because if
// damage has taken the version in between, it is the one before that which must go.
func (d *Draft) addLoggedPublication(ev *event.Event) error {
	d.replaced = d.replaced[:0]
	for _, to := range ev.Deliveries {
		if !to.Replaces {
			d.replaced = append(d.replaced, HeldTell{})
			continue
		}
		held, err := d.Lookup(to.Mailbox, ev.Record.GUID())
		if err != nil {
			return err
		}
		d.replaced = append(d.replaced, held)
	}
	d.deliver(ev, d.replaced)
	return nil
}

func (d *Draft) deliver(ev *event.Event, replaced []HeldTell) {
	// This comes first, since held.Drafted points into d.tells, which the second loop may move.
	for i, held := range replaced {
		if held.Exists() {
			d.changes.Remove(ev.Deliveries[i].Mailbox, held.Offset)
		}
		if held.Drafted != nil {
			held.Drafted.Replaced = true
		}
	}
	guid := ev.Record.GUID()
	sender := ev.Record.Sender()
	for i, to := range ev.Deliveries {
		entry := Entry{Offset: ev.Offset, Size: ev.Size, Version: to.Version, Timestamp: ev.Record.Timestamp()}
		d.changes.Put(to.Mailbox, guid, sender, entry)
		d.tells = append(d.tells, DraftedTell{
			Mailbox:   to.Mailbox,
			Entry:     entry,
			Record:    ev.Record,
			Published: ev.Time,
			FileTime:  ev.FileTime,
			guid:      guid,
			sender:    sender,
			isNew:     !replaced[i].Exists(),
		})
		for _, device := range to.AckedBy {
			d.addAck(delivery{to.Mailbox, ev.Offset}, device)
		}
	}
}

func (d *Draft) addAck(of delivery, device qmail.Device) {
	d.changes.SetAck(of.mailbox, of.offset, device, true)
	d.acks = append(d.acks, draftedAck{of, device})
}

func (d *Draft) addRetirement(ev *event.Event) error {
	d.retired = append(d.retired, ev.Mailbox)
	return d.index.Scan(ev.Mailbox, d.State.Horizon, func(entry Entry, acked Devices) bool {
		if acked.Has(ev.Device) {
			d.changes.SetAck(ev.Mailbox, entry.Offset, ev.Device, false)
		}
		return true
	})
}

// addPurge removes whatever is held under each GUID, rather than the publication that the event
// names: if damage has taken that one, it is the version before it which must go.
func (d *Draft) addPurge(ev *event.Event) error {
	if d.purged == nil {
		d.purged = map[delivery]bool{}
	}
	for _, tell := range ev.Purged {
		held, err := d.Lookup(ev.Mailbox, tell.GUID)
		if err != nil {
			return err
		}
		if held.Exists() && d.notePurged(delivery{ev.Mailbox, held.Offset}) {
			d.changes.Purge(ev.Mailbox, tell.GUID, held.Offset)
		}
	}
	if ev.PurgesUpTo == 0 {
		return nil
	}
	return d.index.Scan(ev.Mailbox, d.State.Horizon, func(entry Entry, _ Devices) bool {
		if entry.Offset > ev.PurgesUpTo {
			return false
		}
		if d.notePurged(delivery{ev.Mailbox, entry.Offset}) {
			d.changes.Remove(ev.Mailbox, entry.Offset)
		}
		return true
	})
}

// notePurged returns false for a Tell that the draft removes already.
func (d *Draft) notePurged(tell delivery) (isNew bool) {
	isNew = !d.purged[tell]
	d.purged[tell] = true
	return isNew
}
