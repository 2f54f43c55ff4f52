package engine

import (
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/log"
)

// Damage is a stretch of the log that should hold records and does not.
type Damage = log.Damage

// span is the offsets from one up to another.
type span struct{ from, to Offset }

// damageSet is the damage found since Open. The index may still point into it.
type damageSet struct {
	mu    sync.Mutex                 // Orders changes.
	spans atomic.Pointer[[]log.Span] // Sorted and disjoint; replaced, never changed.
}

func (s *damageSet) known() []log.Span {
	if spans := s.spans.Load(); spans != nil {
		return *spans
	}
	return nil
}

// add reports whether the span touches none that was known.
func (s *damageSet) add(damaged span) (fresh bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	spans, added := s.known(), log.Span{From: index.Offset(damaged.from), To: index.Offset(damaged.to)}
	first := sort.Search(len(spans), func(i int) bool { return spans[i].To > added.From })
	last := sort.Search(len(spans), func(i int) bool { return spans[i].From >= added.To })
	if first < last {
		added = log.Span{From: min(added.From, spans[first].From), To: max(added.To, spans[last-1].To)}
	}
	spans = slices.Concat(spans[:first], []log.Span{added}, spans[last:])
	s.spans.Store(&spans)
	return first == last
}
