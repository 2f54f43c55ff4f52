package event

import (
	"slices"
	"sort"
	"sync"
	"sync/atomic"
)

// SetHorizon says that damage before an offset costs no Tell.
func (l *Log) SetHorizon(horizon Offset) { l.horizon.Store(uint64(horizon)) }

// NoteDamage logs and counts each span of damage once, and adds it to KnownDamage.
func (l *Log) NoteDamage(d *Damage) {
	if d.To <= Offset(l.horizon.Load()) {
		return
	}
	consequence := l.onDamage(d)
	if isNew := l.damage.add(Span{From: d.From, To: d.To}); isNew {
		l.logger.Error("the log is damaged; "+consequence, "damage", d.Error())
	}
}

// NoteLostSegments finds the damage that shows without reading a record: segments that are missing
// or have lost their header.
func (l *Log) NoteLostSegments(horizon Offset) error {
	skip := func(*Event, Offset) error { return nil }
	checked := horizon
	for _, segment := range l.Segments() {
		lost := Span{From: checked, To: segment.Base}
		if segment.State == nil {
			lost.To = segment.End
		}
		if err := l.Scan(lost, skip, l.NoteDamage); err != nil {
			return err
		}
		checked = max(checked, segment.End)
	}
	return nil
}

// KnownDamage is the damage noted since the log was opened, sorted and disjoint. The index may still
// point into it, so readers leave those Tells out. The caller must not change it.
func (l *Log) KnownDamage() []Span { return l.damage.known() }

// DamageCount is how many separate spans have been noted.
func (l *Log) DamageCount() uint64 { return l.damage.count.Load() }

type damageSet struct {
	mu    sync.Mutex             // Orders changes. Readers take no lock.
	spans atomic.Pointer[[]Span] // Replaced, never changed.
	count atomic.Uint64
}

func (s *damageSet) known() []Span {
	if spans := s.spans.Load(); spans != nil {
		return *spans
	}
	return nil
}

// add merges a span with those that it overlaps, and reports whether there were none.
func (s *damageSet) add(added Span) (isNew bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	spans := s.known()
	first := sort.Search(len(spans), func(i int) bool { return spans[i].To > added.From })
	after := sort.Search(len(spans), func(i int) bool { return spans[i].From >= added.To })
	isNew = first == after
	if first < after {
		added.From = min(added.From, spans[first].From)
		added.To = max(added.To, spans[after-1].To)
	}
	s.spans.Store(new(slices.Concat(spans[:first], []Span{added}, spans[after:])))
	if isNew {
		s.count.Add(1)
	}
	return isNew
}
