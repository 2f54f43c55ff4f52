package client

import (
	"slices"
	"time"

	"github.com/beacon/beacon/qmail"
)

// Tell is a received record and what its beacon said about it. Ping and Peek say nothing, so
// after them Version and Published are zero.
type Tell struct {
	Record    qmail.Record
	Beacon    qmail.RAIDA   // The first to deliver it.
	Version   qmail.Version // That beacon's own count.
	Published time.Time     // By that beacon's clock.
	Edit      bool          // The store holds other bytes under this GUID and sender. Store.Add sets it.
}

// Position is how far a listener has come on one beacon.
type Position struct {
	Cursor qmail.Cursor
	// Acks are owed to the beacon for Tells that are stored.
	Acks []qmail.Ack
	// Recovering is set from an expired cursor to the end of the catch-up that follows it. Until
	// then the beacon's acks are not trusted to hide anything.
	Recovering bool
}

func (p Position) equal(q Position) bool {
	return p.Cursor == q.Cursor && p.Recovering == q.Recovering && slices.Equal(p.Acks, q.Acks)
}

// Store is a listener's memory of one mailbox. Each method that writes must return only when
// the change would survive a power cut. A Listener makes one call at a time, and stops at the
// first error.
type Store interface {
	// Device returns an id from 2 to 255, drawn at random once and the same ever after. Nothing is
	// acked or hidden under it.
	Device() (qmail.Device, error)

	// Add keeps the Tells that are new, as undelivered, and returns them. A Tell is new unless the
	// store holds a record with the same bytes, which start with the GUID. So that an edit back to
	// earlier bytes is not lost, those are new too if they differ from what was last added under
	// the GUID and sender, and their beacon has listed that under a lower version.
	Add(tells []Tell) (added []Tell, err error)
	// Undelivered returns the Tells that were added and not yet marked, oldest first.
	Undelivered() ([]Tell, error)
	// MarkDelivered marks the first n of them.
	MarkDelivered(n int) error

	// Position returns what SetPosition last saved for a beacon, if it ever did.
	Position(beacon qmail.RAIDA) (position Position, found bool, err error)
	// SetPosition saves the whole of a position or none of it.
	SetPosition(beacon qmail.RAIDA, position Position) error
}
