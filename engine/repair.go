package engine

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/beacon/beacon/internal/durable"
)

// Rebuild replays the log of a store that is not open into a fresh index. Acks survive. Unless
// keepCursors is set, every earlier cursor expires, since a wrong index may have hidden Tells from
// its holder. If it is interrupted, the next Open finishes the replay.
func Rebuild(ctx context.Context, dir string, opts Options, keepCursors bool) error {
	opts.appendsNothing = keepCursors
	return withoutIndex(dir, opts, func(e *Engine) error {
		if keepCursors {
			return e.projection.replaceStoredIndex(ctx)
		}
		return e.resetAndRebuild(ctx)
	})
}

// resetAndRebuild resets first: a new index must never be served under the old cursors.
func (e *Engine) resetAndRebuild(ctx context.Context) error {
	if err := e.decider.resetCursors(); err != nil {
		return err
	}
	return e.projection.replaceStoredIndex(ctx)
}

// Repair gives up on the damage that Verify reported in a store that is now closed. It copies the
// damaged bytes into the store's "damaged" folder, stops reporting them, rebuilds the index and
// expires every cursor. No good record is touched, but a dropped edit brings back the version before it.
func Repair(ctx context.Context, dir string, opts Options, damage []*Damage) error {
	return withoutIndex(dir, opts, func(e *Engine) error {
		for _, d := range damage {
			if err := e.dir.keepAside(d, func(w io.Writer) error { return e.events.CopyDamage(w, d) }); err != nil {
				return fmt.Errorf("keep the damaged bytes of %s: %w", d.File, err)
			}
		}
		if err := e.resetAndRebuild(ctx); err != nil || len(damage) == 0 {
			return err
		}
		return e.events.Drop(damage) // Last, so that an interrupted repair still shows as needed.
	})
}

func withoutIndex(dir string, opts Options, work func(*Engine) error) error {
	if opts.ReadOnly {
		return errReadOnly
	}
	e, err := openWithoutIndex(dir, &opts)
	if err != nil {
		return err
	}
	return errors.Join(work(e), e.release())
}

func (d *directory) keepAside(damage *Damage, fill func(io.Writer) error) error {
	if err := d.fs.MkdirAll(d.path(damagedDir), 0o700); err != nil {
		return err
	}
	name := fmt.Sprintf("%s.%d", d.fs.PathBase(damage.File), damage.Position)
	return errors.Join(d.replaceFile(d.fs.PathJoin(damagedDir, name), fill), durable.SyncDir(d.fs, d.dir))
}
