package engine

import (
	"fmt"

	replicated "github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/log"
)

// followGroupBytes is how much a standby that is behind applies with one sync, give or take an entry.
const followGroupBytes = 512 << 10

// Apply takes another node's batches the way of a commit: draft, append, apply.
func (m *member) Apply(entries []replicated.Entry) error {
	m.decider.mu.Lock()
	defer m.decider.mu.Unlock()
	d := m.projection.begin()
	defer m.projection.end()
	defer func() { clear(m.pieces); m.pieces = m.pieces[:0] }()
	var ev Event
	for _, e := range entries {
		piece := e.Piece
		if len(piece.Data) == 0 || piece.End <= m.applied {
			continue
		}
		if len(m.pieces) > 0 && (piece.Start-m.applied >= followGroupBytes || d.changes.Len() >= maxBatchRows || beginsGroup(piece)) {
			if err := m.applyGroup(d); err != nil {
				return err
			}
		}
		err := piece.Records(func(at Offset, record []byte) error {
			if err := ev.UnmarshalBinary(record); err != nil {
				return fmt.Errorf("log offset %d, perhaps from a newer version of Beacon: %w", at, err)
			}
			ev.Offset, ev.size = at, uint32(len(record))
			return d.add(&ev)
		})
		if err != nil {
			return err
		}
		m.pieces = append(m.pieces, piece)
	}
	return m.applyGroup(d)
}

// beginsGroup keeps a group within one segment, so that the log takes all its events or none.
func beginsGroup(piece log.Piece) bool {
	return piece.BeginsSegment() || nil != piece.Records(func(_ Offset, record []byte) error {
		if len(record) > 0 && (&Event{Kind: EventKind(record[0])}).beginsDraft() {
			return errStopScan
		}
		return nil
	})
}

func (m *member) applyGroup(d *draft) error {
	switch {
	case len(m.pieces) == 0:
		return nil
	case d.index == nil:
		return m.projection.unavailable()
	}
	if err := d.index.Pace(0); err != nil {
		return err
	}
	m.clock.resume(d.state.running)
	if err := m.store(m.pieces...); err != nil {
		return err
	}
	m.projection.apply(m.applied)
	clear(m.pieces)
	m.pieces = m.pieces[:0]
	return nil
}
