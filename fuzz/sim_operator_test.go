package fuzz

import (
	"fmt"
	"slices"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/fuzz/internal/model"
)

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
