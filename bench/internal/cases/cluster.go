//go:build linux

package cases

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/beacon/beacon/bench/internal/load"
	"github.com/beacon/beacon/bench/internal/peer"
	"github.com/beacon/beacon/bench/internal/report"
)

const (
	activeLabel  = "the active node"
	standbyLabel = "a standby"
	singleLabel  = "a single node"
)

// cluster is three beacons on three NATS servers. They are never frozen, which they would take for a failure.
type cluster struct {
	quorum      *peer.Quorum
	nodes       []*store // The active one first, after a call of settle. They share a ledger.
	publishRate report.Figure
}

// loadCluster returns the pool's cluster, at rest and with at least --small-tells.
func (s *suite) loadCluster(ctx context.Context) (*cluster, error) {
	if !slices.ContainsFunc(s.stores, func(st *store) bool { return st.pool == clusterPool }) {
		if err := s.startCluster(ctx); err != nil {
			return nil, err
		}
	}
	c := s.cluster
	if err := c.settle(ctx); err != nil {
		return nil, err
	}
	if err := c.nodes[0].fill(ctx, s.sizes.SmallTells); err != nil {
		return nil, c.nodes[0].blame(err)
	}
	return c, c.settle(ctx)
}

func (s *suite) startCluster(ctx context.Context) error {
	nats := s.peers[jetstream]
	if nats == nil {
		return errors.New("a cluster needs nats-server on PATH, and jetstream among the --peers")
	}
	s.say("starting %d NATS servers and %[1]d nodes", peer.Replicas)
	quorum, err := nats.StartQuorum(ctx, s.newDir(jetstream))
	if err != nil {
		return err
	}
	for _, server := range quorum.Servers {
		s.adopt(server, jetstream, peer.Setup{Clustered: true}).pool = clusterPool
	}
	founder, err := s.start(ctx, beacon, s.newDir(beacon), peer.Setup{})
	if err != nil {
		return err
	}
	founder.pool = clusterPool
	founder.replica = true
	s.cluster = &cluster{quorum: quorum, nodes: []*store{founder}}
	if err := founder.Found(ctx, quorum); err != nil {
		return err
	}
	for len(s.cluster.nodes) < peer.Replicas {
		node, err := s.join(ctx)
		if err != nil {
			return err
		}
		node.pool = clusterPool
		s.cluster.nodes = append(s.cluster.nodes, node)
	}
	return nil
}

// join starts a node on an empty directory, and returns when it has caught up.
func (s *suite) join(ctx context.Context) (*store, error) {
	node, err := s.start(ctx, beacon, s.newDir(beacon), s.cluster.quorum.NodeSetup())
	if err == nil {
		node.label = "a new node"
		node.ledger = s.cluster.nodes[0].ledger
	}
	return node, err
}

// settle waits until the cluster is whole and idle, and labels the nodes by their roles.
func (c *cluster) settle(ctx context.Context) error {
	if err := c.quorum.AwaitReplicas(ctx); err != nil {
		return err
	}
	for _, node := range c.nodes {
		if err := node.settle(ctx); err != nil {
			return err
		}
		node.label = standbyLabel
	}
	return peer.Retry(ctx, func() error {
		for i, node := range c.nodes {
			active, err := node.Active(ctx)
			if err != nil {
				return node.blame(err)
			}
			if active {
				node.label = activeLabel
				c.nodes[0], c.nodes[i] = node, c.nodes[0]
				return nil
			}
		}
		return errors.New("no node is active")
	})
}

// compete is the runner's, with the cluster at rest before each turn and in the same roles after it.
func (c *cluster) compete(ctx context.Context, name string, stores []*store, j job) (results, error) {
	active := c.nodes[0]
	rest := func() error {
		err := c.settle(ctx)
		if err == nil && c.nodes[0] != active {
			err = errors.New("another node became active, though none was stopped")
		}
		return err
	}
	j.before = rest
	got, err := active.runner.compete(ctx, name, stores, j)
	if err != nil {
		return nil, err
	}
	return got, rest()
}

func (s *suite) clusterRead(ctx context.Context) error {
	c, err := s.loadCluster(ctx)
	if err != nil {
		return err
	}
	single, err := s.start(ctx, beacon, s.newDir(beacon), peer.Setup{})
	if err != nil {
		return err
	}
	single.label = singleLabel
	if err := errors.Join(single.fill(ctx, s.sizes.SmallTells), single.settle(ctx)); err != nil {
		return single.blame(err)
	}
	got, err := c.compete(ctx, "catch up", []*store{c.nodes[1], c.nodes[0], single}, s.readJob())
	if err != nil {
		return err
	}
	at := fmt.Sprintf(" at %s Tells", number(s.sizes.SmallTells))
	s.compare("standby", "Catch-up reads on a standby"+at, got, throughput, standbyLabel, rival{singleLabel, 0.9})
	const mostExtra = 64e6
	alone := got.figure(singleLabel, report.Own).Median
	s.compare("own", "Own memory of a standby"+at, got, ownMemory, standbyLabel, rival{singleLabel, alone / (alone + mostExtra)})
	s.compare("own-active", "Own memory of the active node"+at, got, ownMemory, activeLabel, rival{singleLabel, alone / (alone + mostExtra)})
	return nil
}

