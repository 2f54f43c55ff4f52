package engine

import "time"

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

	Tells          int64 // Held by all mailboxes. In a large store it may be off by a two-thousandth.
	Parked         int
	Segments       int
	PendingUnlinks int
	LogBytes       int64
	IndexBytes     int64
	FreeDiskBytes  int64 // Zero if the file system does not say.

	Horizon, End  Offset        // The stretch of the log that has not expired.
	OldestTellAge time.Duration // Of the oldest publication in it, in running time.
	RunningTime   time.Duration
	Retention     time.Duration // As Engine.Retention.
	LastBackup    time.Time     // Zero if there was none.
	Refusal       error         // Why Tells are refused now; nil if they are not.

	Cluster *ClusterStats `json:",omitempty"` // Nil for a single beacon.
}

// Stats is cheap enough to call every second.
func (e *Engine) Stats() Stats {
	s := Stats{
		Commits: e.decider.commits.Load(), Parked: e.watches.total(), RunningTime: e.clock.now(), Retention: e.Retention(),
		LastBackup: e.dir.lastBackup(), FreeDiskBytes: e.space.freeBytes(), Refusal: e.space.trouble(),
	}
	e.upkeep.report(&s)
	e.projection.report(&s)
	e.events.report(&s)
	e.member.report(&s)
	return s
}
