package cluster

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// replicaInterval is how often a node asks about the journal's replicas, and for how long a replica
// may be silent before it does not count as current.
const replicaInterval = 5 * time.Second

// Replica is one NATS server's copy of the journal.
type Replica struct {
	Server  string `json:"server"`
	Leader  bool   `json:"leader"`
	Current bool   `json:"current"`
	Lag     uint64 `json:"lag"` // In JetStream's own operations.
}

// replicasOf lists a stream's replicas. Without a leader, none is current.
func replicasOf(info *jetstream.StreamInfo) []Replica {
	if info.Cluster == nil {
		return nil
	}
	var replicas []Replica
	hasLeader := info.Cluster.Leader != ""
	if hasLeader {
		replicas = append(replicas, Replica{Server: info.Cluster.Leader, Leader: true, Current: true})
	}
	for _, peer := range info.Cluster.Replicas {
		// JetStream calls a replica current for some time after it has fallen silent.
		answers := !peer.Offline && peer.Active < replicaInterval
		replicas = append(replicas, Replica{Server: peer.Name, Current: hasLeader && peer.Current && answers, Lag: peer.Lag})
	}
	return replicas
}

func countCurrent(replicas []Replica) int {
	current := 0
	for _, replica := range replicas {
		if replica.Current {
			current++
		}
	}
	return current
}

// replicaWatch has JetStream's last word on the journal's replicas, so that a metric never waits for NATS.
type replicaWatch struct {
	configured int
	latest     atomic.Pointer[[]Replica] // Points to an empty list if JetStream did not answer.
}

// watchReplicas starts from info, and asks again until the Cluster is closed.
func (s *stream) watchReplicas(info *jetstream.StreamInfo) *replicaWatch {
	w := &replicaWatch{configured: info.Config.Replicas}
	w.latest.Store(new(replicasOf(info)))
	s.cluster.every(replicaInterval, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		var replicas []Replica
		if info, err := s.cluster.streamInfo(ctx, s.names.stream()); err == nil {
			replicas = replicasOf(info)
		}
		w.latest.Store(&replicas)
	})
	return w
}

func (w *replicaWatch) count() (current, all int) {
	replicas := *w.latest.Load()
	return countCurrent(replicas), max(w.configured, len(replicas))
}
