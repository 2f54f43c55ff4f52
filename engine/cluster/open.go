package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/cluster/member"
)

// Node describes one member of a cluster.
type Node struct {
	Name    string // Its own, and the same from one run to the next.
	Version string
	// KeysDir is the coin folder that is kept as a copy of the cluster's keys. If it is empty, the
	// node keeps no copy of them. It has the tokens all the same.
	KeysDir string
	// OnFailure is called if the node can go on only by being opened again, as when it was cut off
	// for so long that the journal was purged of entries that it lacks. It must not block.
	OnFailure func(error)
}

// Open opens the store in dir as a member of the cluster. The directory may be empty, a restored
// backup, or a member already. Open returns once the node has caught up with the journal and has
// the cluster's keys, which it then follows until the Cluster is closed.
//
// Close the engine before the Cluster, so that an active node can still hand over.
func (c *Cluster) Open(ctx context.Context, dir string, opts engine.Options, node Node) (*engine.Engine, *Keys, error) {
	if c.builtIn != nil {
		return c.openBuiltIn(ctx, dir, opts, node)
	}
	return c.open(ctx, dir, opts, node)
}

func (c *Cluster) openBuiltIn(ctx context.Context, dir string, opts engine.Options, node Node) (*engine.Engine, *Keys, error) {
	b := c.builtIn
	if b.dir == nil {
		return nil, nil, errors.New("a node of a cluster with the built-in NATS begins with Join")
	}
	opts.Locked = true
	if err := c.awaitJournal(ctx, dir, opts, node.KeysDir); err != nil {
		return nil, nil, err
	}
	if err := b.appends.watch(c.streamWithID(b.file.Journal)); err != nil {
		return nil, nil, err
	}
	e, keys, err := c.open(ctx, dir, opts, node)
	if err != nil {
		return nil, nil, err
	}
	c.forgetFormerAddress()
	if err := b.dir.RemoveOtherReplicas(); err != nil {
		c.logger.Warn("cannot remove the replica of an earlier journal, which only takes space", "error", err)
	}
	return e, keys, nil
}

func (c *Cluster) open(ctx context.Context, dir string, opts engine.Options, node Node) (*engine.Engine, *Keys, error) {
	s, info, err := c.findStream(ctx, c.name)
	if errors.Is(err, errNoCluster) {
		return nil, nil, fmt.Errorf("%w; check the name, or found it with beacon cluster init", err)
	}
	if err != nil {
		return nil, nil, err
	}
	if opts.RAIDA != nil && *opts.RAIDA != s.raida {
		return nil, nil, fmt.Errorf("the cluster %s is RAIDA %d, not %d: use that id", c.name, s.raida, *opts.RAIDA)
	}
	opts.RAIDA = &s.raida
	if err := s.requireOfReplicas(ctx); err != nil {
		return nil, nil, err
	}
	s.watchServers()

	keys := newKeys(s, node.KeysDir, s.tokenFileIn(dir, opts))
	config := journal.Config{
		Stream:    s,
		Cluster:   c.name,
		ID:        s.names.id,
		Node:      node.Name,
		Version:   node.Version,
		Replicas:  s.watchReplicas(info).count,
		Usage:     s.usageGauge().measure,
		OnFailure: node.OnFailure,
		Keys:      journalKeys{keys},
		Trouble:   keys.trouble,
	}
	opts.Journal = member.Journal(config)
	stopAnswering, err := c.link.subscribe(s.names.questions(node.Name), c.receiveQuestion)
	if err != nil {
		return nil, nil, err
	}
	e, err := engine.Open(ctx, dir, opts)
	if err != nil {
		stopAnswering()
		return nil, nil, err
	}
	c.own.Store(&openNode{name: node.Name, names: s.names, node: keys.node})
	keys.startUpkeep()
	return e, keys, nil
}
