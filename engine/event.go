package engine

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/beacon/beacon/qmail"
)

// EventKind says what an Event is. The values are those in the log.
type EventKind uint8

// Every change of state is one of these.
const (
	PublicationEvent EventKind = 1
	AckEvent         EventKind = 2
	RetirementEvent  EventKind = 3
	ClockEvent       EventKind = 4 // Carries the running time forward.
	ExpiryEvent      EventKind = 5 // Moves the horizon.
	ResetEvent       EventKind = 6 // Expires all cursors.
	RetentionEvent   EventKind = 7 // Changes the retention.
	PurgeEvent       EventKind = 8 // Removes Tells from one mailbox. A large purge is many.
	BlockEvent       EventKind = 9
	UnblockEvent     EventKind = 10
	BlockListEvent   EventKind = 11 // Restates blocks, so that they outlive expiry and damage. It changes nothing.
)

var eventNames = [...]string{
	"unknown", "publication", "ack", "retirement", "clock", "expiry", "reset", "retention", "purge", "block", "unblock", "blocklist",
}

func (k EventKind) String() string {
	if int(k) >= len(eventNames) {
		k = 0
	}
	return eventNames[k]
}

// Event is one entry of the log. Which fields are set depends on its kind.
type Event struct {
	Kind     EventKind
	Offset   Offset
	Position Position      // Set by a feed.
	Time     time.Time     // The wall clock, for display.
	Running  time.Duration // The store's running time.
	size     uint32        // Of its encoding.

	// A publication.
	Record     qmail.Record
	Deliveries []Delivery
	FileTime   time.Time // Zero unless it was imported.

	// An ack or a retirement.
	Mailbox qmail.Mailbox
	Device  qmail.Device
	Acks    []AckedTell

	// A purge, which also has Mailbox.
	Purged     []PurgedTell // But for those that were damaged.
	purgesUpTo Offset       // The last of those, or zero.
	continues  bool         // It is not the first event of its purge.

	// A block or an unblock.
	Blocks   []Block
	restated blockEdit // Of a block list, which also has blocksAt.

	// Clock, expiry, reset and retention events each restate all of this, so losing one costs little.
	Horizon    Offset
	Retention  time.Duration // Zero if none was ever given.
	tentative  bool          // As in loggedRetention.
	reset      resetID
	newest     Offset
	blocksAt   Offset
	lastChange changeID
}

// Delivery is one recipient of a publication, with everything about it decided.
type Delivery struct {
	Mailbox  qmail.Mailbox
	Version  qmail.Version
	Replaces bool           // The mailbox held the GUID already.
	AckedBy  []qmail.Device // What a repeated publication inherits.
}

// AckedTell is one entry of an ack event.
type AckedTell struct {
	qmail.Ack
	Publication Offset
}

var errBadEvent = errors.New("an event is malformed although its checksum holds")

// append encodes the event. docs/storage.md has the layout.
func (ev *Event) append(b []byte) []byte {
	b = binary.AppendVarint(append(b, byte(ev.Kind)), ev.Time.UnixMilli())
	b = binary.AppendUvarint(b, uint64(ev.Running.Milliseconds()))
	switch ev.Kind {
	case PublicationEvent:
		return ev.appendPublication(b)
	case AckEvent, RetirementEvent:
		b = append(ev.Mailbox.Append(b), byte(ev.Device))
		for _, a := range ev.Acks {
			b = binary.AppendUvarint(append(b, a.GUID[:]...), uint64(a.Version))
			b = binary.AppendUvarint(b, uint64(a.Publication))
		}
		return b
	case PurgeEvent:
		return ev.appendPurge(b)
	case BlockEvent, UnblockEvent, BlockListEvent:
		return ev.appendBlocks(b)
	default:
		b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(ev.Horizon)), uint64(ev.newest))
		b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(ev.reset)), ev.encodeRetention())
		return binary.AppendUvarint(binary.AppendUvarint(b, uint64(ev.blocksAt)), uint64(ev.lastChange))
	}
}

// firmRetention is set in a retention below the default, unless that is tentative. A version that
// does not know the bit reads a negative retention, and keeps to the default.
const firmRetention = 1 << 63

func (ev *Event) encodeRetention() uint64 {
	if isShort(ev.Retention) && !ev.tentative {
		return uint64(ev.Retention) | firmRetention
	}
	return uint64(ev.Retention)
}

func (ev *Event) decodeRetention(field uint64) {
	ev.Retention = time.Duration(field &^ firmRetention)
	ev.tentative = isShort(ev.Retention) && field&firmRetention == 0
}

