package engine

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/projection"
	"github.com/beacon/beacon/qmail"
)

// Limit bounds a page. The first Tell is always let in, so that paging goes on.
type Limit struct {
	Tells        int // 4,096 if zero.
	Bytes        int // 1 MiB if zero.
	BytesPerTell int // What a Tell costs against Bytes on top of its record.
}

func (l Limit) withDefaults() Limit {
	l.Tells = cmp.Or(max(l.Tells, 0), 4096)
	l.Bytes = cmp.Or(max(l.Bytes, 0), 1<<20)
	return l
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
	// CursorExpired says that what the cursor named is gone, and the page starts at the oldest Tell.
	CursorExpired bool

	found   projection.Listing // What is to be listed, as far as it fits.
	event   Event              // Scratch memory.
	records []byte             // The memory of all Tells' records.
}

func (p *Page) reset(after qmail.Cursor) {
	p.Tells = p.Tells[:0]
	p.Total = 0
	p.Next = after
	p.CursorExpired = false
	p.found.Matches = p.found.Matches[:0]
	p.records = p.records[:0]
}

// add lists a Tell with a copy of its record, unless it does not fit.
func (p *Page) add(t Tell, limit Limit) (fits bool) {
	used := len(p.records)
	bytesWithIt := used + len(t.Record) + (len(p.Tells)+1)*limit.BytesPerTell
	if len(p.Tells) > 0 && bytesWithIt > limit.Bytes {
		return false
	}
	p.records = append(p.records, t.Record...)
	t.Record = slices.Clip(p.records[used:])
	p.Tells = append(p.Tells, t)
	p.Next = t.Cursor
	return true
}

// MailboxStatus counts a mailbox's Tells.
type MailboxStatus struct {
	Retained int
	Unacked  int          // By the device that asked.
	Newest   qmail.Cursor // Zero for an empty mailbox.
	Parked   int          // Watches on the mailbox.
}

// Read fills a page. It never waits for a commit, and sees each that has begun to wake watchers.
// It waits only if the engine is Behind the cursor, for CatchUp.
func (e *Engine) Read(q Query, p *Page) error {
	if !q.CaughtUp {
		if err := e.CatchUp(q.After); err != nil {
			return err
		}
	}
	limit := q.Limit.withDefaults()
	err := e.parts.Projection.Read(func(r projection.Reader) error {
		p.reset(q.After)
		from, expired, err := e.cursors.resolve(q.After, r.View)
		if err != nil {
			return err
		}
		p.CursorExpired = expired
		selection := projection.Selection{Mailbox: q.Mailbox, From: from, Device: q.Device, HideAcked: q.HideAcked, Limit: limit.Tells}
		if err := r.List(selection, &p.found); err != nil {
			return err
		}
		return e.readRecords(p, q.Mailbox, limit, r.View)
	})
	if err != nil {
		return err
	}
	return e.parts.Journal.CheckFresh()
}

// ReadSince fills a page as Ping and Peek list: the Tells whose sender's timestamp is at or after
// since, by that timestamp and then by publication. Acks hide nothing, and Next is of no use.
func (e *Engine) ReadSince(m qmail.Mailbox, since qmail.Timestamp, limit Limit, p *Page) error {
	limit = limit.withDefaults()
	err := e.parts.Projection.Read(func(r projection.Reader) error {
		p.reset(qmail.Cursor{})
		selection := projection.Selection{Mailbox: m, Since: since, Limit: limit.Tells, ByTimestamp: true}
		if err := r.List(selection, &p.found); err != nil {
			return err
		}
		for i := range p.found.Matches {
			p.found.Matches[i].Acked = false // No device asked.
		}
		return e.readRecords(p, m, limit, r.View)
	})
	if err != nil {
		return err
	}
	return e.parts.Journal.CheckFresh()
}

// Status counts a mailbox's Tells without reading them.
func (e *Engine) Status(m qmail.Mailbox, d qmail.Device) (MailboxStatus, error) {
	var status MailboxStatus
	err := e.parts.Projection.Read(func(r projection.Reader) error {
		var found projection.Listing
		if err := r.List(projection.Selection{Mailbox: m, Device: d}, &found); err != nil {
			return err
		}
		status = MailboxStatus{Retained: found.Total, Unacked: found.Unacked}
		if found.Total > 0 {
			status.Newest, _ = e.cursors.encode(found.Newest, r.View)
		}
		return nil
	})
	if err != nil {
		return MailboxStatus{}, err
	}
	status.Parked = e.watches.Count(m)
	return status, e.parts.Journal.CheckFresh()
}

// readAhead is how many records ahead of the one being read the log is told of.
const readAhead = 4

// readRecords lists the page's matches from the log, as many as fit. It goes on past damage, to find
// all of it in one pass, and then returns event.ErrDamaged so that the read is run again.
func (e *Engine) readRecords(p *Page, m qmail.Mailbox, limit Limit, view *event.View) error {
	log := e.parts.Log
	matches := p.found.Matches
	p.Total = p.found.Total
	var damaged error
	prefetched := 1
	for i, match := range matches {
		for ; prefetched <= i+readAhead && prefetched < len(matches); prefetched++ {
			log.Prefetch(matches[prefetched].Offset, int(matches[prefetched].Size))
		}
		// The event is read into the spare room behind the records. Only its record stays there, since
		// the rest of it can be many times larger.
		extended, err := log.ReadPublication(m, match.Offset, match.Size, &p.event, p.records)
		if errors.Is(err, event.ErrDamaged) {
			damaged = err
			continue
		}
		if err != nil {
			return err
		}
		p.records = extended[:len(p.records)]
		cursor, _ := e.cursors.encode(match.Offset, view)
		tell := Tell{Cursor: cursor, Version: match.Version, Published: p.event.Time, Acked: match.Acked, Record: p.event.Record}
		if fits := p.add(tell, limit); !fits {
			break
		}
	}
	return damaged
}
