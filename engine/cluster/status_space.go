package cluster

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/beacon/beacon/engine/cluster/journal"
)

// describeSpace sets Limit, and adds the problems of the journal's size and of the nodes' disks. It
// measures the journal itself, since nodes may be unable to start when that is full.
func (s *Status) describeSpace(ctx context.Context, found *stream, info *jetstream.StreamInfo, notes []journal.Note) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	space := journal.SpaceOf(found.usageGauge().usageOf(ctx, info), notes)
	s.Limit = space.Limit()
	if space.Shortage != journal.Ample {
		s.addProblem("%s are refused, because %v", space.Refused(), space.Cause)
	}
	for _, note := range notes {
		switch {
		case note.Disk == nil:
		case note.Disk.Shortage == journal.Exhausted:
			s.addProblem("the disk of %s is full", note.Name)
		case note.Disk.Shortage == journal.Low:
			s.addProblem("the disk of %s is nearly full", note.Name)
		case note.Disk.AboveMinimum == 0:
			s.addProblem("the disk of %s has less free space than its --min-free-disk", note.Name)
		}
	}
}
