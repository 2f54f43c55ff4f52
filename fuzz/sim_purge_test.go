package fuzz

import (
	"slices"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/fuzz/internal/model"
)

func (s *sim) purge() {
	p := engine.Purge{Mailbox: oneOf(s, mailboxes...), Preview: s.chance(10)}
	if d, ok := s.recent(s.model); ok {
		p.Mailbox = d.Mailbox
		p.AllMailboxes = s.chance(30)
		if p.AllMailboxes || s.chance(40) {
			p.Sender = new(d.Record.Sender())
		}
		if s.chance(50) {
			p.GUID = new(d.Record.GUID())
		} else if s.chance(60) {
			p.Before = d.Published
		}
	}
	s.purgeSelected(p)
}

func (s *sim) purgeSelected(p engine.Purge) {
	s.note("purge %s (all: %t): sender %v, GUID %v, before %s, preview %t", p.Mailbox, p.AllMailboxes, p.Sender, p.GUID, p.Before, p.Preview)
	after := s.model.Clone()
	want := after.Purge(p, s.clock.Wall())
	got, err := s.engine.Purge(s.t.Context(), p, nil)
	if s.failed("a purge", err) {
		s.doubts = append(s.doubts, s.partsOfPurge(p)...)
		s.distrustPurgeTimes() // Two purges in doubt may differ only in their time.
		return
	}
	s.keep(answersAsTheModel([]engine.PurgeResult{got}, []engine.PurgeResult{want}))
	if got.Tells > 0 && !p.Preview {
		s.tally["a purge"]++
		s.model, s.doubts = after, nil
	}
	if got.Mailboxes > 1 && !p.Preview {
		s.tally["a purge of several mailboxes"]++
	}
}

// partsOfPurge lists what the store may be after a purge that failed. Each mailbox has an event of its own.
func (s *sim) partsOfPurge(p engine.Purge) []*model.Store {
	stores := []*model.Store{s.model}
	for _, m := range mailboxes {
		if !p.AllMailboxes && m != p.Mailbox {
			continue
		}
		part := p
		part.AllMailboxes, part.Mailbox = false, m
		for _, without := range stores {
			with := without.Clone()
			with.Purge(part, s.clock.Wall())
			stores = append(stores, with)
		}
	}
	return stores[1:]
}

// distrustPurgeTimes keeps unpurges from telling apart, by their time, the purges up to now.
func (s *sim) distrustPurgeTimes() {
	if now := s.clock.Wall(); now.After(s.purgeTimesUnsureUntil) {
		s.purgeTimesUnsureUntil = now
	}
}

// hasJustPurged is true for a few steps, since each moves the wall clock by a millisecond.
func (s *sim) hasJustPurged() bool {
	purged := s.model.Purged
	return len(purged) > 0 && s.clock.Wall().Sub(purged[len(purged)-1].PurgedAt).Abs() < 4*time.Millisecond
}

func (s *sim) purgeAlice()   { s.purgeSelected(engine.Purge{AllMailboxes: true, Sender: &alice}) }
func (s *sim) unpurgeAlice() { s.unpurgeSelected(engine.Unpurge{AllMailboxes: true, Sender: &alice}) }
func (s *sim) unpurge()      { s.unpurgeSelected(s.drawUnpurge()) }

func (s *sim) unpurgeSelected(u engine.Unpurge) {
	s.note("unpurge %s (all: %t): sender %v, GUID %v, before %s, purged since %s until %s, preview %t",
		u.Mailbox, u.AllMailboxes, u.Sender, u.GUID, u.Before, u.PurgedSince, u.PurgedUntil, u.Preview)
	horizon := s.engine.Stats().Horizon
	back, want := s.model.PlanUnpurge(u, horizon)
	got, err := s.engine.Unpurge(s.t.Context(), u, nil)
	failed := s.failed("an unpurge", err)
	if !failed {
		s.keep(answersAsTheModel([]engine.UnpurgeResult{s.foreseeable(got, want, horizon)}, []engine.UnpurgeResult{want}))
	}
	if u.Preview {
		return
	}
	if got.Tells > 0 {
		s.tally["an unpurge"]++
		s.model.BringBack(back[:got.Tells], s.clock.Wall())
		s.doubts = nil
	}
	for end := got.Tells + 1; end <= len(back); end++ { // The commit that failed may turn up, in whole or in part.
		doubt := s.model.Clone()
		doubt.BringBack(back[got.Tells:end], s.clock.Wall())
		s.doubts = append(s.doubts, doubt)
	}
}

func (s *sim) drawUnpurge() engine.Unpurge {
	u := engine.Unpurge{Mailbox: oneOf(s, mailboxes...), Preview: s.chance(10)}
	n := len(s.model.Purged)
	if n == 0 {
		return u
	}
	t := s.model.Purged[n-1-s.rand.IntN(min(n, oneOf(s, 3, n)))]
	u.Mailbox = t.Mailbox
	if s.chance(40) {
		u.Sender = new(t.Record.Sender())
	}
	if s.chance(25) {
		u.GUID = new(t.Record.GUID())
	} else if s.chance(25) {
		u.Before = t.Published
	}
	if s.chance(50) && t.PurgedAt.After(s.purgeTimesUnsureUntil) {
		u.PurgedSince = t.PurgedAt
		if n%2 == 0 {
			u.PurgedUntil = t.PurgedAt.Add(time.Millisecond)
		}
	}
	u.AllMailboxes = s.chance(50)
	if u.Check() != nil {
		u.AllMailboxes = false
	}
	return u
}

// foreseeable leaves out of a result what the model cannot know. An expired Tell counts as Held or Expired
// for as long as its purge lasts, and the model does not follow that.
func (s *sim) foreseeable(got, want engine.UnpurgeResult, horizon engine.Offset) engine.UnpurgeResult {
	got.FirstPurge, got.LastPurge = want.FirstPurge, want.LastPurge
	if slices.ContainsFunc(s.model.Purged, func(t model.PurgedTell) bool { return t.Offset < horizon }) {
		got.Held = min(got.Held, want.Held)
		got.Expired = 0
	}
	return got
}
