package engine

import (
	"cmp"
	"time"

	"github.com/beacon/beacon/engine/event"
)

// Stats is the engine at a glance. Its counters start at zero with each Open.
type Stats struct {
	Delivered          uint64 // One for each recipient of each publication.
	Commits            uint64 // Syncs that writes have shared.
	DamagedRecords     uint64 // Spans of damage found.
	ReaperRuns         uint64
	ReaperErrors       uint64 // Failures to expire, unlink or compress.
	SegmentsRemoved    uint64
	SegmentsCompressed uint64
	IndexRebuilds      uint64

	Tells          int64 // Held by all mailboxes. In a large store it may be off by a two-thousandth.
	Parked         int
	Segments       int
	PendingUnlinks int
	LogBytes       int64
	IndexBytes     int64
	FreeDiskBytes  int64 // Zero if the file system does not say.

	StoreID       event.StoreID // The nodes of a cluster have the same.
	Horizon, End  Offset        // The span of the log that has not expired.
	OldestTellAge time.Duration // Of the oldest publication in it, in running time.
	RunningTime   time.Duration
	Retention     time.Duration // As Engine.Retention.
	LastBackup    time.Time     // Zero if there was none.
	Refusal       error         // Why Tells are refused now; nil if they are not.

	Cluster *ClusterStats `json:",omitempty"` // Nil for a single beacon.
}

// Stats is cheap enough to call every second.
func (e *Engine) Stats() Stats {
	parts := e.parts
	now := parts.Clock.Now()
	projected := parts.Projection.Stats(now)
	s := Stats{
		Delivered:          projected.Delivered,
		Commits:            parts.Committer.Commits(),
		DamagedRecords:     parts.Log.DamageCount(),
		ReaperRuns:         e.upkeep.runs.Load(),
		ReaperErrors:       e.upkeep.failures.Load(),
		SegmentsRemoved:    e.upkeep.trimmed.Load(),
		SegmentsCompressed: e.upkeep.compressed.Load(),
		IndexRebuilds:      projected.Rebuilds,
		Tells:              projected.Tells,
		Parked:             e.watches.Total(),
		PendingUnlinks:     parts.Log.Obsolete(),
		IndexBytes:         projected.IndexBytes,
		FreeDiskBytes:      parts.Dir.Space.FreeBytes(),
		StoreID:            parts.Dir.Owner().ID,
		Horizon:            parts.Projection.Horizon(),
		End:                parts.Log.End(),
		OldestTellAge:      projected.OldestTellAge,
		RunningTime:        now,
		Retention:          parts.Retention.Current(),
		LastBackup:         parts.Dir.LastBackup(),
	}
	for _, segment := range parts.Log.Segments() {
		s.Segments++
		s.LogBytes += segment.Size
	}
	refusal := cmp.Or(projected.Unavailable, parts.Dir.Space.Trouble(), projected.Stalled)
	s.Cluster, s.Refusal = parts.Journal.Health(refusal)
	return s
}
