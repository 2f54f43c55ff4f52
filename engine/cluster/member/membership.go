package member

import (
	"context"
	"fmt"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/commit"
	"github.com/beacon/beacon/engine/internal/datadir"
	"github.com/beacon/beacon/qmail"
)

// ErrMember is wrapped by the refusal to write to a member's store without its cluster.
var ErrMember = datadir.ErrMember

// Membership is what a store remembers of its cluster. It is zero for a single beacon.
type Membership = datadir.Membership

// ReadMembership returns that of the store in dir, even while it is open, or engine.ErrNoStore.
func ReadMembership(dir string) (Membership, error) { return datadir.ReadMembership(dir) }

// Founding says how to found a journal.
type Founding struct {
	Journal journal.Config
	// Prepare, unless it is nil, is called once the store has passed its checks and before it becomes a member.
	// It returns the state of the keys that it has stored.
	Prepare func(qmail.RAIDA) (journal.KeyState, error)
	// Progress, unless it is nil, is told how many bytes of the log are copied.
	Progress func(done, total int64)
}

// Found copies a store's retained log into a new journal, and makes the store its first member. The
// parts come from engine.OpenParts. The same call finishes the work after an interruption.
func Found(ctx context.Context, parts *commit.Parts, f Founding) error {
	start := parts.Log.SegmentBase(parts.Projection.Horizon())
	resumed := parts.Dir.Membership().Journal == f.Journal.ID
	if !resumed {
		if err := checkSound(ctx, parts.Log, start); err != nil {
			return err
		}
		if err := endOwnHistory(parts); err != nil {
			return err
		}
	}
	keys, err := f.prepare(parts.Dir.Owner().RAIDA)
	if err != nil {
		return err
	}
	membership := Membership{Name: f.Journal.Cluster, Journal: f.Journal.ID}
	if err := parts.Dir.ChangeMembership(func(m *Membership) { *m = membership }); err != nil {
		return err
	}
	return journal.Found(ctx, f.Journal.Stream, f.source(ctx, parts.Log, start), keys)
}

func (f Founding) prepare(raida qmail.RAIDA) (journal.KeyState, error) {
	if f.Prepare == nil {
		return journal.KeyState{}, nil
	}
	return f.Prepare(raida)
}

// source reads the log from start on.
func (f Founding) source(ctx context.Context, log *event.Log, start event.Offset) journal.Source {
	return func(from event.Offset, visit func(event.Piece) error) error {
		return log.Pieces(max(start, from), journal.FullBody, func(piece event.Piece) error {
			if f.Progress != nil {
				f.Progress(int64(piece.End-start), int64(log.End()-start))
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			return visit(piece)
		})
	}
}

// checkSound refuses a damaged log, which every node would otherwise copy.
func checkSound(ctx context.Context, log *event.Log, start event.Offset) error {
	var damage *event.Damage
	onEvent := func(*event.Event, event.Offset) error { return ctx.Err() }
	onDamage := func(d *event.Damage) {
		if d.CostsRecords() {
			damage = d
		}
	}
	if err := log.Scan(event.Span{From: start, To: log.End()}, onEvent, onDamage); err != nil {
		return err
	}
	if damage != nil {
		return fmt.Errorf("%w: found the cluster from another copy, or run beacon repair first, after beacon cluster leave if it is a member", damage)
	}
	return nil
}

// endOwnHistory ends the log in an epoch of its own, which no other survivor of a lost journal has.
// It leaves no segment open for Close to add to.
func endOwnHistory(parts *commit.Parts) error {
	if err := resetCursorsIfDue(parts); err != nil {
		return err
	}
	if err := parts.Retention.DropTentative(); err != nil {
		return err
	}
	if err := parts.Committer.LogTime(); err != nil {
		return err
	}
	parts.Log.Seal()
	return parts.Dir.SaveIdentity(parts.Log)
}

// resetCursorsIfDue must come before a store's membership ends.
func resetCursorsIfDue(parts *commit.Parts) error {
	was := parts.Dir.Membership()
	if !was.Restored && !was.Rebuilt {
		return nil
	}
	return parts.Committer.ResetCursors()
}

// Leave makes a member's store a single beacon's, and returns what it was. The parts come from
// engine.OpenParts. Its cursors stay valid, unless it was Restored or Rebuilt. Once it has been
// opened for writing it cannot join its cluster again.
func Leave(parts *commit.Parts) (was Membership, err error) {
	was = parts.Dir.Membership()
	if err := resetCursorsIfDue(parts); err != nil {
		return was, err
	}
	return was, parts.Dir.ChangeMembership(func(m *Membership) { *m = Membership{} })
}
