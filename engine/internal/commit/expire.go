package commit

import "github.com/beacon/beacon/engine/event"

// LogTime carries the running time forward.
func (c *Committer) LogTime() error {
	return c.Commit(func(b *Batch) error { return b.addState(event.Clock, b.State()) })
}

// Expire logs a horizon that the reaper has found, with the running time. The horizon counts only if
// the retention is still the one under which it was found.
func (c *Committer) Expire(horizon event.Offset, foundUnder event.Retention) error {
	expire := func() error {
		return c.Commit(func(b *Batch) error { return b.decideExpiry(horizon, foundUnder) })
	}
	if horizon > c.parts.Projection.Horizon() {
		return c.parts.Dir.Space.RetryOnBallast(expire)
	}
	return expire()
}

func (b *Batch) decideExpiry(found event.Offset, foundUnder event.Retention) error {
	after := b.State()
	if after.Retention == foundUnder {
		after.Horizon = max(after.Horizon, found)
	}
	if !after.HoldsTells() {
		if b.isSettled() {
			return nil
		}
		// Expire the whole log and begin a segment, so that all others can go.
		b.parts.Journal.Seal()
		b.Events.Reset(b.parts.Journal.Next())
		after.Horizon = b.parts.Log.End()
	}
	if err := b.Draft.Blocks().CarryPast(b, after.Horizon); err != nil {
		return err
	}
	after.BlocksAt = b.State().BlocksAt
	if after.Horizon > b.State().Horizon {
		return b.addState(event.Expiry, after)
	}
	return b.addState(event.Clock, after)
}

// isSettled reports whether an empty store has nothing to log, so that it can leave its disk alone.
func (b *Batch) isSettled() bool {
	state := b.State()
	segments := b.parts.Log.Segments()
	switch {
	case state.HoldsTells():
		return false
	case len(segments) > 0 && segments[len(segments)-1].Base > state.Horizon:
		return false // Segments before the last are still to expire.
	case b.parts.Dir.Space.LastAppendFailed():
		return false // The next append shows whether the disk works again, and replaces any file that was left.
	case b.Draft.Blocks().LostCopy:
		return false
	default:
		return !b.parts.Journal.WantsNewSegment()
	}
}
