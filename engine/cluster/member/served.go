package member

import (
	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/event"
)

// servedLog is the member as its journal.Node sees it. Apply is in follow.go, and Serve in serve.go.
type servedLog struct{ *member }

func (s servedLog) End() event.Offset { return s.parts.Log.End() }

func (s servedLog) Matches(e journal.Entry) (bool, error) { return s.mirror.Matches(e.Piece) }

// Activate begins an epoch. Running time goes on from the last event, so an outage only keeps Tells longer.
func (s servedLog) Activate() {
	draft := s.parts.Projection.Begin()
	defer s.parts.Projection.End()
	s.mirror.NewEpoch()
	s.parts.Clock.Resume(draft.State.Running)
}

// BetweenCommits holds the commit lock.
func (s servedLog) BetweenCommits(do func()) {
	s.parts.Projection.Begin()
	defer s.parts.Projection.End()
	do()
}

// LeaseExpired ends the parked polls, which then fail, so that their clients go to another node.
func (s servedLog) LeaseExpired() { s.parts.Config.EndWatches() }

func (s servedLog) Report() journal.Report {
	return journal.Report{
		Fitness:   s.fitness(),
		Keep:      s.oldestNeededSegment(),
		Quota:     s.parts.Config.MaxTellsPerMailbox,
		Retention: s.parts.Retention.Current(),

		Disk:        new(s.disk()),
		UntilExpiry: s.untilExpiry(),
	}
}

func (m *member) fitness() journal.Fitness {
	switch {
	case m.checkDamage() != nil:
		return journal.Broken
	case m.parts.Dir.Space.Trouble() != nil, m.parts.Projection.Failure() != nil:
		return journal.Strained
	default:
		return journal.Fit
	}
}

// keptSegment is the base of the segment that holds a horizon.
type keptSegment struct{ horizon, base event.Offset }

// oldestNeededSegment remembers its answer, since it is asked twice a second and the horizon moves once a minute.
func (m *member) oldestNeededSegment() event.Offset {
	horizon := m.parts.Projection.Horizon()
	kept := m.kept.Load()
	if kept == nil || kept.horizon != horizon {
		kept = &keptSegment{horizon: horizon, base: m.parts.Log.SegmentBase(horizon)}
		m.kept.Store(kept)
	}
	return kept.base
}
