package engine

import (
	"cmp"
	"time"
)

// Retention is the running time for which Tells are kept: Options.Retention if that was given, and
// otherwise the longer of DefaultRetention and the one that the store was last given. In a
// cluster it is the longest that any node has by that rule.
func (e *Engine) Retention() time.Duration { return e.upkeep.retention() }

func (u *upkeep) retention() time.Duration {
	if u.member != nil {
		return u.member.retention()
	}
	return u.opts.retention(u.projection.view.Load())
}

func (o *Options) retention(logged *view) time.Duration {
	return cmp.Or(o.Retention, max(logged.retention, DefaultRetention))
}

// changesRetention reports whether a retention was given that the log does not know yet.
// No member has that say alone.
func (o *Options) changesRetention(logged *view) bool {
	return o.Journal == nil && o.Retention != 0 && o.Retention != logged.retention
}

// warnOfShorterRetention says what a retention costs that is shorter than the store's so far.
func (u *upkeep) warnOfShorterRetention() {
	logged := u.projection.view.Load()
	before := cmp.Or(logged.retention, DefaultRetention)
	if u.retention() >= before || !u.projection.holdsTells.Load() {
		return
	}
	horizon, _ := u.findHorizon() // After an error less expires, and the reaper says why.
	u.opts.Logger.Warn("the retention is shorter than before: all Tells older than it expire now, and only a backup brings them back",
		"retention", u.retention(), "before", before, "expired_log_bytes", uint64(horizon-logged.horizon),
		"kept_log_bytes", uint64(u.events.End()-horizon))
}
