package engine

import (
	"cmp"
	"slices"

	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/qmail"
)

// Arrivals are the Tells that one commit brought to one mailbox. They are valid during Arrived.
//
// Its methods cost no more than those Tells do. They give the same page as the engine's for a query
// that has found nothing so far: in a read after Watch, and at each wake-up since.
type Arrivals struct {
	reader *reader
	draft  *draft
	tells  []*draftedTell // In order.
}

// Read is Engine.Read among the arrivals.
func (a *Arrivals) Read(q Query, p *Page) (err error) {
	q.Limit = q.Limit.withDefaults()
	p.reset(q.After)
	var from Offset
	if from, p.CursorExpired, err = a.reader.resolve(q.After, &a.draft.state.view); err != nil {
		return err
	}
	for _, t := range a.tells {
		if at := Offset(t.entry.Offset); t.mailbox == q.Mailbox && at >= from {
			p.consider(&q, t.entry, a.draft.ackedHere(delivery{t.mailbox, at}).Has(q.Device))
		}
	}
	a.fill(p, q.Limit)
	return nil
}

// ReadSince is Engine.ReadSince among the arrivals.
func (a *Arrivals) ReadSince(m qmail.Mailbox, since qmail.Timestamp, limit Limit, p *Page) error {
	limit = limit.withDefaults()
	p.reset(qmail.Cursor{})
	for _, t := range a.tells {
		if t.mailbox == m {
			p.considerSince(since, limit, t.entry)
		}
	}
	p.keepEarliest(limit)
	a.fill(p, limit)
	return nil
}

func (a *Arrivals) fill(p *Page, limit Limit) {
	for _, m := range p.found.Matches {
		i, _ := slices.BinarySearchFunc(a.tells, m, func(t *draftedTell, m index.Match) int { return cmp.Compare(t.entry.Offset, m.Offset) })
		cursor, _ := a.reader.cursor(Offset(m.Offset), &a.draft.state.view)
		if !p.list(m, cursor, a.tells[i].published, a.tells[i].record, limit) {
			return
		}
	}
}

// waker tells the watchers of a draft that has been applied. Its memory belongs to whoever applies.
type waker struct {
	watches  *watches
	reader   *reader
	onCommit func(Commit)

	watched  []*draftedTell
	watchers []Watcher
	arrivals Arrivals
}

// wake calls each watcher once. A watch that is armed meanwhile needs no call, since its read sees the draft.
func (w *waker) wake(d *draft) {
	if w.onCommit != nil && (d.commit.Writes > 0 || len(d.tells) > 0) {
		w.onCommit(d.commit)
	}
	for _, m := range d.retired {
		w.each(m, Watcher.Changed)
	}
	w.watched = w.watched[:0]
	for i := range d.tells {
		if t := &d.tells[i]; !t.replaced && w.watches.count(t.mailbox) > 0 {
			w.watched = append(w.watched, t)
		}
	}
	slices.SortFunc(w.watched, func(a, b *draftedTell) int {
		return cmp.Or(cmp.Compare(a.mailbox.Serial, b.mailbox.Serial), cmp.Compare(a.mailbox.Denomination, b.mailbox.Denomination),
			cmp.Compare(a.entry.Offset, b.entry.Offset))
	})
	for rest := w.watched; len(rest) > 0; rest = rest[len(w.arrivals.tells):] {
		n := 1
		for n < len(rest) && rest[n].mailbox == rest[0].mailbox {
			n++
		}
		w.arrivals = Arrivals{w.reader, d, rest[:n]}
		w.each(rest[0].mailbox, w.announce)
	}
}

func (w *waker) announce(watcher Watcher) {
	watcher.Arrived(&w.arrivals)
}

func (w *waker) each(m qmail.Mailbox, call func(Watcher)) {
	w.watchers = w.watches.collect(m, w.watchers[:0])
	for _, watcher := range w.watchers {
		call(watcher)
	}
	clear(w.watchers)
}
