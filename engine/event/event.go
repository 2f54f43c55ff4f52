// Package event is what a beacon's log holds: the events, their encoding, and the state that they add
// up to. Every change to a beacon is an event, and each carries all that was decided about it, so
// that applying one needs no clock and no configuration.
//
// A Log reads the log as events. A FeedReader follows them from a Position. docs/storage.md has the
// layout of each kind. Programs use these types through their aliases in package engine.
package event

import (
	"time"

	"github.com/beacon/beacon/qmail"
)

// Kind says what an Event is. The values are those in the log.
type Kind uint8

// Every change of state is one of these.
const (
	Publication     Kind = 1
	Ack             Kind = 2
	Retirement      Kind = 3
	Clock           Kind = 4 // Carries the running time forward.
	Expiry          Kind = 5 // Moves the horizon.
	Reset           Kind = 6 // Expires all cursors.
	RetentionChange Kind = 7
	Purge           Kind = 8 // Removes Tells from one mailbox. A large purge is many events.
	Blocking        Kind = 9
	Unblocking      Kind = 10
	BlocksRestated  Kind = 11 // Repeats blocks, so that they outlive expiry and damage. It changes nothing.
)

var kindNames = [...]string{
	"unknown", "publication", "ack", "retirement", "clock", "expiry", "reset", "retention", "purge", "block", "unblock", "blocklist",
}

func (k Kind) String() string {
	if int(k) >= len(kindNames) {
		return kindNames[0]
	}
	return kindNames[k]
}

// restatesState reports whether an event of this kind holds the whole State, so that losing one costs little.
func (k Kind) restatesState() bool {
	return k == Clock || k == Expiry || k == Reset || k == RetentionChange
}

// Event is one record of the log. Which fields are set depends on its kind.
type Event struct {
	Kind     Kind
	Offset   Offset
	Size     uint32        `json:"-"` // Of its encoding.
	Position Position      // Set by a feed.
	Time     time.Time     // The wall clock, for display.
	Running  time.Duration // The store's running time.

	// A publication.
	Record     qmail.Record
	Deliveries []Delivery
	FileTime   time.Time // Zero unless it was imported.

	// An ack or a retirement.
	Mailbox qmail.Mailbox
	Device  qmail.Device
	Acks    []AckedTell

	// A purge, which also has Mailbox. A Tell that is damaged has no GUID to be listed by, so the
	// purge removes every Tell up to the last such one.
	Purged         []PurgedTell
	PurgesUpTo     Offset `json:"-"` // The last damaged Tell, or zero.
	ContinuesPurge bool   `json:"-"` // It is not the first event of its purge.

	// A block or an unblock.
	Blocks []Block

	// A block list, which also has blocksAt.
	restated BlockEdit

	// A clock, expiry, reset or retention event. The fields are those of State.
	Horizon    Offset
	Retention  time.Duration // Zero if none was ever given.
	tentative  bool
	reset      ResetID
	newest     Offset
	blocksAt   Offset
	lastChange ChangeID
}

// Delivery is one recipient of a publication, with everything about it decided.
type Delivery struct {
	Mailbox  qmail.Mailbox
	Version  qmail.Version
	Replaces bool           // The mailbox held the GUID already.
	AckedBy  []qmail.Device // The acks that a repeated publication inherits.
}

// AckedTell is one entry of an ack event.
type AckedTell struct {
	qmail.Ack
	Publication Offset
}

// PurgedTell is one entry of a purge event.
type PurgedTell struct {
	GUID        qmail.GUID
	Publication Offset
}

// Reuse empties the event, gives it a kind, and keeps the memory of its deliveries and acks.
func (ev *Event) Reuse(kind Kind) {
	*ev = Event{Kind: kind, Deliveries: ev.Deliveries[:0], Acks: ev.Acks[:0]}
}
