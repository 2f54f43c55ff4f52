package engine

import (
	"math"
	"sync/atomic"
	"time"
)

// Stats is the engine at a glance. Its counters start at zero with each Open.
type Stats struct {
	Delivered          uint64 // One for each recipient of each publication.
	Commits            uint64 // Syncs that writes have shared.
	DamagedRecords     uint64 // Stretches of damage found.
	ReaperRuns         uint64
	ReaperErrors       uint64 // Failures to expire, unlink or compress.
	SegmentsRemoved    uint64
	SegmentsCompressed uint64
	IndexRebuilds      uint64

	Parked         int
	Segments       int
	PendingUnlinks int
	LogBytes       int64
	IndexBytes     int64
	FreeDiskBytes  int64 // Zero if the file system does not say.

	Horizon, End  Offset        // The stretch of the log that has not expired.
	OldestTellAge time.Duration // Of the oldest publication in it, in running time.
	RunningTime   time.Duration
	LastBackup    time.Time // Zero if there was none.
	Refusal       error     // Why Tells are refused now; nil if they are not.
}

type counters struct {
	delivered, commits, damaged, reaperRuns, reaperErrors, trimmed, compressed, rebuilds atomic.Uint64

	holdsTells atomic.Bool
	oldest     atomic.Int64 // The running time of the oldest publication, while it holds Tells.
}

// Stats is cheap enough to call every second.
func (e *Engine) Stats() Stats {
	c := &e.counters
	s := Stats{
		Delivered: c.delivered.Load(), Commits: c.commits.Load(), DamagedRecords: c.damaged.Load(),
		ReaperRuns: c.reaperRuns.Load(), ReaperErrors: c.reaperErrors.Load(),
		SegmentsRemoved: c.trimmed.Load(), SegmentsCompressed: c.compressed.Load(), IndexRebuilds: c.rebuilds.Load(),
		Parked: e.watches.total(), PendingUnlinks: e.segments.Obsolete(),
		Horizon: e.view.Load().horizon, End: e.log.End(),
		RunningTime: e.running(), LastBackup: e.lastBackup(), Refusal: e.space.trouble(),
	}
	for _, segment := range e.segments.Segments() {
		s.Segments++
		s.LogBytes += segment.Size
	}
	if free := e.space.free.Load(); free != math.MaxInt64 {
		s.FreeDiskBytes = free
	}
	if c.holdsTells.Load() {
		s.OldestTellAge = max(0, s.RunningTime-time.Duration(c.oldest.Load()))
	}
	e.indexMu.RLock()
	defer e.indexMu.RUnlock()
	if e.index == nil {
		s.Refusal = e.unavailable()
		return s
	}
	s.IndexBytes = e.index.DiskBytes()
	if s.Refusal == nil && e.index.Err() != nil {
		s.Refusal = e.index.Pace(0)
	}
	return s
}
