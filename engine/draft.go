package engine

import (
	"time"

	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/qmail"
)

// draft is all that a run of events will change, worked out before anything is. Drafting may read
// the index and fail, so that applying need not. It reads no clock and no option, so every replay
// gives the same index.
type draft struct {
	index         *index.Index // While there is none, only the state changes.
	before, state state
	changes       index.Batch
	tells         []draftedTell
	acks          []draftedAck
	retired       []qmail.Mailbox // Those in which a device's acks are forgotten.
	purged        int             // Tells, by the purge that begins the draft.
	blocks        []blockEdit
	commit        Commit // Zero unless the events are of this engine's writes.

	// Later events must see the earlier ones, which the index does not show yet. These maps are
	// filled when they are asked, so a draft of one write never touches them.
	named                   map[tellName]int // Into tells.
	acked                   map[delivery]index.Devices
	addedTo                 map[qmail.Mailbox]int
	addedBy                 map[route]int
	tellsMapped, acksMapped int
	tellsCounted            int

	// What each delivery of the next event replaces, as far as whoever adds it has looked that up.
	replacing []heldTell
}

// draftedTell is one delivery. Its record shares its event's memory.
type draftedTell struct {
	tellName
	entry               index.Entry
	sender              qmail.Mailbox
	record              qmail.Record
	published, fileTime time.Time
	fresh               bool // The mailbox did not hold its GUID.
	replaced            bool // By a later one of the draft.
}

type draftedAck struct {
	delivery
	device qmail.Device
}

type tellName struct {
	mailbox qmail.Mailbox
	guid    qmail.GUID
}

type route struct{ sender, recipient qmail.Mailbox }

// delivery names one publication in one mailbox.
type delivery struct {
	mailbox qmail.Mailbox
	at      Offset
}

// heldTell is what a mailbox holds under a GUID.
type heldTell struct {
	index.Holding
	acked   index.Devices // As the index has them; ackedBy adds the draft's.
	drafted *draftedTell  // Nil if it is in the index. Valid until the draft grows.
}

func (d *draft) reset(x *index.Index, s state) {
	if d.named == nil {
		d.named, d.acked = map[tellName]int{}, map[delivery]index.Devices{}
		d.addedTo, d.addedBy = map[qmail.Mailbox]int{}, map[route]int{}
	}
	d.index, d.before, d.state, d.commit = x, s, s, Commit{}
	d.changes.Reset()
	d.purged, d.blocks = 0, nil
	clear(d.tells)
	clear(d.named)
	clear(d.acked)
	clear(d.addedTo)
	clear(d.addedBy)
	d.tellsCounted = 0
	d.tells, d.acks, d.retired, d.tellsMapped, d.acksMapped = d.tells[:0], d.acks[:0], d.retired[:0], 0, 0
}

// beginsDraft reports whether an event sees only the index, and so must not follow others in a draft.
func (ev *Event) beginsDraft() bool { return ev.Kind == RetirementEvent || ev.Kind == PurgeEvent }

// add works out what an event changes. After an error the draft is as it was, or was empty and is void.
func (d *draft) add(ev *Event) (err error) {
	switch {
	case ev.editsBlocks():
		d.blocks = append(d.blocks, ev.blockEdit())
	case d.index == nil:
	case ev.Kind == PublicationEvent:
		err = d.addPublication(ev)
	case ev.Kind == AckEvent:
		for _, a := range ev.Acks {
			d.addAck(delivery{ev.Mailbox, a.Publication}, ev.Device)
		}
	case ev.Kind == RetirementEvent:
		err = d.addRetirement(ev)
	case ev.Kind == PurgeEvent:
		err = d.addPurge(ev)
	}
	if err == nil {
		d.state.apply(ev)
	}
	return err
}

