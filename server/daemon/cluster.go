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
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/server"
)

// Node makes a beacon a member of a cluster.
type Node struct {
	cluster.Options
	Name string // Empty means the host's name with the beacon's address.

	cluster *cluster.Cluster
	member  *cluster.Member
}

// errRestart marks the end of a node that has only to be started again.
var errRestart = errors.New("start this node again, and it begins afresh with what the journal has")

// open joins the cluster, and returns once the node has caught up and has the keys.
func (n *Node) open(ctx context.Context, o *server.Options, opts engine.Options, addr netip.AddrPort, fail func(error)) (_ *engine.Engine, err error) {
	n.Wait, n.Logger = true, o.Logger
	if n.cluster, err = cluster.Connect(ctx, n.Options); err != nil {
		return nil, err
	}
	node := cluster.Node{Name: cmp.Or(n.Name, defaultName(addr)), Version: o.Version}
	node.OnFailure = func(err error) { fail(fmt.Errorf("%w: %w", err, errRestart)) }
	if n.member, err = n.cluster.Join(ctx, node, &opts); err != nil {
		return nil, err
	}
	e, err := engine.Open(ctx, o.Data, opts)
	if err != nil {
		return nil, err
	}
	if o.Coins == "" {
		if err := n.member.FollowKeys(ctx, server.EmbeddedCoins(o.Data)); err != nil {
			return nil, errors.Join(err, e.Close())
		}
	}
	o.Logger.Info("caught up with the cluster", "cluster", n.Options.Name, "node", node.Name)
	return e, nil
}

func defaultName(addr netip.AddrPort) string {
	host, _ := os.Hostname() // Without it the address must do.
	if addr.Addr().IsUnspecified() {
		return fmt.Sprintf("%s:%d", host, addr.Port())
	}
	return host + "/" + addr.String()
}

func (n *Node) changeKeys(ctx context.Context, changes []coins.Change) error {
	return n.member.ChangeKeys(ctx, changes)
}

func (n *Node) close() {
	if n.cluster != nil {
		n.cluster.Close()
	}
}
