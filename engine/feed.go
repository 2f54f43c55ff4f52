package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/datadir"
)

var errCaughtUp = errors.New("this node has caught up with its cluster again")

// Feed visits events in order, each once it is durable and readers can see what it did. The event is
// valid during the call, and its Position resumes after it. A slow visit holds up nobody but Close.
//
// It never skips in silence: if the log was trimmed past a publication, ack, retirement, purge, block or
// unblock that it had yet to visit, it fails with ErrTrimmed. With Follow it is woken by each commit,
// until ctx ends or the engine closes, and returns why.
//
// Nor does a cluster's member fall behind in silence. Without Follow it first catches up; if it cannot,
// it visits what it has and fails with ErrBehind. With Follow it tells OnWarning when it is out of touch,
// or fails with ErrBehind if that is nil.
func (e *Engine) Feed(ctx context.Context, f Feed, visit func(*Event) error) error {
	return e.calls.runLong(ctx, func(ctx context.Context) error {
		reader := event.NewFeedReader(f, visit, ctx.Err)
		if after := reader.After(); !f.After.IsZero() && e.parts.Journal.MayBeBehind(after) {
			if err := e.parts.Journal.CatchUp(after); err != nil {
				return asBehind(err)
			}
		}
		var behind error
		if !f.Follow {
			behind = e.barrier()
		}
		if err := reader.Seek(e.parts.Log); err != nil {
			return err
		}
		if f.Follow {
			return e.follow(ctx, reader, f.OnWarning)
		}
		end, _ := e.parts.Projection.VisibleEnd()
		return cmp.Or(reader.Read(e.parts.Log, end), behind)
	})
}

// follow reads on after each commit.
func (e *Engine) follow(ctx context.Context, reader *event.FeedReader, warn func(error)) error {
	var checks <-chan time.Time
	if e.parts.Dir.InCluster() {
		checks = time.Tick(healthInterval)
	}
	wasBehind := false
	for {
		behind := asBehind(e.parts.Journal.CheckInTouch()) // Before the read, which then has all that this vouches for.
		end, moved := e.parts.Projection.VisibleEnd()
		if err := reader.Read(e.parts.Log, end); err != nil {
			return err
		}
		switch {
		case behind != nil && warn == nil:
			return behind
		case behind != nil && !wasBehind:
			warn(behind)
		case behind == nil && wasBehind:
			warn(errCaughtUp)
		}
		wasBehind = behind != nil

		select {
		case <-moved:
		case <-checks:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// LatestPosition is that of the last event that readers can see, so a feed that resumes after it starts now. It is
// zero if the log has no event. It reads the newest segment. A cluster's member first catches up, or fails with ErrBehind.
func (e *Engine) LatestPosition(ctx context.Context) (latest Position, err error) {
	err = e.calls.runLong(ctx, func(ctx context.Context) error {
		if err := e.barrier(); err != nil {
			return err
		}
		end, _ := e.parts.Projection.VisibleEnd()
		note := func(ev *Event) error {
			latest = ev.Position
			return ctx.Err()
		}
		for _, segment := range slices.Backward(e.parts.Log.Segments()) {
			reader := event.NewFeedReader(Feed{From: segment.Base, OnDamage: func(*Damage) {}}, note, ctx.Err)
			if err := reader.Seek(e.parts.Log); err != nil {
				return err
			}
			if err := reader.Read(e.parts.Log, end); err != nil || !latest.IsZero() {
				return err
			}
		}
		return nil
	})
	return latest, err
}

// ReadFeed is Feed for a store that this program has not opened. It takes no lock, so it never keeps
// a beacon from starting, and it visits only what is durable even if one starts or stops meanwhile.
// With Follow it then waits until the log changes, and returns nil: somebody has opened the store,
// and their Feed needs no polling. Of a cluster's member it tells OnWarning that it may be behind.
func ReadFeed(ctx context.Context, dir string, f Feed, visit func(*Event) error) error {
	return datadir.ReadFeed(ctx, dir, f, visit)
}
