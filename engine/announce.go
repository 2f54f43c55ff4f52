package engine

import (
	"cmp"
	"slices"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/commit"
	"github.com/beacon/beacon/engine/internal/projection"
	"github.com/beacon/beacon/engine/internal/watch"
	"github.com/beacon/beacon/qmail"
)

// announcer is the last step of a commit: it tells the watchers of a draft that has been applied. It
// runs under the commit lock, which guards its scratch memory and puts the calls in the order of the commits.
type announcer struct {
	watches  *watch.Set[*Arrivals]
	cursors  cursorCodec
	onCommit func(CommitStats)
	journal  commit.Freshness

	// Scratch memory.
	watched  []*projection.DraftedTell
	watchers []Watcher
	arrivals Arrivals
}

// announce calls each watcher once. A watch that is added meanwhile needs no call, since the read
// that follows it sees the draft.
func (a *announcer) announce(d *projection.Draft, stats CommitStats) {
	if a.onCommit != nil && (stats.Writes > 0 || len(d.Tells()) > 0) {
		a.onCommit(stats)
	}
	if d.State.Reset != d.Before.Reset {
		a.watches.EndAll() // Their cursors have expired, so arrivals are not all that they lack.
	}
	for _, m := range d.Retired() {
		a.eachWatcher(m, Watcher.Changed) // Tells that a device had acked match again, and no arrival shows them.
	}
	rest := a.watchedTells(d)
	for len(rest) > 0 {
		m := rest[0].Mailbox
		n := 1
		for n < len(rest) && rest[n].Mailbox == m {
			n++
		}
		a.arrivals = Arrivals{cursors: a.cursors, journal: a.journal, draft: d, tells: rest[:n]}
		a.eachWatcher(m, func(w Watcher) { w.Arrived(&a.arrivals) })
		rest = rest[n:]
	}
}

// watchedTells lists the draft's deliveries to mailboxes that have a watch, by mailbox and then by offset.
func (a *announcer) watchedTells(d *projection.Draft) []*projection.DraftedTell {
	a.watched = a.watched[:0]
	tells := d.Tells()
	for i := range tells {
		t := &tells[i]
		if !t.Replaced && a.watches.Count(t.Mailbox) > 0 {
			a.watched = append(a.watched, t)
		}
	}
	slices.SortFunc(a.watched, func(x, y *projection.DraftedTell) int {
		return cmp.Or(event.CompareMailboxes(x.Mailbox, y.Mailbox), cmp.Compare(x.Entry.Offset, y.Entry.Offset))
	})
	return a.watched
}

func (a *announcer) eachWatcher(m qmail.Mailbox, call func(Watcher)) {
	a.watchers = a.watches.AppendWatchers(a.watchers[:0], m)
	for _, w := range a.watchers {
		call(w)
	}
	clear(a.watchers)
}

// Arrivals are the Tells that one commit brought to one mailbox. They are valid during Watcher.Arrived,
// and spare it a read on the goroutine that commits, where every other writer would wait for it.
//
// Its methods cost no more than those Tells do. They give the same page as the engine's for a query
// that has found nothing so far: in a read after Watch, and at each wake-up since.
type Arrivals struct {
	cursors cursorCodec
	journal commit.Freshness
	draft   *projection.Draft
	tells   []*projection.DraftedTell // In order of offset.
}

// Read is Engine.Read among the arrivals.
func (a *Arrivals) Read(q Query, p *Page) error {
	limit := q.Limit.withDefaults()
	p.reset(q.After)
	from, expired, err := a.cursors.resolve(q.After, &a.draft.State.View)
	if err != nil {
		return err
	}
	p.CursorExpired = expired
	for _, t := range a.tells {
		if t.Mailbox != q.Mailbox || t.Entry.Offset < from {
			continue
		}
		acked := a.draft.AckedInDraft(t.Mailbox, t.Entry.Offset).Has(q.Device)
		if acked && q.HideAcked {
			continue
		}
		p.Total++
		if len(p.found.Matches) < limit.Tells {
			p.found.Matches = append(p.found.Matches, projection.Match{Entry: t.Entry, Acked: acked})
		}
	}
	a.copyRecords(p, limit)
	return a.journal.CheckFresh()
}

// ReadSince is Engine.ReadSince among the arrivals.
func (a *Arrivals) ReadSince(m qmail.Mailbox, since qmail.Timestamp, limit Limit, p *Page) error {
	limit = limit.withDefaults()
	p.reset(qmail.Cursor{})
	matches := p.found.Matches
	for _, t := range a.tells {
		if t.Mailbox == m && t.Entry.Timestamp >= since {
			matches = append(matches, projection.Match{Entry: t.Entry})
		}
	}
	slices.SortFunc(matches, func(x, y projection.Match) int {
		return cmp.Or(cmp.Compare(x.Timestamp, y.Timestamp), cmp.Compare(x.Offset, y.Offset))
	})
	p.Total = len(matches)
	p.found.Matches = matches[:min(len(matches), limit.Tells)]
	a.copyRecords(p, limit)
	return a.journal.CheckFresh()
}

// copyRecords lists the page's matches from the draft, as many as fit.
func (a *Arrivals) copyRecords(p *Page, limit Limit) {
	byOffset := func(t *projection.DraftedTell, at Offset) int { return cmp.Compare(t.Entry.Offset, at) }
	for _, match := range p.found.Matches {
		i, _ := slices.BinarySearchFunc(a.tells, match.Offset, byOffset)
		cursor, _ := a.cursors.encode(match.Offset, &a.draft.State.View)
		tell := Tell{Cursor: cursor, Version: match.Version, Published: a.tells[i].Published, Acked: match.Acked, Record: a.tells[i].Record}
		if fits := p.add(tell, limit); !fits {
			return
		}
	}
}
