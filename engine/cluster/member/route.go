package member

import (
	"context"
	"errors"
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

// Route has the writes decided by whichever node is active. Those that still have time share the
// earliest of their deadlines, and each keeps errNotDecided until it gets another result.
func (m *member) Route(writes []*commit.Write) {
	markUndecided(writes)
	m.pending = append(m.pending[:0], writes...)
	defer clear(m.pending)

	pending := withoutLate(m.pending)
	for len(pending) > 0 {
		deadline := earliestDeadline(pending)
		if m.node.Active() {
			m.commitHere(pending, deadline)
		} else {
			pending = slices.DeleteFunc(pending, isForwarded) // The standby that sent them is told that they are not decided.
			m.forward(pending, deadline)
		}
		pending = withoutLate(slices.DeleteFunc(pending, isSettled))
	}
}

// withoutLate drops the writes that have too little time left for a commit.
func withoutLate(writes []*commit.Write) []*commit.Write {
	limit := time.Now().Add(minCommitTime)
	return slices.DeleteFunc(writes, func(w *commit.Write) bool { return commit.RoutingOf(w).Deadline.Before(limit) })
}

func earliestDeadline(writes []*commit.Write) time.Time {
	byDeadline := func(a, b *commit.Write) int {
		return commit.RoutingOf(a).Deadline.Compare(commit.RoutingOf(b).Deadline)
	}
	return commit.RoutingOf(slices.MinFunc(writes, byDeadline)).Deadline
}

// markUndecided sets the result that stands if no attempt reaches a write in time.
func markUndecided(writes []*commit.Write) { commit.Fail(writes, errNotDecided) }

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
		taken = fillBatch(b, writes, m.KeyGeneration())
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
func fillBatch(b *commit.Batch, writes []*commit.Write, keys commit.KeyGeneration) (taken int) {
	fullAt := b.End() + journal.FullBody
	for i, w := range writes {
		if b.End() >= fullAt || b.Draft.Full() {
			return i
		}
		switch {
		case isAbandoned(w):
		case w.CheckedUnder != 0 && w.CheckedUnder < keys:
			w.Err = commit.ErrKeysChanged
		case w.IsEmpty():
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
	keys := m.KeyGeneration()
	var request []byte
	count := 0
	for count < len(writes) && len(request) < journal.FullBody {
		request = requestFor(writes[count], keys).Append(request)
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