// addPublication looks up what a delivery replaces, rather than taking it from the event: if damage
// took the version in between, it is the one before that which must go.
func (d *draft) addPublication(ev *Event) error {
	guid, sender := ev.Record.GUID(), ev.Record.Sender()
	defer d.forgetReplacing()
	for _, to := range ev.Deliveries[len(d.replacing):] {
		var held heldTell
		if to.Replaces {
			var err error
			if held, _, err = d.lookup(to.Mailbox, guid); err != nil {
				return err
			}
		}
		d.replacing = append(d.replacing, held)
	}
	for i, held := range d.replacing {
		if held.Offset != 0 {
			d.changes.Remove(ev.Deliveries[i].Mailbox, held.Offset)
		}
		if held.drafted != nil {
			held.drafted.replaced = true
		}
	}
	for i, to := range ev.Deliveries {
		entry := index.Entry{Offset: index.Offset(ev.Offset), Size: ev.size, Version: to.Version, Timestamp: ev.Record.Timestamp()}
		d.changes.Put(to.Mailbox, guid, sender, entry)
		d.tells = append(d.tells, draftedTell{
			tellName: tellName{to.Mailbox, guid}, entry: entry, sender: sender, record: ev.Record,
			published: ev.Time, fileTime: ev.FileTime, fresh: d.replacing[i].Offset == 0,
		})
		for _, device := range to.AckedBy {
			d.addAck(delivery{to.Mailbox, ev.Offset}, device)
		}
	}
	return nil
}

func (d *draft) forgetReplacing() { d.replacing = d.replacing[:0] }

func (d *draft) addAck(of delivery, device qmail.Device) {
	d.changes.SetAck(of.mailbox, index.Offset(of.at), device, true)
	d.acks = append(d.acks, draftedAck{of, device})
}

func (d *draft) addRetirement(ev *Event) error {
	d.retired = append(d.retired, ev.Mailbox)
	return d.index.Scan(ev.Mailbox, index.Offset(d.state.horizon), func(entry index.Entry, acked index.Devices) bool {
		if acked.Has(ev.Device) {
			d.changes.SetAck(ev.Mailbox, entry.Offset, ev.Device, false)
		}
		return true
	})
}

// drafted returns the draft's latest delivery of a GUID to a mailbox, or nil.
func (d *draft) drafted(m qmail.Mailbox, guid qmail.GUID) *draftedTell {
	for ; d.tellsMapped < len(d.tells); d.tellsMapped++ {
		d.named[d.tells[d.tellsMapped].tellName] = d.tellsMapped
	}
	if i, ok := d.named[tellName{m, guid}]; ok {
		return &d.tells[i]
	}
	return nil
}

// added counts the new GUIDs that the draft brings a mailbox, from all senders and from one.
func (d *draft) added(m, sender qmail.Mailbox) (all, bySender int) {
	for ; d.tellsCounted < len(d.tells); d.tellsCounted++ {
		if t := &d.tells[d.tellsCounted]; t.fresh {
			d.addedTo[t.mailbox]++
			d.addedBy[route{t.sender, t.mailbox}]++
		}
	}
	return d.addedTo[m], d.addedBy[route{sender, m}]
}

// lookup finds a GUID in the draft or the index.
func (d *draft) lookup(m qmail.Mailbox, guid qmail.GUID) (heldTell, bool, error) {
	if t := d.drafted(m, guid); t != nil {
		return heldTell{Holding: index.Holding{Offset: t.entry.Offset, Size: t.entry.Size, Version: t.entry.Version, Sender: t.sender}, drafted: t}, true, nil
	}
	held, acked, found, err := d.index.LookupAcks(m, guid)
	if !found {
		return heldTell{}, false, err
	}
	return heldTell{Holding: held, acked: acked}, true, nil
}

// ackedHere is the devices that ack a publication in this draft.
func (d *draft) ackedHere(of delivery) index.Devices {
	for ; d.acksMapped < len(d.acks); d.acksMapped++ {
		a := d.acks[d.acksMapped]
		devices := d.acked[a.delivery]
		devices.Add(a.device)
		d.acked[a.delivery] = devices
	}
	return d.acked[of]
}

// ackedBy is the devices that have acked a held Tell, in the draft or the index.
func (d *draft) ackedBy(m qmail.Mailbox, held *heldTell) index.Devices {
	devices := d.ackedHere(delivery{m, Offset(held.Offset)})
	for i := range devices {
		devices[i] |= held.acked[i]
	}
	return devices
}
