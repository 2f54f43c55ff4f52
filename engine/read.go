package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/qmail"
)

// Limit bounds a page. The first Tell is always let in, so that paging goes on.
type Limit struct {
	Tells        int // 4,096 if zero.
	Bytes        int // 1 MiB if zero.
	BytesPerTell int // What a Tell costs against Bytes on top of its record.
}

func (l Limit) withDefaults() Limit {
	return Limit{cmp.Or(max(l.Tells, 0), 4096), cmp.Or(max(l.Bytes, 0), 1<<20), l.BytesPerTell}
}

// Query asks for a mailbox's Tells after a cursor, in the order of their publication.
type Query struct {
	Mailbox   qmail.Mailbox
	Device    qmail.Device
	After     qmail.Cursor // Zero starts at the oldest Tell.
	HideAcked bool         // Leave out what Device has acked.
	Limit     Limit
	CaughtUp  bool // CatchUp has returned for After, so Read need not call it.
}

// Tell is a notice that a mailbox holds.
type Tell struct {
	Cursor    qmail.Cursor
	Version   qmail.Version
	Published time.Time // For display, never for order.
	Acked     bool      // By the device that asked.
	Record    qmail.Record
}

// Page is the answer to a read. The next read into the same Page reuses its memory, records included.
type Page struct {
	Tells []Tell
	Total int          // Tells that match, these included.
	Next  qmail.Cursor // The last Tell's cursor, or the query's if there is none.
	// CursorExpired says that the cursor's place is gone, and the page starts at the oldest Tell.
	CursorExpired bool

	found index.Listing
	event Event
	buf   []byte
}

// MailboxStatus counts a mailbox's Tells.
type MailboxStatus struct {
	Retained int
	Unacked  int          // By the device that asked.
	Newest   qmail.Cursor // Zero for an empty mailbox.
	Parked   int          // Watches on the mailbox.
}

// Read fills a page. It never waits for a commit, and sees each that has begun to wake watchers.
// Only a member of a cluster that is Behind the cursor waits, for CatchUp.
func (e *Engine) Read(q Query, p *Page) error {
	if e.member != nil && !q.CaughtUp {
		if err := e.CatchUp(q.After); err != nil {
			return err
		}
	}
	err := e.reader.read(q, p)
	return e.member.vouch(err, len(p.Tells) > 0)
}

// ReadSince fills a page as Ping and Peek list: the Tells whose sender's timestamp is at or after
// since, by that timestamp and then by publication. Acks hide nothing, and Next is of no use.
func (e *Engine) ReadSince(m qmail.Mailbox, since qmail.Timestamp, limit Limit, p *Page) error {
	err := e.reader.readSince(m, since, limit, p)
	return e.member.vouch(err, len(p.Tells) > 0)
}

// Status counts a mailbox's Tells without reading them.
func (e *Engine) Status(m qmail.Mailbox, d qmail.Device) (MailboxStatus, error) {
	s, err := e.reader.status(m, d)
	s.Parked = e.watches.count(m)
	return s, e.member.vouch(err, false)
}

func (p *Page) reset(after qmail.Cursor) {
	p.Tells, p.found.Matches, p.buf = p.Tells[:0], p.found.Matches[:0], p.buf[:0]
	p.Total, p.Next, p.CursorExpired = 0, after, false
}

// consider counts an arrival that follows the query's cursor, and notes it while the page has room.
func (p *Page) consider(q *Query, entry index.Entry, acked bool) {
	if q.HideAcked && acked {
		return
	}
	if p.Total++; len(p.found.Matches) < q.Limit.Tells {
		p.found.Matches = append(p.found.Matches, index.Match{Entry: entry, Acked: acked})
	}
}

// considerSince is consider for a list by timestamp, which keepEarliest must then put in order.
func (p *Page) considerSince(since qmail.Timestamp, limit Limit, entry index.Entry) {
	if entry.Timestamp < since {
		return
	}
	p.Total++
	if p.found.Matches = append(p.found.Matches, index.Match{Entry: entry}); len(p.found.Matches)/4 >= limit.Tells {
		p.keepEarliest(limit)
	}
}

func (p *Page) keepEarliest(limit Limit) {
	slices.SortFunc(p.found.Matches, func(a, b index.Match) int {
		return cmp.Or(cmp.Compare(a.Timestamp, b.Timestamp), cmp.Compare(a.Offset, b.Offset))
	})
	p.found.Matches = p.found.Matches[:min(len(p.found.Matches), limit.Tells)]
}

// list copies a match's record into the page, unless it does not fit.
func (p *Page) list(m index.Match, cursor qmail.Cursor, published time.Time, record qmail.Record, limit Limit) (fits bool) {
	used := len(p.buf)
	if n := len(p.Tells); n > 0 && used+len(record)+(n+1)*limit.BytesPerTell > limit.Bytes {
		return false
	}
	p.buf, p.Next = append(p.buf, record...), cursor
	p.Tells = append(p.Tells, Tell{cursor, m.Version, published, m.Acked, slices.Clip(p.buf[used:])})
	return true
}
