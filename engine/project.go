package engine

import "github.com/beacon/beacon/index"

// These functions say what each event does to the index, for commits and replays alike. They read
// no clock and no option, so every replay gives the same index.

// projectPublication takes, for each delivery, the offset of the publication that it replaces, or zero.
func projectPublication(changes *index.Batch, ev *Event, size int, replaced []Offset) {
	entry := index.Entry{Offset: index.Offset(ev.Offset), Size: uint32(size), Timestamp: ev.Record.Timestamp()}
	for i, d := range ev.Deliveries {
		if replaced[i] != 0 {
			changes.Remove(d.Mailbox, index.Offset(replaced[i]))
		}
		entry.Version = d.Version
		changes.Put(d.Mailbox, ev.Record.GUID(), ev.Record.Sender(), entry)
		for _, device := range d.AckedBy {
			changes.SetAck(d.Mailbox, entry.Offset, device, true)
		}
	}
}

func projectAcks(changes *index.Batch, ev *Event) {
	for _, a := range ev.Acks {
		changes.SetAck(ev.Mailbox, index.Offset(a.Publication), ev.Device, true)
	}
}

func projectRetirement(x *index.Index, changes *index.Batch, ev *Event, horizon Offset) error {
	return x.Scan(ev.Mailbox, index.Offset(horizon), func(entry index.Entry, acked index.Devices) bool {
		if acked.Has(ev.Device) {
			changes.SetAck(ev.Mailbox, entry.Offset, ev.Device, false)
		}
		return true
	})
}
