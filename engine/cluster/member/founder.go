package member

import (
	"context"

	"github.com/beacon/beacon/engine/internal/commit"
)

// Appoint makes a store the first member of a journal that does not exist yet, and leaves the copy
// to a later Found. It calls mark once the store has passed its checks and before it becomes a member.
func Appoint(ctx context.Context, parts *commit.Parts, cluster, journalID string, mark func() error) error {
	if err := checkSound(ctx, parts.Log, parts.Log.SegmentBase(parts.Projection.Horizon())); err != nil {
		return err
	}
	if err := endOwnHistory(parts); err != nil {
		return err
	}
	if err := mark(); err != nil {
		return err
	}
	return parts.Dir.ChangeMembership(func(m *Membership) { *m = Membership{Name: cluster, Journal: journalID} })
}
