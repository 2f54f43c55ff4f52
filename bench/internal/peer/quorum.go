//go:build linux

package peer

import (
	"context"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/beacon/beacon/internal/ports"
)

// Replicas is the size of every cluster.
const Replicas = 3

// Quorum is a cluster of NATS servers, with the stream of JetStream as a peer.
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
	for i, s := range q.Servers {
		s.Admin = routes[i]
	}
	if err := startTogether(ctx, q.Servers); err != nil {
		return nil, err
	}
	_, err = q.Leader(ctx)
	return q, err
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

// Leader returns the server that leads the stream, once the others have caught up with it.
func (q *Quorum) Leader(ctx context.Context) (leader *Server, err error) {
	err = Retry(ctx, func() error {
		leader, err = q.leaderIfCurrent(ctx)
		return err
	})
	return leader, err
}

func (q *Quorum) leaderIfCurrent(ctx context.Context) (*Server, error) {
	type follower struct{ Current bool }
	var info struct {
		Cluster struct {
			Leader   string
			Replicas []follower
		}
	}
	if err := q.Servers[0].askNATS(ctx, "$JS.API.STREAM.INFO."+streamName, "", &info); err != nil {
		return nil, err
	}
	leader := slices.IndexFunc(q.Servers, func(s *Server) bool { return filepath.Base(s.Dir) == info.Cluster.Leader })
	followers := info.Cluster.Replicas
	if leader < 0 || len(followers) != Replicas-1 || slices.Contains(followers, follower{Current: false}) {
		return nil, fmt.Errorf("the stream does not have %d current replicas", Replicas)
	}
	return q.Servers[leader], nil
}

// Retry calls try until it succeeds, for a minute at most.
func Retry(ctx context.Context, try func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, try() },
		backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)), backoff.WithMaxElapsedTime(time.Minute))
	return err
}
