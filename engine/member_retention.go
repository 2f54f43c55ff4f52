package engine

import (
	"context"
	"errors"
	"fmt"

	replicated "github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/internal/forward"
)

// changeRetention has the active node decide a request, and returns once this node has the outcome.
func (m *member) changeRetention(request retentionRequest) error {
	ctx, cancel := context.WithTimeout(context.Background(), replicated.WriteTimeout)
	defer cancel()
	reply, err := m.node.Forward(ctx, forward.Retention{To: request.to, ByOption: request.byOption}.Append(nil))
	if errors.Is(err, replicated.ErrActive) {
		return m.retention.commit(request)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrCluster, err)
	}
	results, err := forward.ParseResults(reply, 1)
	if err != nil || results[0].Code != forward.Done {
		return fmt.Errorf("%w: the active node could not log the retention", ErrCluster)
	}
	return nil
}

// serveRetention decides a standby's request, unless that standby has given up on it.
func (m *member) serveRetention(sent forward.Retention, ticket replicated.Ticket) []byte {
	err := m.decider.commit(func(b *batch) error {
		if !ticket.Valid() {
			return errNotDecided
		}
		return m.retention.decide(b, retentionRequest{to: sent.To, byOption: sent.ByOption})
	})
	if err != nil {
		return forward.Result{Code: forward.Failed}.Append(nil)
	}
	return forward.Result{Code: forward.Done}.Append(nil)
}
