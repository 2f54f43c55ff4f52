package member

import (
	"fmt"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/internal/datadir"
)

// The journal is purged by whole segments, so a member begins one before it is full, if need be.
// Both bounds matter most to a cluster with little mail, whose journal is mostly heartbeats.
const (
	maxSegmentAge = 24 * time.Hour
	// segmentShare keeps a segment's entries to a part of what the journal may grow to.
	segmentShare    = 64
	minSegmentBytes = 8 << 10
)

func (m *member) WantsNewSegment() bool {
	age := m.parts.Clock.Now() - time.Duration(m.segmentBegan.Load())
	grown := m.node.Grown() - m.grownAtSegment.Load()
	space := m.node.Space(0)
	return age >= maxSegmentAge || grown >= max(minSegmentBytes, space.Bytes/segmentShare+space.Room/segmentShare)
}

func (m *member) noteNewSegment() {
	m.segmentBegan.Store(int64(m.parts.Clock.Now()))
	m.grownAtSegment.Store(m.node.Grown())
}

func (m *member) RefusesTells(pending int64) error { return m.refusalAt(journal.Low, pending) }

func (m *member) RefusesAll(pending int64) error { return m.refusalAt(journal.Exhausted, pending) }

func (m *member) refusalAt(shortage journal.Shortage, pending int64) error {
	space := m.node.Space(pending)
	if space.Shortage < shortage {
		return nil
	}
	return fmt.Errorf("%w: %w", datadir.ErrDisk, space.Cause)
}

// untilExpiry is how long it is until the oldest Tell expires, or would if one came now.
func (m *member) untilExpiry() time.Duration {
	age := m.parts.Projection.OldestTellAge(m.parts.Clock.Now())
	return max(0, m.parts.Retention.Current()-age)
}

// disk is what this node tells the others. It sets room aside for heartbeats, since a replica of the
// journal often shares the disk, and the built-in one always does.
func (m *member) disk() journal.Disk {
	space := m.parts.Dir.Space
	setAside := journal.HeartbeatReserve(space.TotalBytes(), m.untilExpiry())
	if m.diskWasLow.Load() {
		setAside += journal.Margin(space.TotalBytes())
	}
	room := space.Room(setAside)
	m.diskWasLow.Store(room == 0)
	disk := journal.Disk{Room: room, Needed: space.Needed(setAside), AboveMinimum: space.AboveMinimum()}
	switch {
	case space.IsExhausted():
		disk.Shortage = journal.Exhausted
	case room == 0:
		disk.Shortage = journal.Low
	}
	return disk
}
