package member

import (
	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/commit"
	"github.com/beacon/beacon/engine/internal/projection"
)

// followBytes is how much a standby that is behind applies with one sync, give or take an entry.
const followBytes = 512 << 10

// Apply takes batches that another node has decided. It skips those that this node has already.
func (s servedLog) Apply(entries []journal.Entry) error {
	pieces := piecesOf(entries)
	for len(pieces) > 0 {
		taken, err := s.applySome(pieces)
		if err != nil {
			return err
		}
		pieces = pieces[taken:]
	}
	return nil
}

// piecesOf leaves out heartbeats and claims.
func piecesOf(entries []journal.Entry) []event.Piece {
	var pieces []event.Piece
	for _, e := range entries {
		if len(e.Data) > 0 {
			pieces = append(pieces, e.Piece)
		}
	}
	return pieces
}

// applySome is a standby's commit, of as many pieces as can share one. Its steps are those of
// commit.Committer.Commit, under the same lock, but the events come decided.
func (m *member) applySome(pieces []event.Piece) (taken int, err error) {
	draft := m.parts.Projection.Begin()
	defer m.parts.Projection.End()
	if pieces[0].End <= m.stored {
		return 1, nil
	}
	if err := draft.CheckIndex(); err != nil {
		return 0, err
	}

	var ev event.Event
	for _, piece := range pieces {
		if taken > 0 && !m.canShareCommit(draft, piece) {
			break
		}
		if err := event.ScanPiece(piece, &ev, draft.Add); err != nil {
			return 0, err
		}
		taken++
	}
	if err := draft.Pace(); err != nil {
		return 0, err
	}

	m.parts.Clock.Resume(draft.State.Running)
	if err := m.store(pieces[:taken]...); err != nil {
		return 0, err
	}
	m.parts.Projection.Apply(m.stored)
	m.parts.Config.Announce(draft, commit.Stats{})
	return taken, nil
}

// canShareCommit reports whether a piece may follow those that the draft holds.
func (m *member) canShareCommit(draft *projection.Draft, piece event.Piece) bool {
	if piece.BeginsSegment() {
		return false // Only within one segment does the log take all the events or none.
	}
	if piece.Start-m.stored >= followBytes || draft.Full() {
		return false
	}
	// The active node had all of a piece in one draft, so its first event speaks for the rest.
	return draft.Accepts(event.FirstKind(piece))
}
