package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/log"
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

	matches []match
	event   Event
	buf     []byte
}

type match struct {
	index.Entry
	acked bool
}

// MailboxStatus counts a mailbox's Tells.
type MailboxStatus struct {
	Retained int
	Unacked  int          // By the device that asked.
	Newest   qmail.Cursor // Zero for an empty mailbox.
	Parked   int          // Watches on the mailbox.
}

// errDamaged says that a record proved to be damaged, and is now known to be.
var errDamaged = errors.New("the record is damaged")

// Read fills a page. It never waits for a commit, and sees each that has begun to wake watchers.
func (e *Engine) Read(q Query, p *Page) error {
	limit := q.Limit.withDefaults()
	return e.consistently(func(v *view) (err error) {
		p.reset(q.After)
		var from Offset
		if from, p.CursorExpired, err = e.resolve(q.After, v); err != nil {
			return err
		}
		err = e.scan(q.Mailbox, from, func(entry index.Entry, acked index.Devices) {
			if q.HideAcked && acked.Has(q.Device) {
				return
			}
			if p.Total++; len(p.matches) < limit.Tells {
				p.matches = append(p.matches, match{entry, acked.Has(q.Device)})
			}
		})
		if err != nil {
			return err
		}
		return e.fill(p, q.Mailbox, limit, v)
	})
}

// ReadSince fills a page as Ping and Peek list: the Tells whose sender's timestamp is at or after
// since, by that timestamp and then by publication. Acks hide nothing, and Next is of no use.
func (e *Engine) ReadSince(m qmail.Mailbox, since qmail.Timestamp, limit Limit, p *Page) error {
	limit = limit.withDefaults()
	keepFirst := func() {
		slices.SortFunc(p.matches, func(a, b match) int {
			return cmp.Or(cmp.Compare(a.Timestamp, b.Timestamp), cmp.Compare(a.Offset, b.Offset))
		})
		p.matches = p.matches[:min(len(p.matches), limit.Tells)]
	}
	return e.consistently(func(v *view) error {
		p.reset(qmail.Cursor{})
		err := e.scan(m, v.horizon, func(entry index.Entry, _ index.Devices) {
			if entry.Timestamp < since {
				return
			}
			p.Total++
			if p.matches = append(p.matches, match{Entry: entry}); len(p.matches)/4 >= limit.Tells {
				keepFirst()
			}
		})
		if err != nil {
			return err
		}
		keepFirst()
		return e.fill(p, m, limit, v)
	})
}

// Status counts a mailbox's Tells without reading them.
func (e *Engine) Status(m qmail.Mailbox, d qmail.Device) (s MailboxStatus, err error) {
	err = e.consistently(func(v *view) error {
		s = MailboxStatus{Parked: e.watches.count(m)}
		var newest Offset
		err := e.scan(m, v.horizon, func(entry index.Entry, acked index.Devices) {
			s.Retained, newest = s.Retained+1, Offset(entry.Offset)
			if !acked.Has(d) {
				s.Unacked++
			}
		})
		if s.Retained > 0 {
			s.Newest, _ = e.cursor(newest, v)
		}
		return err
	})
	return s, err
}

// consistently runs a read until nothing expired, and no damage came to light, while it ran.
func (e *Engine) consistently(read func(*view) error) error {
	e.indexMu.RLock()
	defer e.indexMu.RUnlock()
	if e.index == nil {
		return e.unavailable()
	}
	for {
		v := e.view.Load()
		if err := read(v); v == e.view.Load() && !errors.Is(err, errDamaged) {
			return err
		}
	}
}

// scan visits a mailbox's Tells from an offset on, but for those known to be damaged.
func (e *Engine) scan(m qmail.Mailbox, from Offset, visit func(index.Entry, index.Devices)) error {
	damaged := e.damage.spans.Load()
	return e.index.Scan(m, index.Offset(from), func(entry index.Entry, acked index.Devices) bool {
		if damaged == nil || !covers(*damaged, Offset(entry.Offset)) {
			visit(entry, acked)
		}
		return true
	})
}

func (p *Page) reset(after qmail.Cursor) {
	p.Tells, p.matches, p.buf = p.Tells[:0], p.matches[:0], p.buf[:0]
	p.Total, p.Next, p.CursorExpired = 0, after, false
}

// fill reads the matches' records, as many as fit. It goes on past damage, to find all of it in
// one pass, and then returns errDamaged so that the Tells are counted again.
func (e *Engine) fill(p *Page, m qmail.Mailbox, limit Limit, v *view) (result error) {
	room := limit.Bytes
	for _, match := range p.matches {
		at, used := Offset(match.Offset), len(p.buf)
		buf, err := e.readPublication(m, at, match.Size, &p.event, p.buf)
		if errors.Is(err, errDamaged) {
			result = err
			continue
		} else if err != nil {
			return err
		}
		if room -= len(p.event.Record) + limit.BytesPerTell; room < 0 && len(p.Tells) > 0 {
			break
		}
		p.buf = append(buf[:used], p.event.Record...) // The rest of the event can be many times larger.
		p.Next, _ = e.cursor(at, v)
		p.Tells = append(p.Tells, Tell{p.Next, match.Version, p.event.Time, match.acked, slices.Clip(p.buf[used:])})
	}
	return result
}

// readPublication reads an event into buf's spare room, and returns buf extended by it.
func (e *Engine) readPublication(m qmail.Mailbox, at Offset, size uint32, ev *Event, buf []byte) ([]byte, error) {
	encoded, extended, err := e.log.Read(at, int(size), buf)
	if err != nil {
		// Readers will pass a damaged Tell for good, so one bad read is not proof enough.
		if _, bad := errors.AsType[*log.Damage](err); bad {
			encoded, extended, err = e.log.Read(at, int(size), buf)
		}
		if damage, bad := errors.AsType[*log.Damage](err); bad {
			e.noteDamage(damage)
			return buf, errDamaged
		} else if err != nil {
			return buf, err
		}
	}
	if ev.UnmarshalBinary(encoded) != nil || !slices.ContainsFunc(ev.Deliveries, func(d Delivery) bool { return d.Mailbox == m }) {
		return buf, fmt.Errorf("the index points mailbox %s at log offset %d, which is not its Tell: rebuild the index", m, at)
	}
	return extended, nil
}
