package index

import (
	"iter"
	"math/bits"

	"github.com/beacon/beacon/qmail"
)

// Entry is a Tell's place in its mailbox's order: enough to count, filter and find it without reading it.
type Entry struct {
	Offset    Offset // Of its latest publication.
	Size      uint32 // Of that event in the log.
	Version   qmail.Version
	Timestamp qmail.Timestamp
	sender    senderID
}

// Holding is what a mailbox holds under a GUID.
type Holding struct {
	Offset  Offset
	Size    uint32
	Version qmail.Version
	Sender  qmail.Mailbox
}

// Devices is a set of devices.
type Devices [4]uint64

// Has reports whether d is in the set.
func (s Devices) Has(d qmail.Device) bool { return s[d/64]>>(d%64)&1 != 0 }

// Add puts d into the set.
func (s *Devices) Add(d qmail.Device) { s[d/64] |= 1 << (d % 64) }

// All lists the set in order.
func (s Devices) All() iter.Seq[qmail.Device] {
	return func(yield func(qmail.Device) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(qmail.Device(64*i + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

// Batch is changes that become visible together, in the order of their events.
type Batch struct {
	rows  []row
	names []naming
}

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() { b.rows, b.names = b.rows[:0], b.names[:0] }

// Len is the number of changes to mailbox order and acks.
func (b *Batch) Len() int { return len(b.rows) }

// Put adds a Tell at the end of a mailbox's order.
func (b *Batch) Put(m qmail.Mailbox, guid qmail.GUID, sender qmail.Mailbox, e Entry) {
	e.sender = senderIDOf(sender)
	b.rows = append(b.rows, row{box: boxOf(m), Entry: e})
	b.names = append(b.names, naming{name: name{boxOf(m), guid}, placement: placement{e.Offset, sender}})
}

// Remove takes a replaced publication out of a mailbox's order, with its acks.
func (b *Batch) Remove(m qmail.Mailbox, tell Offset) {
	b.rows = append(b.rows, row{box: boxOf(m), Entry: Entry{Offset: tell}, change: removeTell})
}

// Purge takes a Tell out altogether: its place in the order, its acks and its GUID, which is then
// free for any sender.
func (b *Batch) Purge(m qmail.Mailbox, guid qmail.GUID, tell Offset) {
	b.Remove(m, tell)
	b.names = append(b.names, naming{name: name{boxOf(m), guid}, purged: true})
}

// SetAck records or forgets that a device has acked a publication.
func (b *Batch) SetAck(m qmail.Mailbox, tell Offset, d qmail.Device, acked bool) {
	r := row{box: boxOf(m), Entry: Entry{Offset: tell}, change: forgetAck, device: d}
	if acked {
		r.change = addAck
	}
	b.rows = append(b.rows, r)
}
