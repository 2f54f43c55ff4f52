package cluster

import (
	"context"
	"sync/atomic"

	"github.com/nats-io/nats.go"
)

// appendWatch ends the wait for an append when the journal gets a new leader. One that steps down, as
// each peer's does when it is stopped, drops the append that it has without a word. The node would
// otherwise wait out its timeout before it sends the entry again, which is always safe.
type appendWatch struct {
	giveUp atomic.Pointer[context.CancelFunc] // Of the latest append. A node has one in flight.
}

// watch lasts until the Cluster is closed.
func (w *appendWatch) watch(s *stream) error {
	_, err := s.cluster.link.subscribe(s.names.elections(), func(*nats.Msg) {
		if giveUp := w.giveUp.Load(); giveUp != nil {
			(*giveUp)()
		}
	})
	return err
}

// untilElection returns the context for one append.
func (w *appendWatch) untilElection(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	w.giveUp.Store(&cancel)
	return ctx, cancel
}
