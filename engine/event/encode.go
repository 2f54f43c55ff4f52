package event

import (
	"encoding/binary"

	"github.com/beacon/beacon/internal/binread"
)

// Append encodes the event as the log holds it.
func (ev *Event) Append(b []byte) []byte {
	b = append(b, byte(ev.Kind))
	b = binary.AppendVarint(b, ev.Time.UnixMilli())
	b = binary.AppendUvarint(b, uint64(ev.Running.Milliseconds()))
	switch ev.Kind {
	case Publication:
		return ev.appendPublication(b)
	case Ack, Retirement:
		return ev.appendAcks(b)
	case Purge:
		return ev.appendPurge(b)
	case Blocking, Unblocking, BlocksRestated:
		return ev.appendBlocks(b)
	default:
		return ev.appendState(b)
	}
}

func (ev *Event) appendPublication(b []byte) []byte {
	imported := !ev.FileTime.IsZero()
	b = binread.AppendBool(b, imported)
	if imported {
		b = binary.AppendVarint(b, ev.FileTime.Unix())
		b = binary.AppendUvarint(b, uint64(ev.FileTime.Nanosecond()))
	}
	b = append(b, byte(len(ev.Deliveries)))
	for i := range ev.Deliveries {
		b = ev.Deliveries[i].append(b)
	}
	return append(b, ev.Record...)
}

// append ends with a count, which is 0 for a new GUID, and otherwise 1 more than the acks that follow it.
func (d *Delivery) append(b []byte) []byte {
	b = d.Mailbox.Append(b)
	b = binary.AppendUvarint(b, uint64(d.Version))
	if !d.Replaces {
		return append(b, 0)
	}
	b = binary.AppendUvarint(b, uint64(1+len(d.AckedBy)))
	for _, device := range d.AckedBy {
		b = append(b, byte(device))
	}
	return b
}

// appendAcks also serves a retirement, which has no acks.
func (ev *Event) appendAcks(b []byte) []byte {
	b = ev.Mailbox.Append(b)
	b = append(b, byte(ev.Device))
	for _, ack := range ev.Acks {
		b = append(b, ack.GUID[:]...)
		b = binary.AppendUvarint(b, uint64(ack.Version))
		b = binary.AppendUvarint(b, uint64(ack.Publication))
	}
	return b
}

func (ev *Event) appendPurge(b []byte) []byte {
	b = ev.Mailbox.Append(b)
	b = binread.AppendBool(b, ev.ContinuesPurge)
	b = binary.AppendUvarint(b, uint64(ev.PurgesUpTo))
	for _, tell := range ev.Purged {
		b = append(b, tell.GUID[:]...)
		b = binary.AppendUvarint(b, uint64(tell.Publication))
	}
	return b
}

func (ev *Event) appendBlocks(b []byte) []byte {
	edit, _ := EditOfBlocks(ev)
	if ev.Kind == BlocksRestated {
		b = append(b, byte(edit.effect))
		b = binary.AppendUvarint(b, uint64(ev.blocksAt))
	}
	for _, key := range edit.keys {
		b = key.sender.Append(b)
		b = binread.AppendBool(b, key.hasRecipient)
		if key.hasRecipient {
			b = key.to.Append(b)
		}
	}
	return b
}

// firmRetention is set in a retention below the default, unless that is tentative. A version that
// does not know the bit reads a negative retention, and keeps to the default.
const firmRetention = 1 << 63

func (ev *Event) appendState(b []byte) []byte {
	retention := uint64(ev.Retention)
	if isBelowDefault(ev.Retention) && !ev.tentative {
		retention |= firmRetention
	}
	b = binary.AppendUvarint(b, uint64(ev.Horizon))
	b = binary.AppendUvarint(b, uint64(ev.newest))
	b = binary.AppendUvarint(b, uint64(ev.reset))
	b = binary.AppendUvarint(b, retention)
	b = binary.AppendUvarint(b, uint64(ev.blocksAt))
	return binary.AppendUvarint(b, uint64(ev.lastChange))
}
