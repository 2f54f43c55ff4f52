package fuzz

import (
	"fmt"
	"slices"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/fuzz/internal/model"
)

func (s *sim) purge() {
	p := engine.Purge{Mailbox: oneOf(s, mailboxes...), Preview: s.chance(10)}
	if d, ok := s.recent(s.model); ok {
		p.Mailbox = d.Mailbox
		if s.chance(40) {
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
	s.note("purge %s: sender %v, GUID %v, before %s, preview %t", p.Mailbox, p.Sender, p.GUID, p.Before, p.Preview)
	after := s.model.Clone()
	want := after.Purge(p)
	got, err := s.engine.Purge(s.t.Context(), p, nil)
	if s.failed("a purge", err) {
		s.doubts = append(s.doubts, after)
		return
	}
	s.keep(answersAsTheModel([]engine.PurgeResult{got}, []engine.PurgeResult{want}))
	if got.Tells > 0 && !p.Preview {
		s.tally["a purge"]++
		s.model, s.doubts = after, nil
	}
}

// changeBlock mostly blocks few, so that mail still flows.
func (s *sim) changeBlock() {
	b := engine.Block{Sender: carol}
	if s.chance(70) {
		b = engine.Block{Sender: oneOf(s, alice, bob), To: new(oneOf(s, carol, dave))}
	}
	blocked, change := true, s.engine.Block
	if s.chance(50) {
		blocked, change = false, s.engine.Unblock
	}
	s.note("the block of %s is set to %t", b, blocked)
	after := s.model.Clone()
	want := after.SetBlock(b, blocked)
	got, err := change(b)
	if s.failed("a change of blocks", err) {
		s.doubts = append(s.doubts, after)
		return
	}
	s.keep(answersAsTheModel([]int{got}, []int{want}))
	s.model, s.doubts = after, nil
}

func blocksLastUntilRemoved(store *model.Store, v *sighting) error {
	var got []string
	for _, b := range v.blocks {
		got = append(got, b.String())
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(store.Blocks))) {
		return fmt.Errorf("blocks last until they are removed, but they are %q instead of %q", got, store.Blocks)
	}
	return nil
}
