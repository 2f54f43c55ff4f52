package event

import (
	"errors"
	"fmt"
	"time"

	"github.com/beacon/beacon/internal/binread"
	"github.com/beacon/beacon/qmail"
)

// maxDevices is how many devices a mailbox can have, and so how many acks a delivery can inherit.
const maxDevices = 256

var errMalformed = errors.New("an event is malformed although its checksum holds")

// UnmarshalBinary decodes an event as the log holds it, all but its Offset. It reuses the event's
// slices, and Record shares b's memory.
func (ev *Event) UnmarshalBinary(b []byte) error {
	r := binread.New(b)
	ev.Reuse(Kind(r.Byte()))
	ev.Size = uint32(len(b))
	ev.Time = time.UnixMilli(r.Varint())
	ev.Running = time.Duration(r.Uvarint()) * time.Millisecond
	switch ev.Kind {
	case Publication:
		ev.decodePublication(&r)
	case Ack, Retirement:
		ev.decodeAcks(&r)
	case Purge:
		ev.decodePurge(&r)
	case Blocking, Unblocking:
		ev.Blocks = decodeBlocks(&r)
	case BlocksRestated:
		ev.decodeRestatedBlocks(&r)
	case Clock, Expiry, Reset, RetentionChange:
		ev.decodeState(&r)
	default:
		return fmt.Errorf("%w: its kind %d is unknown", errMalformed, ev.Kind)
	}
	if r.Failed() {
		return fmt.Errorf("%w: a field of a %s event of %d bytes is cut short or out of range", errMalformed, ev.Kind, len(b))
	}
	if r.Len() > 0 {
		return fmt.Errorf("%w: %d bytes are left over after a %s event", errMalformed, r.Len(), ev.Kind)
	}
	return nil
}

// decodeAt decodes the record at an offset.
func (ev *Event) decodeAt(at Offset, record []byte) error {
	if err := ev.UnmarshalBinary(record); err != nil {
		return fmt.Errorf("log offset %d: %w", at, err)
	}
	ev.Offset = at
	return nil
}

func (ev *Event) decodePublication(r *binread.Reader) {
	if imported := r.Bool(); imported {
		seconds := r.Varint()
		nanoseconds := r.Uvarint()
		ev.FileTime = time.Unix(seconds, int64(nanoseconds))
	}
	for range r.Byte() {
		delivery, ok := decodeShortDelivery(r)
		if !ok {
			delivery = decodeDelivery(r)
		}
		ev.Deliveries = append(ev.Deliveries, delivery)
	}
	if r.Len() < qmail.RecordHeaderSize {
		r.Fail()
	}
	ev.Record = r.Take(r.Len())
}

// decodeShortDelivery takes a delivery only if it has a version below 128 and inherits no ack. Nearly
// all are like that, and each reader of a Tell passes all its recipients. BenchmarkDecodePublication
// pays for it.
func decodeShortDelivery(r *binread.Reader) (Delivery, bool) {
	const versionAt, countAt, size = qmail.MailboxSize, qmail.MailboxSize + 1, qmail.MailboxSize + 2
	b := r.Peek()
	if len(b) < size || b[versionAt] >= 0x80 || b[countAt] > 1 {
		return Delivery{}, false
	}
	r.Take(size)
	return Delivery{Mailbox: qmail.DecodeMailbox(b), Version: qmail.Version(b[versionAt]), Replaces: b[countAt] == 1}, true
}

func decodeDelivery(r *binread.Reader) Delivery {
	var d Delivery
	d.Mailbox = r.Mailbox()
	d.Version = qmail.Version(r.Uvarint())
	count := r.Uvarint()
	if count == 0 {
		return d
	}
	d.Replaces = true
	for _, device := range r.Take(int(min(count-1, maxDevices))) {
		d.AckedBy = append(d.AckedBy, qmail.Device(device))
	}
	return d
}

func (ev *Event) decodeAcks(r *binread.Reader) {
	ev.Mailbox = r.Mailbox()
	ev.Device = qmail.Device(r.Byte())
	for ev.Kind == Ack && r.Len() > 0 {
		var ack AckedTell
		ack.GUID = r.GUID()
		ack.Version = qmail.Version(r.Uvarint())
		ack.Publication = Offset(r.Uvarint())
		ev.Acks = append(ev.Acks, ack)
	}
}

func (ev *Event) decodePurge(r *binread.Reader) {
	ev.Mailbox = r.Mailbox()
	ev.ContinuesPurge = r.Bool()
	ev.PurgesUpTo = Offset(r.Uvarint())
	for r.Len() > 0 {
		var tell PurgedTell
		tell.GUID = r.GUID()
		tell.Publication = Offset(r.Uvarint())
		ev.Purged = append(ev.Purged, tell)
	}
}

func decodeBlocks(r *binread.Reader) []Block {
	blocks := []Block{}
	for r.Len() > 0 {
		block := Block{Sender: r.Mailbox()}
		if hasRecipient := r.Bool(); hasRecipient {
			block.To = new(r.Mailbox())
		}
		blocks = append(blocks, block)
	}
	return blocks
}

func (ev *Event) decodeRestatedBlocks(r *binread.Reader) {
	effect := blockEffect(r.Byte())
	if effect > removesBlocks {
		r.Fail()
	}
	ev.blocksAt = Offset(r.Uvarint())
	ev.restated = newBlockEdit(effect, decodeBlocks(r))
}

func (ev *Event) decodeState(r *binread.Reader) {
	ev.Horizon = Offset(r.Uvarint())
	ev.newest = Offset(r.Uvarint())
	ev.reset = ResetID(r.Uvarint())
	retention := optionalUvarint(r)
	ev.Retention = time.Duration(retention &^ firmRetention)
	ev.tentative = isBelowDefault(ev.Retention) && retention&firmRetention == 0
	ev.blocksAt = Offset(optionalUvarint(r))
	ev.lastChange = ChangeID(optionalUvarint(r))
}

// optionalUvarint reads a field that format 1 lacks, and that is then zero.
func optionalUvarint(r *binread.Reader) uint64 {
	if r.Len() == 0 {
		return 0
	}
	return r.Uvarint()
}
