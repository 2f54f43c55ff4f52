package projection

import (
	"context"
	"errors"

	"github.com/beacon/beacon/index"
)

// Failure says why the index needs mending, or is nil.
func (p *Projection) Failure() error {
	p.reading.RLock()
	defer p.reading.RUnlock()
	if p.index == nil {
		return p.unavailable()
	}
	return p.index.Err()
}

// Mend opens a failed index again and replays what it lacks, while requests wait. A corrupt one takes
// a rebuild, during which they fail instead. Long reads end with ErrInterrupted.
//
// One goroutine at a time may call it, and not beside Close.
func (p *Projection) Mend(ctx context.Context) error {
	cause := p.Failure()
	if cause == nil {
		return nil
	}
	if !errors.Is(cause, index.ErrCorrupt) && !p.dir.Space.HasRoomFor(0) {
		return nil // It could not be written anyway, and as it is, it still answers reads.
	}
	p.stopLongReads()
	p.snapshots.Lock()
	defer p.snapshots.Unlock()
	p.longReads, p.stopLongReads = context.WithCancel(context.Background())

	p.config.Logger.Warn("mending the index", "cause", cause)
	p.whileRequestsWait(func() { p.reopenIndexLocked(ctx) })
	if p.index != nil {
		return nil
	}
	return p.openIndexBesideRequests(ctx)
}

// reopenIndexLocked is the quick way. It leaves no index if that fails, and the slow way then meets
// the same error and reports it.
func (p *Projection) reopenIndexLocked(ctx context.Context) {
	if p.index == nil {
		return
	}
	if corrupt := p.closeIndexLocked(); corrupt {
		return
	}
	p.index, _, _ = p.useStoredIndex(ctx)
}

// openIndexBesideRequests holds only the snapshots lock during its replay. Without an index no write
// is taken, so the log gains only events that change the state, such as the reaper's.
func (p *Projection) openIndexBesideRequests(ctx context.Context) error {
	x, _, err := p.openOrBuildIndex(ctx)
	if err != nil {
		return err
	}
	p.whileRequestsWait(func() {
		x.Apply(&index.Batch{}, p.checkpoint(p.events.End(), p.state.Horizon))
		p.index = x
	})
	return nil
}