func isShort(retention time.Duration) bool { return retention > 0 && retention < DefaultRetention }

func (ev *Event) appendPublication(b []byte) []byte {
	if ev.FileTime.IsZero() {
		b = append(b, 0)
	} else {
		b = binary.AppendVarint(append(b, 1), ev.FileTime.Unix())
		b = binary.AppendUvarint(b, uint64(ev.FileTime.Nanosecond()))
	}
	b = append(b, byte(len(ev.Deliveries)))
	for _, d := range ev.Deliveries {
		b = binary.AppendUvarint(d.Mailbox.Append(b), uint64(d.Version))
		if !d.Replaces {
			b = append(b, 0)
			continue
		}
		b = binary.AppendUvarint(b, uint64(1+len(d.AckedBy)))
		for _, device := range d.AckedBy {
			b = append(b, byte(device))
		}
	}
	return append(b, ev.Record...)
}

// UnmarshalBinary decodes an event as the log holds it, all but its Offset. It reuses the event's
// slices, and Record shares b's memory.
func (ev *Event) UnmarshalBinary(b []byte) error {
	d := decoder{rest: b}
	*ev = Event{Kind: EventKind(d.byte()), Deliveries: ev.Deliveries[:0], Acks: ev.Acks[:0]}
	ev.Time = time.UnixMilli(d.varint())
	ev.Running = time.Duration(d.uvarint()) * time.Millisecond
	switch ev.Kind {
	case PublicationEvent:
		ev.decodePublication(&d)
	case AckEvent, RetirementEvent:
		ev.Mailbox, ev.Device = d.mailbox(), qmail.Device(d.byte())
		for ev.Kind == AckEvent && len(d.rest) > 0 {
			ack := qmail.Ack{GUID: qmail.GUID(d.take(len(qmail.GUID{}))), Version: qmail.Version(d.uvarint())}
			ev.Acks = append(ev.Acks, AckedTell{ack, Offset(d.uvarint())})
		}
	case ClockEvent, ExpiryEvent, ResetEvent, RetentionEvent:
		ev.Horizon, ev.newest, ev.reset = Offset(d.uvarint()), Offset(d.uvarint()), resetID(d.uvarint())
		ev.decodeRetention(d.optionalUvarint())
		ev.blocksAt, ev.lastChange = Offset(d.optionalUvarint()), changeID(d.optionalUvarint())
	case PurgeEvent:
		ev.decodePurge(&d)
	case BlockEvent, UnblockEvent, BlockListEvent:
		ev.decodeBlocks(&d)
	default:
		return errBadEvent
	}
	if d.failed || len(d.rest) > 0 {
		return errBadEvent
	}
	return nil
}

func (ev *Event) decodePublication(d *decoder) {
	if d.byte() != 0 {
		ev.FileTime = time.Unix(d.varint(), int64(d.uvarint()))
	}
	for range d.byte() {
		// Each reader of a Tell passes all its recipients, and nearly all of them are this short.
		if b := d.rest; len(b) >= 7 && b[5] < 0x80 && b[6] <= 1 {
			ev.Deliveries = append(ev.Deliveries, Delivery{Mailbox: qmail.DecodeMailbox(b), Version: qmail.Version(b[5]), Replaces: b[6] == 1})
			d.rest = b[7:]
			continue
		}
		delivery := Delivery{Mailbox: d.mailbox(), Version: qmail.Version(d.uvarint())}
		if n := d.uvarint(); n > 0 {
			delivery.Replaces = true
			for _, device := range d.take(int(min(n-1, 256))) {
				delivery.AckedBy = append(delivery.AckedBy, qmail.Device(device))
			}
		}
		ev.Deliveries = append(ev.Deliveries, delivery)
	}
	if len(d.rest) < qmail.RecordHeaderSize {
		d.fail()
	}
	ev.Record, d.rest = d.rest, nil
}

// decoder reads fields in turn. Past the end it yields zeros and remembers that it failed.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) fail() { d.rest, d.failed = nil, true }

func (d *decoder) take(n int) []byte {
	if len(d.rest) < n {
		d.fail()
		return make([]byte, n)
	}
	b := d.rest[:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) byte() byte             { return d.take(1)[0] }
func (d *decoder) mailbox() qmail.Mailbox { return qmail.DecodeMailbox(d.take(qmail.MailboxSize)) }

func (d *decoder) uvarint() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

// optionalUvarint reads a field that an older format lacks, and that is then zero.
func (d *decoder) optionalUvarint() uint64 {
	if len(d.rest) == 0 {
		return 0
	}
	return d.uvarint()
}

func (d *decoder) varint() int64 {
	zigzag := d.uvarint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}
