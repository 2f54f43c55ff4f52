package index

import (
	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// Entry is a Tell as its mailbox lists it: enough to count, filter and find it without reading it.
type Entry struct {
	Offset    log.Offset // Of its latest publication.
	Size      uint32     // Of that event in the log.
	Version   qmail.Version
	Timestamp qmail.Timestamp
	sender    senderID // Put sets it.
}

// MayBeFrom is true for the Tell's sender, and for no other coin that can be issued.
func (e Entry) MayBeFrom(sender qmail.Mailbox) bool { return e.sender == senderIDOf(sender) }

// Batch is changes that become visible together, in the order of their events.
type Batch struct {
	rows     []row
	guidRows []guidRow
}

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() {
	b.rows = b.rows[:0]
	b.guidRows = b.guidRows[:0]
}

// Len is the number of rows, which are the changes to the mailboxes' Tells and acks.
func (b *Batch) Len() int { return len(b.rows) }

// Put adds a Tell at the end of a mailbox.
func (b *Batch) Put(m qmail.Mailbox, guid qmail.GUID, sender qmail.Mailbox, e Entry) {
	e.sender = senderIDOf(sender)
	b.rows = append(b.rows, row{box: boxOf(m), Entry: e, change: putTell})
	b.guidRows = append(b.guidRows, guidRow{
		key:   guidKey{box: boxOf(m), guid: guid},
		value: guidValue{offset: e.Offset, sender: sender},
	})
}

// Remove takes a replaced publication out of a mailbox, with its acks.
func (b *Batch) Remove(m qmail.Mailbox, tell log.Offset) {
	b.rows = append(b.rows, row{box: boxOf(m), Entry: Entry{Offset: tell}, change: removeTell})
}

// Purge takes a Tell out altogether: its entry, its acks and its GUID, which is then free for any sender.
func (b *Batch) Purge(m qmail.Mailbox, guid qmail.GUID, tell log.Offset) {
	b.Remove(m, tell)
	b.guidRows = append(b.guidRows, guidRow{key: guidKey{box: boxOf(m), guid: guid}, purged: true})
}

// SetAck records or forgets that a device has acked a publication.
func (b *Batch) SetAck(m qmail.Mailbox, tell log.Offset, d qmail.Device, acked bool) {
	r := row{box: boxOf(m), Entry: Entry{Offset: tell}, change: forgetAck, device: d}
	if acked {
		r.change = addAck
	}
	b.rows = append(b.rows, r)
}
