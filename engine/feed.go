package engine

import (
	"context"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/datadir"
)

// Feed visits events in order, each once it is durable and readers can see what it did. The event is
// valid during the call, and its Position resumes after it. A slow visit holds up nobody but Close.
//
// It never skips in silence: if the log was trimmed past a publication, ack, retirement, purge, block or
// unblock that it had yet to visit, it fails with ErrTrimmed. With Follow it is woken by each commit,
// until ctx ends or the engine closes, and returns why.
func (e *Engine) Feed(ctx context.Context, f Feed, visit func(*Event) error) error {
	return e.calls.runLong(ctx, func(ctx context.Context) error {
		reader := event.NewFeedReader(f, visit, ctx.Err)
		if after := reader.After(); e.parts.Journal.MayBeBehind(after) {
			if err := e.parts.Journal.CatchUp(after); err != nil {
				return err
			}
		}
		if err := reader.Seek(e.parts.Log); err != nil {
			return err
		}
		for {
			end, moved := e.parts.Projection.VisibleEnd()
			if err := reader.Read(e.parts.Log, end); err != nil || !f.Follow {
				return err
			}
			select {
			case <-moved:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
}

// ReadFeed is Feed for a store that this program has not opened. It takes no lock, so it never keeps
// a beacon from starting, and it visits only what is durable even if one starts or stops meanwhile.
// With Follow it then waits until the log changes, and returns nil: somebody has opened the store,
// and their Feed needs no polling.
func ReadFeed(ctx context.Context, dir string, f Feed, visit func(*Event) error) error {
	return datadir.ReadFeed(ctx, dir, f, visit)
}
