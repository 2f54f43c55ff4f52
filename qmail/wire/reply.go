package wire

import (
	"time"

	"github.com/beacon/beacon/qmail"
)

// AppendStatus appends a reply with no payload: a refusal, the success of an Echo or a Tell, or
// the end of a Ping's hold. spent is the time that the server took.
func (r *Request) AppendStatus(dst []byte, status Status, spent time.Duration) []byte {
	dst = append(dst, byte(r.raida), 0, byte(status), byte(r.Command.Group()), 0, 1)
	dst = be.AppendUint16(dst, r.nonceEcho())
	dst = be.AppendUint32(dst, 0) // The size of a payload, which sealPayload fills in.
	dst = be.AppendUint32(dst, saturate[uint32](spent.Microseconds()))
	return append(dst, r.signature[:]...)
}

// beginPayload appends the header of a success, and the gap.
func (r *Request) beginPayload(dst []byte, spent time.Duration) []byte {
	dst = r.AppendStatus(dst, StatusOK, spent)
	return appendZeros(dst, r.gap())
}

// sealPayload finishes the reply that starts at dst[start].
func (r *Request) sealPayload(dst []byte, start int) []byte {
	r.stream.cryptReply(&r.Exchange, dst[start+HeaderSize+r.gap():])
	dst = append(dst, terminator...)
	be.PutUint32(dst[start+atReplySize:], uint32(len(dst)-start-HeaderSize))
	return dst
}

const (
	listHeaderSize = 8
	pageHeaderSize = 24
)

// EntryHeaderSize is what an entry of a Page takes on the wire besides its record.
const EntryHeaderSize = 32

// Room is the number of bytes that the reply can hold: of records for a Ping or a Peek, and of
// records with EntryHeaderSize each for a wait.
func (e Exchange) Room() int {
	if e.Command.Legacy() {
		return MaxReplySize - listHeaderSize - len(terminator)
	}
	return MaxReplySize - e.gap() - pageHeaderSize - len(terminator)
}

// List is the answer to a Ping or a Peek.
type List struct {
	Records []qmail.Record
	LeftOut int // Matching Tells that are not listed. It saturates at 65,535 on the wire.
}

// AppendList appends the reply to a Ping or a Peek. Records that do not fit count as left out.
func (r *Request) AppendList(dst []byte, list List, spent time.Duration) []byte {
	records := recordsThatFit(list.Records, r.Room())
	leftOut := list.LeftOut + len(list.Records) - len(records)

	start := len(dst)
	dst = r.beginPayload(dst, spent)
	dst = append(dst, byte(len(records)))
	dst = be.AppendUint16(dst, saturate[uint16](leftOut))
	dst = appendZeros(dst, 5)
	for _, record := range records {
		dst = append(dst, record...)
	}
	return r.sealPayload(dst, start)
}

func recordsThatFit(records []qmail.Record, room int) []qmail.Record {
	for i, record := range records {
		room -= len(record)
		if room < 0 || i == MaxListRecords {
			return records[:i]
		}
	}
	return records
}

// Entry is one Tell of a Page.
type Entry struct {
	Cursor    qmail.Cursor
	Version   qmail.Version
	Published time.Time // By the server's clock: for display, never for order.
	Acked     bool      // By the device that asked.
	Record    qmail.Record
}

// Page is the answer to a wait.
type Page struct {
	Entries []Entry
	// Total counts the Tells that match, Entries included.
	Total int
	// Next is the last entry's cursor, or the request's if there is no entry.
	Next qmail.Cursor
	// CursorExpired says that the page starts at the oldest Tell instead of at the cursor.
	CursorExpired bool
}

// Truncated reports whether more Tells match than the page lists.
func (p *Page) Truncated() bool { return p.Total > len(p.Entries) }

