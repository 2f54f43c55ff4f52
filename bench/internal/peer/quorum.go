//go:build linux

package peer

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/beacon/beacon/internal/ports"
)

// Replicas is the size of every cluster.
const Replicas = 3

// Quorum is a cluster of NATS servers. It has the stream of JetStream as a peer, and can hold a
// beacon's journal beside it.
type Quorum struct {
	Servers []*Server
	ports   ports.Set
}

// StartQuorum runs JetStream's servers with their data under dir, and waits until they take writes.
func (p *Peer) StartQuorum(ctx context.Context, dir string) (_ *Quorum, err error) {
	q := &Quorum{}
	routes := make([]netip.AddrPort, Replicas)
	defer func() {
		if err != nil {
			q.Kill()
		}
	}()
	var addresses []*netip.AddrPort
	for i := range routes {
		s := &Server{Peer: p, Dir: filepath.Join(dir, fmt.Sprint("nats", i)), routes: routes, setup: Setup{Clustered: true}}
		q.Servers = append(q.Servers, s)
		addresses = append(addresses, &s.Address, &routes[i])
	}
	if err := reservePorts(&q.ports, addresses...); err != nil {
		return nil, err
	}
	for i, s := range q.Servers { // None can answer before a second one runs.
		s.Admin = routes[i]
		if err := os.MkdirAll(s.Dir, 0o700); err != nil {
			return nil, err
		}
		if err := s.spawn(); err != nil {
			return nil, err
		}
	}
	for _, s := range q.Servers {
		if err := s.awaitAnswer(ctx, time.Minute); err != nil {
			return nil, fmt.Errorf("start %s: %w", s.Name, s.Explain(err))
		}
	}
	return q, q.AwaitReplicas(ctx)
}

// clusterConfig is the part of a NATS server's configuration that joins it to the others.
func (s *Server) clusterConfig() string {
	var routes []string
	for _, route := range s.routes {
		routes = append(routes, fmt.Sprintf(`"nats://%s"`, route))
	}
	return fmt.Sprintf("server_name: %s\ncluster { name: bench, listen: %q, routes: [%s] }\n", filepath.Base(s.Dir), s.Admin, strings.Join(routes, ", "))
}

// Kill ends all the servers.
func (q *Quorum) Kill() {
	for _, s := range q.Servers {
		s.Kill()
	}
	q.ports.Release()
}

// Flags make a beacon a node of the cluster whose journal is here.
func (q *Quorum) Flags() []string {
	var urls []string
	for _, s := range q.Servers {
		urls = append(urls, "nats://"+s.Address.String())
	}
	return []string{"--nats", strings.Join(urls, ","), "--cluster", "bench"}
}

// stream is what NATS says of one.
type stream struct {
	Config  struct{ Name string }
	Cluster struct {
		Leader   string
		Replicas []struct{ Current bool } // The others.
	}
}

// streams fails unless every stream has a leader, and replicas that have caught up with it.
func (q *Quorum) streams(ctx context.Context) ([]stream, error) {
	var list struct {
		Streams []stream
		Missing []string
	}
	if err := q.Servers[0].askNATS(ctx, "$JS.API.STREAM.LIST", "", &list); err != nil {
		return nil, err
	}
	if len(list.Missing) > 0 || len(list.Streams) == 0 {
		return nil, fmt.Errorf("not all streams have a leader: %v", list.Missing)
	}
	for _, s := range list.Streams {
		behind := slices.ContainsFunc(s.Cluster.Replicas, func(r struct{ Current bool }) bool { return !r.Current })
		if s.Cluster.Leader == "" || len(s.Cluster.Replicas) != Replicas-1 || behind {
			return nil, fmt.Errorf("stream %s does not have %d current replicas", s.Config.Name, Replicas)
		}
	}
	return list.Streams, nil
}

// AwaitReplicas returns once every stream could lose any server.
func (q *Quorum) AwaitReplicas(ctx context.Context) error {
	return Retry(ctx, func() error { _, err := q.streams(ctx); return err })
}

// StreamLeader is the server that leads the stream of JetStream as a peer.
func (q *Quorum) StreamLeader(ctx context.Context) (*Server, error) {
	return q.leader(ctx, func(name string) bool { return name == streamName })
}

// JournalLeader is the server that leads a beacon's journal.
func (q *Quorum) JournalLeader(ctx context.Context) (*Server, error) {
	return q.leader(ctx, func(name string) bool { return name != streamName && !strings.HasPrefix(name, "KV_") })
}

func (q *Quorum) leader(ctx context.Context, wanted func(stream string) bool) (leader *Server, err error) {
	err = Retry(ctx, func() error {
		streams, err := q.streams(ctx)
		for _, s := range streams {
			for _, server := range q.Servers {
				if wanted(s.Config.Name) && s.Cluster.Leader == filepath.Base(server.Dir) {
					leader = server
					return nil
				}
			}
		}
		return errors.Join(errors.New("NATS names no leader"), err)
	})
	return leader, err
}

// Retry calls try until it succeeds, for a minute at most.
func Retry(ctx context.Context, try func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, try() },
		backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)), backoff.WithMaxElapsedTime(time.Minute))
	return err
}

// Found makes the data of a beacon that ran alone the start of a journal, and the beacon its first node.
func (s *Server) Found(ctx context.Context, q *Quorum) error {
	s.Stop()
	if _, err := s.verb(ctx, slices.Concat([]string{"cluster", "init"}, q.Flags())...); err != nil {
		return err
	}
	return s.Reconfigure(ctx, q.NodeSetup())
}

// NodeSetup is the setup of a beacon that joins the cluster.
func (q *Quorum) NodeSetup() Setup { return Setup{Flags: q.Flags(), Clustered: true} }

// Active reports whether a node is the one that decides.
func (s *Server) Active(ctx context.Context) (bool, error) {
	active, err := s.Metric(ctx, "beacon_cluster_active")
	return active == 1, err
}
