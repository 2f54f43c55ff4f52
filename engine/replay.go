package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/beacon/beacon/index"
)

const (
	replayBatchRows = 512
	// replaySlack lets a replay finish in memory when the index cannot be written, as on a full disk.
	replaySlack = 4
)

// A replay applies events to a projection of its own, which nobody reads or watches. Its state or
// its index is then taken over.
func (p *projection) forReplay(x *index.Index, s state) *projection {
	replay := newProjection(p.dir, p.events, p.opts)
	replay.index = x
	replay.setState(s)
	return replay
}

// loadState replays the last readable segment onto the state in its header, and notes what the log has lost.
func (p *projection) loadState() (state, error) {
	for _, segment := range slices.Backward(p.events.Segments()) {
		began, _, ok := decodeHeader(segment.State)
		if !ok {
			continue
		}
		replay := p.forReplay(nil, began)
		if _, err := replay.replay(context.Background(), span{segment.Base, p.events.End()}, func(*Damage) {}, nil); err != nil {
			return state{}, err
		}
		blocks, err := p.events.loadBlocks(replay.state)
		if err != nil {
			return state{}, fmt.Errorf("read the block list: %w", err)
		}
		p.blocks = blocks
		p.setState(replay.state)
		break
	}
	p.visible.advance(p.events.End())
	return p.state, p.events.noteLostSegments(p.state.horizon)
}

// replayFor returns the replay that brings an index up to live.to, and the stretch that it lacks. That
// starts no earlier than live.from, the horizon, since an event before that concerns only expired Tells.
func (p *projection) replayFor(x *index.Index, live span) (replay *projection, missing span) {
	return p.forReplay(x, state{view: view{horizon: live.from}}), span{max(live.from, Offset(x.Checkpoint().End)), live.to}
}

// replay applies a stretch of the log in drafts of bounded size.
func (p *projection) replay(ctx context.Context, part span, damaged func(*Damage), progress func(done, total int64)) (events int64, err error) {
	d := p.begin()
	defer p.end()
	drafted, rows, end := 0, 0, part.from
	report := func(done Offset) {
		if progress != nil {
			progress(int64(done-part.from), int64(part.to-part.from))
		}
	}
	apply := func() error {
		if drafted == 0 {
			return nil
		}
		if rows += d.changes.Len(); p.maxRows > 0 && rows > p.maxRows {
			return errIndexBehind
		}
		p.apply(end)
		if drafted = 0; p.index == nil {
			return nil
		}
		report(end)
		return p.index.Pace(replaySlack)
	}
	err = p.events.scan(part, func(ev *Event, next Offset) error {
		// A look-up does not see what its own draft has purged.
		if ev.beginsDraft() || d.purged > 0 || drafted >= replayBatchRows || d.changes.Len() >= min(replayBatchRows, p.opts.IndexRunSize) {
			if err := errors.Join(apply(), ctx.Err()); err != nil {
				return err
			}
		}
		events, drafted, end = events+1, drafted+1, next
		return d.add(ev)
	}, damaged)
	if err != nil {
		return events, fmt.Errorf("replay the log: %w", err)
	}
	err = apply()
	report(part.to)
	return events, err
}
