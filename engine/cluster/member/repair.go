package member

// Repairs
//
// A member never serves past damage, since the others have what it would skip. It is mended when it
// starts, before it has a projection:
//
//   - The mark of damage stands for an index that may lack Tells. So a start destroys both, and the
//     replay marks the store again only if the damage is still there.
//   - After engine.Repair, the start also replaces the log with the journal's. It first reads the whole
//     journal without keeping it, since a damaged log is worth more than a journal that is harmed too.

import (
	"context"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/event"
)

// discardLogForRepair leaves an empty log, unless the journal cannot fill it again.
func (m *member) discardLogForRepair(ctx context.Context, progress func(done, total int64)) error {
	// The first shows that the journal is no shorter than the log, and the second that it has no gap.
	for _, from := range []event.Offset{m.readableEnd(), 0} {
		if err := m.node.Download(ctx, &trialLog{end: from}, true, progress); err != nil {
			return err
		}
	}
	m.parts.Config.Logger.Info("replacing the damaged log with the journal's")
	return m.parts.Dir.DiscardLog(m.mirror)
}

// readableEnd leaves out the segments that have lost their header, since nothing says where they end.
func (m *member) readableEnd() event.Offset {
	var end event.Offset
	for _, segment := range m.parts.Log.Segments() {
		if segment.State != nil {
			end = segment.End
		}
	}
	return end
}

// trialLog is a journal.Log that keeps nothing.
type trialLog struct{ end event.Offset }

func (t *trialLog) End() event.Offset { return t.end }

func (*trialLog) Matches(journal.Entry) (bool, error) { return true, nil }

func (t *trialLog) Apply(entries []journal.Entry) error {
	for _, piece := range piecesOf(entries) {
		t.end = max(t.end, piece.End)
	}
	return nil
}

// forgetDamage has the coming replay find out whether the log is still damaged.
func (m *member) forgetDamage() error {
	if !m.parts.Dir.MemberIsDamaged() {
		return nil
	}
	if err := m.parts.Projection.DiscardIndex(); err != nil {
		return err
	}
	return m.parts.Dir.ForgetMemberDamage()
}
