package engine

import (
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/beacon/beacon/log"
)

// Damage is a stretch of the log that should hold records and does not.
type Damage = log.Damage

// span is the offsets from one up to another.
type span struct{ from, to Offset }

// damageSet is the damage found since Open. The index may still point into it.
type damageSet struct {
	mu    sync.Mutex             // Orders changes.
	spans atomic.Pointer[[]span] // Sorted and disjoint; replaced, never changed.
}

func covers(spans []span, at Offset) bool {
	i := sort.Search(len(spans), func(i int) bool { return spans[i].to > at })
	return i < len(spans) && spans[i].from <= at
}

// add reports whether the span touches none that was known.
func (s *damageSet) add(added span) (fresh bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var spans []span
	if known := s.spans.Load(); known != nil {
		spans = *known
	}
	first := sort.Search(len(spans), func(i int) bool { return spans[i].to > added.from })
	last := sort.Search(len(spans), func(i int) bool { return spans[i].from >= added.to })
	if first < last {
		added = span{min(added.from, spans[first].from), max(added.to, spans[last-1].to)}
	}
	spans = slices.Concat(spans[:first], []span{added}, spans[last:])
	s.spans.Store(&spans)
	return first == last
}

// noteDamage logs and counts each piece of damage once, and keeps readers off it.
func (e *Engine) noteDamage(d *log.Damage) {
	if d.To > e.view.Load().horizon && e.damage.add(span{d.From, d.To}) {
		e.counters.damaged.Add(1)
		e.opts.Logger.Error("the log is damaged; the rest is served; run beacon verify", "damage", d.Error())
	}
}
