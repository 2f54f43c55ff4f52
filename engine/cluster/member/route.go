package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/cluster/member/internal/forward"
	"github.com/beacon/beacon/engine/internal/commit"
)

// minCommitTime is what a commit needs at least. One that began with less would time out, and cost
// the node its role.
const minCommitTime = 250 * time.Millisecond

// errNotDecided says that no node has decided a write, so that it can safely be tried again.
var errNotDecided = unavailable(journal.ErrNoActive)

func (m *member) Decides() bool               { return m.node.Active() }
func (m *member) WriteTimeout() time.Duration { return journal.WriteTimeout }

// Route has the writes decided by whichever node is active. They share the deadline of the oldest
// that still has time, and each keeps errNotDecided until it gets another result.
func (m *member) Route(writes []*commit.Write) {
	markUndecided(writes)
	first := slices.IndexFunc(writes, func(w *commit.Write) bool { return hasTime(commit.RoutingOf(w).Deadline) })
	if first < 0 {
		return
	}
	deadline := commit.RoutingOf(writes[first]).Deadline
	m.pending = append(m.pending[:0], writes[first:]...)
	defer clear(m.pending)

	pending := m.pending
	for len(pending) > 0 && hasTime(deadline) {
		if m.node.Active() {
			m.commitHere(pending, deadline)
		} else {
			pending = slices.DeleteFunc(pending, isForwarded) // The standby that sent them is told that they are not decided.
			m.forward(pending, deadline)
		}
		pending = slices.DeleteFunc(pending, isSettled)
	}
}

// markUndecided sets the result that stands if no attempt reaches a write in time.
func markUndecided(writes []*commit.Write) { commit.Fail(writes, errNotDecided) }

func hasTime(deadline time.Time) bool { return time.Until(deadline) >= minCommitTime }

func isForwarded(w *commit.Write) bool { return commit.RoutingOf(w).Ticket != nil }

// isAbandoned reports whether a write was forwarded by a node that may have given up on it.
func isAbandoned(w *commit.Write) bool { return isForwarded(w) && !commit.RoutingOf(w).Ticket.Valid() }

// isSettled reports whether a write needs no other attempt.
func isSettled(w *commit.Write) bool { return !errors.Is(w.Err, errNotDecided) || isAbandoned(w) }

// commitHere commits as many writes as fit an entry of the journal, and leaves the rest undecided.
func (m *member) commitHere(writes []*commit.Write, deadline time.Time) {
	taken := 0
	err := m.parts.Committer.Commit(func(b *commit.Batch) error {
		b.Deadline = deadline
		taken = fillBatch(b, writes)
		if b.Events.Empty() {
			return m.confirm(b)
		}
		return nil
	})
	if errors.Is(err, commit.ErrStandby) {
		err = errNotDecided // The journal has taken nothing.
	}
	if err != nil {
		commit.Fail(writes[:taken], err)
	}
}

// fillBatch returns how many writes it has dealt with. An abandoned one stays undecided.
func fillBatch(b *commit.Batch, writes []*commit.Write) (taken int) {
	fullAt := b.End() + journal.FullBody
	for i, w := range writes {
		if b.End() >= fullAt || b.Draft.Full() {
			return i
		}
		switch {
		case isAbandoned(w):
		case commit.RoutingOf(w).Barrier:
			w.Err = nil
		default:
			b.Decide(writes[i : i+1])
		}
	}
	return len(writes)
}

// forward sends as many writes as fit a request to the active node, and leaves the rest undecided.
func (m *member) forward(writes []*commit.Write, deadline time.Time) {
	if len(writes) == 0 {
		return
	}
	if !m.node.HasLease() {
		commit.Fail(writes, errNoLease)
		return
	}
	var request []byte
	count := 0
	for count < len(writes) && len(request) < journal.FullBody {
		request = requestFor(writes[count]).Append(request)
		count++
	}
	results, err := m.ask(request, count, deadline)
	if errors.Is(err, journal.ErrActive) {
		return // This node has become active, and the next attempt decides them here.
	}
	if err != nil {
		commit.Fail(writes[:count], unavailable(err))
		return
	}
	for i, result := range results {
		writes[i].Err = takeResult(writes[i], result)
	}
}

// ask returns the active node's results, once this node has applied what they did.
func (m *member) ask(request []byte, count int, deadline time.Time) ([]forward.Result, error) {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	reply, err := m.node.Forward(ctx, request)
	if err != nil {
		return nil, err
	}
	return forward.ParseResults(reply, count)
}

func (m *member) RouteRetention(request commit.RetentionRequest) error {
	sent := forward.Retention{To: request.To, ByOption: request.ByOption}
	results, err := m.ask(sent.Append(nil), 1, time.Now().Add(journal.WriteTimeout))
	if errors.Is(err, journal.ErrActive) {
		return m.parts.Retention.CommitHere(request)
	}
	if err != nil {
		return unavailable(err)
	}
	if results[0].Code != forward.Done {
		return fmt.Errorf("%w: the active node could not log the retention", commit.ErrCluster)
	}
	return nil
}
