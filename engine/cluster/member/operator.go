package member

// The operator's changes
//
// A change goes the way of a write, but alone and past the queue, since it has a commit to itself. The
// same things hold for it:
//
//   - It is tried again, here or elsewhere, only while it is certain that no node has decided it.
//   - A forwarded one is decided only while its ticket is valid.
//   - An answer that took no event, such as a refusal, is confirmed by the journal first.
//   - It returns once its outcome is visible on the node that was asked.

import (
	"errors"
	"fmt"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/cluster/member/internal/forward"
	"github.com/beacon/beacon/engine/internal/commit"
)

var errLargeChange = errors.New("the change is too large to be sent to the active node: make it in parts")

// RouteChange has a change decided by whichever node is active.
func (m *member) RouteChange(change commit.Change) (result commit.Result, err error) {
	deadline := time.Now().Add(journal.WriteTimeout)
	for time.Until(deadline) >= minCommitTime {
		if m.node.Active() {
			result, err = m.changeHere(change, nil)
		} else {
			result, err = m.forwardChange(change, deadline)
		}
		if !errors.Is(err, errNotDecided) {
			return result, err
		}
	}
	return commit.Result{}, errNotDecided
}

// changeHere commits a change. It has a ticket if another node has forwarded it.
func (m *member) changeHere(change commit.Change, ticket commit.Ticket) (result commit.Result, err error) {
	attempts := 0
	err = m.parts.Committer.CommitChange(change, func(b *commit.Batch) error {
		attempts++
		if ticket != nil && !ticket.Valid() {
			return commit.ErrStandby
		}
		var refusal error
		result, refusal = b.DecideChange(change)
		if refusal == nil && !b.Events.Empty() {
			return nil
		}
		if err := m.confirm(b); err != nil {
			return err
		}
		return refusal
	})
	switch {
	case err == nil:
		return result, nil
	case !errors.Is(err, commit.ErrStandby):
		return commit.Result{}, err
	case attempts == 1:
		return commit.Result{}, errNotDecided // The journal has taken nothing.
	default:
		return commit.Result{}, unavailable(journal.ErrUnknown) // It may have taken the attempt that this node's disk did not.
	}
}

// forwardChange sends a change to the active node.
func (m *member) forwardChange(change commit.Change, deadline time.Time) (commit.Result, error) {
	if err := m.CheckInTouch(); err != nil {
		return commit.Result{}, err
	}
	if err := m.checkActiveTakes(change); err != nil {
		return commit.Result{}, err
	}
	request := forward.AppendChange(nil, change)
	if len(request) > journal.MaxBody {
		return commit.Result{}, errLargeChange
	}

	results, err := m.ask(request, 1, deadline)
	if errors.Is(err, journal.ErrNoActive) {
		// An older node may have become active meanwhile, and refused it every time.
		if err := m.checkActiveTakes(change); err != nil {
			return commit.Result{}, err
		}
	}
	switch {
	case errors.Is(err, journal.ErrActive):
		return commit.Result{}, errNotDecided // This node has become active, and the next attempt decides it here.
	case err != nil:
		return commit.Result{}, unavailable(err)
	case results[0].Code == forward.NotDecided:
		return commit.Result{}, errNotDecided
	}
	return results[0].OfChange()
}

// checkActiveTakes spares the operator a wait: an older node's refusal looks like that of a node
// which is not active.
func (m *member) checkActiveTakes(change commit.Change) error {
	active, heard := m.node.Writer()
	if !heard || !active.Active || takes(active, change) {
		return nil
	}
	return fmt.Errorf("%w: upgrade %s, or run this on %[2]s if its version has the verb", commit.ErrOlderActive, active.Name)
}

// takes reports whether a node's version knows the form in which a change is forwarded.
func takes(node journal.Note, change commit.Change) bool {
	switch change.(type) {
	case commit.Purges, commit.Unpurge:
		return node.BulkChanges
	default:
		return node.Format > journal.FirstFormat
	}
}

// serveChange decides a standby's change, and returns the reply.
func (m *member) serveChange(change commit.Change, ticket commit.Ticket) []byte {
	result, err := m.changeHere(change, ticket)
	if errors.Is(err, errNotDecided) {
		return forward.Result{Code: forward.NotDecided}.Append(nil)
	}
	return forward.ChangeResult(result, err).Append(nil)
}
