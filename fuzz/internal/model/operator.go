package model

import (
	"slices"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// SetBlock adds or removes a block, and returns how many entries that changed.
func (s *Store) SetBlock(b engine.Block, blocked bool) int {
	before := len(s.Blocks)
	s.Blocks = slices.DeleteFunc(slices.Clone(s.Blocks), func(other string) bool { return other == b.String() })
	if blocked {
		s.Blocks = append(s.Blocks, b.String())
	}
	return max(len(s.Blocks)-before, before-len(s.Blocks))
}

func (s *Store) blocked(sender, to qmail.Mailbox) bool {
	return slices.Contains(s.Blocks, engine.Block{Sender: sender}.String()) ||
		slices.Contains(s.Blocks, engine.Block{Sender: sender, To: &to}.String())
}
