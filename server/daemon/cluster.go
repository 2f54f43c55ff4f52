package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster"
	"github.com/beacon/beacon/engine/cluster/peer"
	"github.com/beacon/beacon/server"
)

// Node makes a beacon a member of a cluster.
type Node struct {
	// File is that of a cluster with the built-in NATS. Without it, Options name the operator's own.
	File          *peer.File
	Address, Bind string // See cluster.Machine.
	cluster.Options

	Name string // Empty means the host's name with the beacon's address.

	// These are set by open.
	cluster *cluster.Cluster
	keys    *cluster.Keys
}

// errRestart marks the end of a node that has only to be started again.
var errRestart = errors.New("start this node again, and it begins afresh with what the journal has")

// open joins the cluster, and returns once the node has caught up and has the keys.
func (n *Node) open(ctx context.Context, o *server.Options, opts engine.Options, addr netip.AddrPort, fail func(error)) (*engine.Engine, error) {
	wait := extendStart(o.Logger)
	defer wait.end()
	n.OnWait = wait.setCause
	c, err := n.connect(ctx, o)
	if err != nil {
		return nil, err
	}
	n.cluster = c

	node := cluster.Node{
		Name:      cmp.Or(n.Name, defaultName(addr)),
		Version:   o.Version,
		OnFailure: func(err error) { fail(fmt.Errorf("%w: %w", err, errRestart)) },
	}
	if o.Coins == "" {
		node.KeysDir = engine.CoinsDir(o.Data)
	}
	e, keys, err := c.Open(ctx, o.Data, opts, node)
	if err != nil {
		return nil, err
	}
	n.keys = keys
	o.Logger.Info("caught up with the cluster", "cluster", n.clusterName(), "node", node.Name)
	return e, nil
}

func (n *Node) connect(ctx context.Context, o *server.Options) (*cluster.Cluster, error) {
	if n.File != nil {
		return cluster.Join(ctx, cluster.Machine{File: n.File, Dir: o.Data, Address: n.Address, Bind: n.Bind, OnWait: n.OnWait, Logger: o.Logger})
	}
	options := n.Options
	options.Wait = true
	options.Logger = o.Logger
	return cluster.Connect(ctx, options)
}

func (n *Node) clusterName() string {
	if n.File != nil {
		return n.File.Name
	}
	return n.Options.Name
}

func defaultName(addr netip.AddrPort) string {
	host, _ := os.Hostname() // Without it the address must do.
	if addr.Addr().IsUnspecified() {
		return fmt.Sprintf("%s:%d", host, addr.Port())
	}
	return host + "/" + addr.String()
}

func (n *Node) keysBehind() bool { return n.keys.Behind() }

func (n *Node) close() {
	if n.cluster != nil {
		n.cluster.Close()
	}
}
