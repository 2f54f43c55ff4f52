package engine

import (
	"errors"

	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/qmail"
)

// reader makes cursors, pages and counts, on its callers' goroutines. It has no state and no lock.
type reader struct {
	raida      qmail.RAIDA
	events     *eventLog
	projection *projection
}

func (r *reader) read(q Query, p *Page) error {
	q.Limit = q.Limit.withDefaults()
	return r.projection.read(func(x *index.Index, v *view) (err error) {
		p.reset(q.After)
		var from Offset
		if from, p.CursorExpired, err = r.resolve(q.After, v); err != nil {
			return err
		}
		selection := index.Query{Mailbox: q.Mailbox, From: index.Offset(from), Device: q.Device, HideAcked: q.HideAcked, Limit: q.Limit.Tells}
		if err := r.projection.list(x, selection, &p.found); err != nil {
			return err
		}
		return r.fill(p, q.Mailbox, q.Limit, v)
	})
}

func (r *reader) readSince(m qmail.Mailbox, since qmail.Timestamp, limit Limit, p *Page) error {
	limit = limit.withDefaults()
	return r.projection.read(func(x *index.Index, v *view) error {
		p.reset(qmail.Cursor{})
		selection := index.Query{Mailbox: m, From: index.Offset(v.horizon), Since: since, Limit: limit.Tells, ByTimestamp: true}
		if err := r.projection.list(x, selection, &p.found); err != nil {
			return err
		}
		for i := range p.found.Matches {
			p.found.Matches[i].Acked = false // No device asked.
		}
		return r.fill(p, m, limit, v)
	})
}

func (r *reader) status(m qmail.Mailbox, d qmail.Device) (s MailboxStatus, err error) {
	err = r.projection.read(func(x *index.Index, v *view) error {
		var found index.Listing
		err := r.projection.list(x, index.Query{Mailbox: m, From: index.Offset(v.horizon), Device: d}, &found)
		if s = (MailboxStatus{Retained: found.Total, Unacked: found.Unacked}); s.Retained > 0 {
			s.Newest, _ = r.cursor(Offset(found.Newest), v)
		}
		return err
	})
	return s, err
}

// fill reads the matches' records, as many as fit. It goes on past damage, to find all of it in
// one pass, and then returns errDamaged so that the Tells are counted again.
func (r *reader) fill(p *Page, m qmail.Mailbox, limit Limit, v *view) (result error) {
	p.Total = p.found.Total
	const readAhead = 4
	matches, announced := p.found.Matches, 1
	for i, match := range matches {
		for ; announced < min(i+1+readAhead, len(matches)); announced++ {
			r.events.Prefetch(Offset(matches[announced].Offset), int(matches[announced].Size))
		}
		at := Offset(match.Offset)
		buf, err := r.events.readPublication(m, at, match.Size, &p.event, p.buf)
		if errors.Is(err, errDamaged) {
			result = err
			continue
		} else if err != nil {
			return err
		}
		p.buf = buf[:len(p.buf)] // Only the record stays. The rest of the event can be many times larger.
		cursor, _ := r.cursor(at, v)
		if !p.list(match, cursor, p.event.Time, p.event.Record, limit) {
			break
		}
	}
	return result
}