// AppendPage appends the reply to a wait, ending it before the first entry that does not fit.
// It reads page.Next only if there is no entry.
func (r *Request) AppendPage(dst []byte, page *Page, spent time.Duration) []byte {
	entries := entriesThatFit(page.Entries, r.Room())
	total := max(page.Total, len(page.Entries))
	next := page.Next
	if len(entries) > 0 {
		next = entries[len(entries)-1].Cursor
	}

	start := len(dst)
	dst = r.beginPayload(dst, spent)
	dst = append(dst, bitIf(total > len(entries), flagTruncated)|bitIf(page.CursorExpired, flagCursorExpired), 0)
	dst = be.AppendUint16(dst, uint16(len(entries)))
	dst = be.AppendUint32(dst, saturate[uint32](total))
	dst = append(dst, next[:]...)
	for i := range entries {
		e := &entries[i]
		dst = append(dst, e.Cursor[:]...)
		dst = be.AppendUint32(dst, uint32(e.Version))
		dst = be.AppendUint64(dst, uint64(e.Published.UnixMilli()))
		dst = append(dst, bitIf(e.Acked, flagAcked), 0)
		dst = be.AppendUint16(dst, uint16(len(e.Record)))
		dst = append(dst, e.Record...)
	}
	return r.sealPayload(dst, start)
}

func entriesThatFit(entries []Entry, room int) []Entry {
	for i := range entries {
		room -= EntryHeaderSize + len(entries[i].Record)
		if room < 0 || i == MaxPageEntries {
			return entries[:i]
		}
	}
	return entries
}

// CommandSet has bit n set if command n of group 22 is served.
type CommandSet uint32

// AllCommands is beacon_status, wait and ack.
const AllCommands CommandSet = 0x0E

// Has reports whether the set holds a command of group 22.
func (s CommandSet) Has(c Command) bool { return c.Group() == GroupBeacon && s>>byte(c)&1 != 0 }

// Info is the answer to beacon_status. On the wire durations are whole seconds, rounded up, and
// numbers saturate.
type Info struct {
	Commands       CommandSet
	ServerTime     time.Time
	Retained       int          // Tells in this mailbox.
	Unacked        int          // Those that this device has not acked.
	NewestCursor   qmail.Cursor // Zero for an empty mailbox.
	MaxHold        time.Duration
	Sweep          time.Duration // How late a hold may end; 0 if each ends on time.
	ParkedPolls    int           // On this mailbox now.
	MaxParkedPolls int
	MaxRecords     int // MaxPageEntries on our server.
	MaxAckEntries  int // MaxAcks on our server.
	MaxReplyBytes  int // MaxReplySize on our server.
	Retention      time.Duration
	MaxTells       int // In one mailbox.
}

const infoSize = 60

// AppendInfo appends the reply to a beacon_status.
func (r *Request) AppendInfo(dst []byte, info *Info, spent time.Duration) []byte {
	start := len(dst)
	dst = r.beginPayload(dst, spent)
	dst = be.AppendUint32(dst, uint32(info.Commands))
	dst = be.AppendUint64(dst, uint64(info.ServerTime.UnixMilli()))
	dst = be.AppendUint32(dst, saturate[uint32](info.Retained))
	dst = be.AppendUint32(dst, saturate[uint32](info.Unacked))
	dst = append(dst, info.NewestCursor[:]...)
	dst = be.AppendUint16(dst, saturate[uint16](wholeSeconds(info.MaxHold)))
	dst = be.AppendUint16(dst, saturate[uint16](wholeSeconds(info.Sweep)))
	dst = be.AppendUint16(dst, saturate[uint16](info.ParkedPolls))
	dst = be.AppendUint16(dst, saturate[uint16](info.MaxParkedPolls))
	dst = be.AppendUint16(dst, saturate[uint16](info.MaxRecords))
	dst = be.AppendUint16(dst, saturate[uint16](info.MaxAckEntries))
	dst = be.AppendUint32(dst, saturate[uint32](info.MaxReplyBytes))
	dst = be.AppendUint32(dst, saturate[uint32](wholeSeconds(info.Retention)))
	dst = be.AppendUint32(dst, saturate[uint32](info.MaxTells))
	return r.sealPayload(dst, start)
}

// wholeSeconds rounds up, so that a short hold does not become 0, which means the longest.
func wholeSeconds(d time.Duration) int64 {
	if d%time.Second > 0 {
		return int64(d/time.Second) + 1
	}
	return int64(d / time.Second)
}

// AppendAckResults appends the reply to an ack, which has a result for each of its entries.
func (r *Request) AppendAckResults(dst []byte, results []qmail.AckResult, spent time.Duration) []byte {
	start := len(dst)
	dst = r.beginPayload(dst, spent)
	dst = be.AppendUint16(dst, uint16(len(results)))
	dst = appendZeros(dst, 2)
	for _, result := range results {
		dst = append(dst, byte(result))
	}
	return r.sealPayload(dst, start)
}
