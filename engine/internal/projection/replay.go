package projection

import (
	"context"
	"errors"
	"fmt"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/index"
)

const (
	// replayDraftSize bounds both the events and the rows of a replay's draft.
	replayDraftSize = 512
	// replaySlack lets a replay finish in memory when the index cannot be written, as on a full disk.
	// It counts runs of the index.
	replaySlack = 4
)

var errIndexBehind = errors.New("the index is too far behind the log to catch up in memory")

// replay brings an index that nobody else reads up to date. It takes no lock.
type replay struct {
	projection *Projection
	index      *index.Index
	// live is the span that the index is to reflect. It starts at the horizon, since an event before
	// that concerns only expired Tells.
	live     event.Span
	maxRows  int // At which it gives up, unless this is zero.
	onDamage func(*event.Damage)
	progress Progress

	draft    Draft
	missing  event.Span   // The part of live that the index lacked.
	draftEnd event.Offset // Of the draft's last event.
	events   int64
	rows     int
}

func (r *replay) run(ctx context.Context) error {
	r.missing = event.Span{From: max(r.live.From, r.index.Checkpoint().End), To: r.live.To}
	r.draft.reset(r.projection, r.index, event.State{View: event.View{Horizon: r.live.From}})
	add := func(ev *event.Event, end event.Offset) error { return r.add(ctx, ev, end) }
	if err := r.projection.events.Scan(r.missing, add, r.onDamage); err != nil {
		return fmt.Errorf("replay the log: %w", err)
	}
	err := r.apply()
	r.report(r.missing.To)
	return err
}

func (r *replay) add(ctx context.Context, ev *event.Event, end event.Offset) error {
	if !r.draft.Accepts(ev.Kind) || r.draftIsFull() {
		if err := r.apply(); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	r.events++
	r.draftEnd = end
	return r.draft.Add(ev)
}

func (r *replay) draftIsFull() bool {
	return r.draft.events >= replayDraftSize || r.draft.Rows() >= min(replayDraftSize, r.projection.config.RunSize)
}

// apply hands the draft to the index, and begins the next.
func (r *replay) apply() error {
	d := &r.draft
	if d.events == 0 {
		return nil
	}
	r.rows += d.Rows()
	if r.maxRows > 0 && r.rows > r.maxRows {
		return errIndexBehind
	}
	r.index.Apply(&d.changes, r.projection.checkpoint(r.draftEnd, d.State.Horizon))
	d.reset(r.projection, r.index, d.State)
	r.report(r.draftEnd)
	return r.index.Pace(replaySlack)
}

func (r *replay) report(done event.Offset) {
	if r.progress != nil {
		r.progress(int64(done-r.missing.From), int64(r.missing.To-r.missing.From))
	}
}

// catchUp replays what an index lacks. A read-only one keeps the rows in memory, so it is given no
// more of them than a crash can leave unwritten.
func (p *Projection) catchUp(ctx context.Context, x *index.Index, readOnly bool) error {
	r := replay{
		projection: p,
		index:      x,
		live:       event.Span{From: p.Horizon(), To: p.events.End()},
		onDamage:   p.events.NoteDamage,
		progress:   p.config.OnReplay,
	}
	if readOnly {
		r.maxRows = (2*replaySlack + 1) * (p.config.RunSize + replayDraftSize)
	}
	return r.run(ctx)
}
