package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/journal"
)

const replicaInterval = 5 * time.Second

// Node describes a member to the others.
type Node struct {
	Name    string // Its own, and the same from one run to the next.
	Version string
	// OnFailure is called if the node can go on only by being opened again, as when it was cut off
	// for so long that the journal was purged past its place. It must not block.
	OnFailure func(error)
}

// Member is one node's part in a cluster.
type Member struct {
	stream *stream
	keys   keyFolder

	outOfTouch atomic.Bool
}

// Join sets the options with which engine.Open makes a directory a member: one that is empty, a
// restored backup, or a member already. Open then returns once the node has caught up.
func (c *Cluster) Join(ctx context.Context, node Node, opts *engine.Options) (*Member, error) {
	s, info, err := c.find(ctx)
	switch {
	case errors.Is(err, ErrNoCluster):
		return nil, fmt.Errorf("%w; check the name, or found it with beacon cluster init", err)
	case err != nil:
		return nil, err
	case opts.RAIDA != nil && *opts.RAIDA != s.raida:
		return nil, fmt.Errorf("the cluster %s is RAIDA %d, not %d: use that id", c.name, s.raida, *opts.RAIDA)
	}
	var replicas atomic.Pointer[[]Replica]
	replicas.Store(new(replicasOf(info)))
	c.every(replicaInterval, nil, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		var now []Replica
		if found, err := c.js.Stream(ctx, s.streamName()); err == nil {
			now = replicasOf(found.CachedInfo())
		}
		replicas.Store(&now)
	})
	m := &Member{stream: s}
	opts.RAIDA = &s.raida
	opts.Journal = &journal.Config{
		Stream: s, Cluster: c.name, ID: s.id, Node: node.Name, Version: node.Version, OnFailure: node.OnFailure, Trouble: m.keys.trouble,
		OnLease: func(inTouch bool) { m.outOfTouch.Store(!inTouch) },
		Replicas: func() (current, all int) {
			for _, r := range *replicas.Load() {
				if r.Current {
					current++
				}
			}
			return current, max(info.Config.Replicas, len(*replicas.Load()))
		},
	}
	return m, nil
}

// every runs a job at each tick and each nudge, until Close.
func (c *Cluster) every(interval time.Duration, nudges <-chan struct{}, job func(context.Context)) {
	c.workers.Go(func() {
		ticks := time.NewTicker(interval)
		defer ticks.Stop()
		for {
			select {
			case <-ticks.C:
			case <-nudges:
			case <-c.life.Done():
				return
			}
			job(c.life)
		}
	})
}

// Replica is one NATS server's copy of the journal.
type Replica struct {
	Server  string `json:"server"`
	Leader  bool   `json:"leader"`
	Current bool   `json:"current"`
	Lag     uint64 `json:"lag"` // In JetStream's own operations.
}

func replicasOf(info *jetstream.StreamInfo) (all []Replica) {
	if info.Cluster == nil {
		return nil
	}
	led := info.Cluster.Leader != ""
	if led {
		all = append(all, Replica{Server: info.Cluster.Leader, Leader: true, Current: true})
	}
	for _, peer := range info.Cluster.Replicas {
		// JetStream calls a replica current for some time after it has fallen silent.
		all = append(all, Replica{Server: peer.Name, Current: led && peer.Current && !peer.Offline && peer.Active < replicaInterval, Lag: peer.Lag})
	}
	return all
}
