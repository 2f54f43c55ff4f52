package cluster

// Leaving a server that has lost its peers
//
// Such a server still answers pings, so its session never ends. A node leaves it only for one that
// is seen to reach a quorum while its own, asked before and after, does not. So nobody moves during
// an election, or while the whole cluster lacks a quorum.

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	quorumInterval = time.Second
	// quorumTimeout is how long a server gets to show that it reaches a quorum.
	quorumTimeout = time.Second
	// peerSilence is three of the heartbeats that a JetStream leader sends.
	peerSilence = 3 * time.Second
)

var errNoQuorum = errors.New("the journal's replicas have no quorum")

// quorumWatch moves a link away from a server that reaches no quorum.
type quorumWatch struct {
	link *link
	// stream is the journal's, once that has been found.
	stream atomic.Pointer[string]
	// heardAt is when the last committed entry came, in Unix nanoseconds. That is proof of a quorum.
	heardAt atomic.Int64
}

func (w *quorumWatch) noteEntry() { w.heardAt.Store(time.Now().UnixNano()) }

// check is one look at the session, and at the other servers if need be.
func (w *quorumWatch) check(ctx context.Context) {
	own := w.link.session.Load()
	heardLately := time.Since(time.Unix(0, w.heardAt.Load())).Abs() < 2*quorumInterval
	if heardLately || w.reachesQuorum(ctx, own) {
		return
	}
	for _, to := range w.link.addresses() {
		if own.conn.IsClosed() {
			return // The link is looking for a server already.
		}
		other, err := openSession(ctx, &w.link.options, to)
		if err != nil {
			continue
		}
		isSame := other.conn.ConnectedServerId() == own.conn.ConnectedServerId()
		if isSame || !w.reachesQuorum(ctx, other) {
			other.conn.Close()
			continue
		}
		w.moveUnlessMended(ctx, own, other)
		return
	}
}

func (w *quorumWatch) moveUnlessMended(ctx context.Context, own, other *session) {
	if w.reachesQuorum(ctx, own) || ctx.Err() != nil {
		other.conn.Close()
		return
	}
	if w.link.replace(own, other) {
		w.link.options.Logger.Warn("left a NATS server that does not reach its peers", "server", own.address.url.Host, "for", other.address.url.Host)
	}
}

// reachesQuorum asks the journal's leader, or that of JetStream's API while no journal is known.
func (w *quorumWatch) reachesQuorum(ctx context.Context, s *session) bool {
	ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	name := w.stream.Load()
	if name == nil {
		_, err := s.js.AccountInfo(ctx)
		return err == nil
	}
	found, err := s.js.Stream(ctx, *name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return true // Only a leader says so.
	}
	return err == nil && hasQuorum(found.CachedInfo())
}

// hasQuorum counts whom the leader hears, since one that is cut off keeps its title for up to 20 s.
func hasQuorum(info *jetstream.StreamInfo) bool {
	return len(heardReplicas(info)) > info.Config.Replicas/2
}

// heardReplicas names a stream's leader and the servers that it hears. Without a leader there are none.
func heardReplicas(info *jetstream.StreamInfo) []string {
	if info.Cluster == nil || lacksLeader(info) {
		return nil
	}
	heard := []string{info.Cluster.Leader}
	for _, peer := range info.Cluster.Replicas {
		// Active is zero for a peer that was never heard.
		if !peer.Offline && peer.Active > 0 && peer.Active < peerSilence {
			heard = append(heard, peer.Name)
		}
	}
	return heard
}