func (s *suite) clusterPublish(ctx context.Context) error {
	c, err := s.loadCluster(ctx)
	if err != nil {
		return err
	}
	leader, err := c.quorum.StreamLeader(ctx)
	if err != nil {
		return err
	}
	stream := s.stores[slices.IndexFunc(s.stores, func(st *store) bool { return st.Server == leader })]
	got, err := c.compete(ctx, "publish", []*store{c.nodes[0], c.nodes[1], stream}, s.publishJob())
	if err != nil {
		return err
	}
	c.publishRate = got.figure(activeLabel, report.Throughput)
	measure := fmt.Sprintf("Durable Tells through %%s, %d connections", s.sizes.Connections)
	s.compare("active", fmt.Sprintf(measure, activeLabel), got, throughput, activeLabel, rival{jetstream, 2})
	s.compare("standby", fmt.Sprintf(measure, standbyLabel), got, throughput, standbyLabel, rival{name: jetstream})
	return nil
}

// clusterJoin times a node from its start on an empty directory to its first answer.
func (s *suite) clusterJoin(ctx context.Context) error {
	c, err := s.loadCluster(ctx)
	if err != nil {
		return err
	}
	if c.publishRate.Samples == 0 {
		got, err := c.compete(ctx, "publish", c.nodes[:1:1], s.publishJob())
		if err != nil {
			return err
		}
		c.publishRate = got.figure(activeLabel, report.Throughput)
	}
	var rates []float64
	tells := c.nodes[0].ledger.Tells
	for range s.slowRounds() {
		start := time.Now()
		node, err := s.join(ctx)
		if err != nil {
			return err
		}
		took := time.Since(start)
		node.replica = false // It must not have answered before it had them all.
		if err := node.readBack(ctx, c.witnesses()); err != nil {
			return node.blame(err)
		}
		s.say("a new node answered after %s", took.Round(time.Millisecond))
		rates = append(rates, float64(tells)/took.Seconds())
		s.closeStores(func(st *store) bool { return st == node })
	}
	rate := c.publishRate
	rate.Of = "the publish rate"
	s.row("rate", fmt.Sprintf("A new node catching up on %s Tells", number(tells)), report.PerSecond, report.NewFigure(beacon, rates...), rate, 3)
	return nil
}

// witnesses is a sample of all that any node accepted.
func (c *cluster) witnesses() (tells []load.Tell) {
	for _, node := range c.nodes {
		tells = append(tells, node.witnesses...)
	}
	return tells
}

// fault ends the active node, and perhaps the NATS server that leads the journal.
type fault struct {
	name, what string
	budget     time.Duration
	end        func(*peer.Server)
	leaderToo  bool
}

var faults = []fault{
	{"stop", "the active node is stopped with SIGTERM", time.Second, (*peer.Server).Stop, false},
	{"kill", "the active node is killed", 5 * time.Second, (*peer.Server).Kill, false},
	{"leader", "the active node and the NATS leader are killed", 15 * time.Second, (*peer.Server).Kill, true},
}

func (s *suite) failover(ctx context.Context) error {
	c, err := s.loadCluster(ctx)
	if err != nil {
		return err
	}
	for _, f := range faults {
		var pauses []float64
		for range s.slowRounds() {
			pause, err := c.suffer(ctx, f)
			if err != nil {
				return fmt.Errorf("after %s: %w", f.what, err)
			}
			s.say("no Tell was accepted for %s after %s", pause.Round(time.Millisecond), f.what)
			pauses = append(pauses, float64(pause.Microseconds()))
		}
		s.row(f.name, "The pause in Tells after "+f.what, report.Microseconds, report.NewFigure(beacon, pauses...),
			report.NewFigure("the budget", float64(f.budget.Microseconds())), 1)
	}
	return nil
}

// suffer times the pause that a fault causes, starts what it ended, and checks that no node lacks a Tell.
func (c *cluster) suffer(ctx context.Context, f fault) (time.Duration, error) {
	victims := []*peer.Server{c.nodes[0].Server}
	survivor := c.nodes[1]
	if f.leaderToo {
		leader, err := c.quorum.JournalLeader(ctx)
		if err != nil {
			return 0, err
		}
		victims = slices.Insert(victims, 0, leader)
	}
	outage, err := load.TimeOutage(ctx, survivor.Target(), survivor.ledger.Publish, 20*time.Millisecond, func() {
		for _, victim := range victims {
			f.end(victim)
		}
	})
	if err != nil {
		return 0, survivor.blame(err)
	}
	survivor.witnesses = append(survivor.witnesses, outage.Published...)
	for _, victim := range victims {
		if err := victim.Restart(ctx); err != nil {
			return 0, err
		}
	}
	if err := c.settle(ctx); err != nil {
		return 0, err
	}
	for _, node := range c.nodes {
		if err := node.readBack(ctx, c.witnesses()); err != nil {
			return 0, node.blame(err)
		}
	}
	return outage.Pause, nil
}
