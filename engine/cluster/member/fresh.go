package member

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/commit"
)

// arrivalWait is how long the entry behind a cursor from another node is given to arrive by itself.
const arrivalWait = 25 * time.Millisecond

var (
	errDamaged = fmt.Errorf("%w: this node's log is damaged; stop it, run beacon repair --apply and start it again", commit.ErrCluster)
	errNoLease = fmt.Errorf("%w: this node has been out of touch with the journal for over %v", commit.ErrCluster, journal.LeaseDuration)
)

func (m *member) MayBeBehind(at event.Offset) bool { return at >= m.parts.Log.End() }

// CatchUp sends a barrier if the offset does not arrive by itself. An offset that is missing even
// after that is from a lost history.
func (m *member) CatchUp(at event.Offset) error {
	ctx, cancel := context.WithTimeout(context.Background(), arrivalWait)
	defer cancel()
	if arrived := m.node.AwaitEnd(ctx, at); arrived {
		return nil
	}
	var barrier commit.Write
	commit.RoutingOf(&barrier).Barrier = true
	return m.parts.Committer.SubmitAndWait(&barrier)
}

// Barrier is for the operator, so it goes past the queue, which a flood may have filled.
func (m *member) Barrier() error {
	if err := m.CheckInTouch(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), journal.WriteTimeout)
	defer cancel()
	if err := m.node.Sync(ctx); err != nil {
		return unavailable(err)
	}
	return nil
}

func (m *member) KeyGeneration() commit.KeyGeneration {
	return commit.KeyGeneration(m.node.Generation())
}

// CheckFresh refuses even Tells that were found. They are committed, but the reader's key may have been
// changed, or they may have been purged.
func (m *member) CheckFresh() error {
	if err := m.CheckInTouch(); err != nil {
		return err
	}
	return m.checkDamage()
}

func (m *member) CheckInTouch() error {
	if !m.node.HasLease() {
		return errNoLease
	}
	return nil
}

func (m *member) checkDamage() error {
	if m.parts.Dir.MemberIsDamaged() {
		return errDamaged
	}
	return nil
}

func (m *member) Health(ownRefusal error) (*commit.ClusterStats, error) {
	status := m.node.Status()
	return m.stats(status), m.refusal(status, cmp.Or(ownRefusal, m.RefusesTells(0)))
}

func (m *member) stats(status journal.Status) *commit.ClusterStats {
	stats := &commit.ClusterStats{
		Name:          m.config.Cluster,
		Node:          status.Name,
		Active:        status.Active,
		Nodes:         1 + len(status.Peers),
		Members:       status.Members,
		Silence:       status.LeaseAge,
		Claims:        status.Claims,
		Forwards:      status.Forwards,
		JournalFaults: status.Faults,
	}
	for _, peer := range status.Peers {
		if peer.Seq > status.Seq {
			stats.Lag = max(stats.Lag, uint64(peer.Seq-status.Seq))
		}
		if peer.Quota != status.Quota {
			stats.SettingsDiffer = true
		}
	}
	if m.config.Replicas != nil {
		stats.CurrentReplicas, stats.Replicas = m.config.Replicas()
	}
	space := m.node.Space(0)
	stats.JournalBytes = space.Bytes
	stats.JournalLimit = space.Limit()
	return stats
}

func (m *member) refusal(status journal.Status, ownRefusal error) error {
	switch {
	case m.checkDamage() != nil:
		return errDamaged
	case !status.HasLease && status.Trouble != nil:
		return fmt.Errorf("%w: %w", errNoLease, status.Trouble)
	case !status.HasLease:
		return errNoLease
	case ownRefusal == nil && m.config.Trouble != nil:
		return m.config.Trouble()
	default:
		return ownRefusal
	}
}
