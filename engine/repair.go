package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/beacon/beacon/engine/internal/commit"
	"github.com/beacon/beacon/engine/internal/datadir"
)

// Verify checks every record that has not expired, replays them into a temporary index and compares
// the real one with it. Requests go on meanwhile. An error, such as ErrInterrupted, means that it could
// not tell. progress, unless it is nil, is told now and then how many bytes of the log are done, and
// must not block.
func (e *Engine) Verify(ctx context.Context, progress func(done, total int64)) (Verification, error) {
	var found Verification
	err := e.calls.runLong(ctx, func(ctx context.Context) (err error) {
		found, err = e.parts.Projection.Verify(ctx, progress)
		return err
	})
	return found, err
}

// Rebuild replays the log of a store that is not open into a fresh index. Acks survive. Unless
// keepCursors is set, every earlier cursor expires, since a wrong index may have hidden Tells from
// its holder. If it is interrupted, the next Open finishes the replay.
//
// A cluster's cursors expire on all its nodes, when this member is next opened.
func Rebuild(ctx context.Context, dir string, opts Options, keepCursors bool) (err error) {
	parts, err := OpenParts(dir, opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, parts.Close()) }()
	if keepCursors {
		return parts.Projection.Rebuild(ctx)
	}
	return resetAndRebuild(ctx, parts)
}

// Repair gives up on the damage that Verify reported in a store that is now closed. It copies the
// damaged bytes into DamagedDir, stops reporting them, rebuilds the index and expires every cursor.
// No good record is touched, but a dropped edit brings back the version before it.
//
// A cluster's member gives up nothing, and expires no cursor for damage: when it is next opened, it
// fetches its log from the journal again.
func Repair(ctx context.Context, dir string, opts Options, damage []*Damage) (err error) {
	parts, err := OpenParts(dir, opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, parts.Close()) }()
	for _, d := range damage {
		if err := parts.Dir.KeepDamagedBytes(parts.Log, d); err != nil {
			return fmt.Errorf("keep the damaged bytes of %s: %w", d.File, err)
		}
	}
	if parts.Dir.InCluster() && len(damage) > 0 {
		return parts.Dir.ChangeMembership(func(m *datadir.Membership) {
			m.Damaged = true
			m.Repairing = true
		})
	}
	if err := resetAndRebuild(ctx, parts); err != nil {
		return err
	}
	if len(damage) == 0 {
		return nil
	}
	return parts.Log.Drop(damage) // Last, so that an interrupted repair still shows as needed.
}

// resetAndRebuild resets first: a new index must never be served under the old cursors.
func resetAndRebuild(ctx context.Context, parts *commit.Parts) error {
	if err := resetCursors(parts); err != nil {
		return err
	}
	return parts.Projection.Rebuild(ctx)
}

// resetCursors only leaves a note in a member's store, which appends nothing without its cluster.
func resetCursors(parts *commit.Parts) error {
	if parts.Dir.InCluster() {
		return parts.Dir.ChangeMembership(func(m *datadir.Membership) { m.Rebuilt = true })
	}
	return parts.Committer.ResetCursors()
}

// resetCursorsIfRebuilt acts on that note, once the member runs. After an error, call it again.
func resetCursorsIfRebuilt(parts *commit.Parts) error {
	if !parts.Dir.Membership().Rebuilt {
		return nil
	}
	if err := parts.Committer.ResetCursors(); err != nil {
		return fmt.Errorf("expire the cluster's cursors after this node's rebuild: %w", err)
	}
	return parts.Dir.ChangeMembership(func(m *datadir.Membership) { m.Rebuilt = false })
}

// takeUpReturnedRecords deals with records that readers were led past as damaged, and that have been
// put back since. It comes before the index is opened, which lacks them.
func (e *Engine) takeUpReturnedRecords(ctx context.Context) error {
	dir := e.parts.Dir
	if e.opts.ReadOnly || e.opts.Journal != nil { // Only a single beacon serves past damage.
		return nil
	}
	areBack, err := dir.SkippedRecordsAreBack(e.parts.Log, e.parts.Projection.Horizon())
	if err != nil || !areBack {
		return err
	}
	e.opts.Logger.Warn("records that were damaged are back; rebuilding the index and expiring all cursors, so that no device misses them")
	if err := resetAndRebuild(ctx, e.parts); err != nil {
		return fmt.Errorf("take up the records that are back: %w", err)
	}
	return dir.SaveSkipped()
}
