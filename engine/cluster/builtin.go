package cluster

// The built-in NATS
//
// Prepare marks a founder and writes the cluster file, with nothing running. Join then starts a node,
// and in a peer the NATS server too. The founder's first Open founds the journal, and the others'
// wait for that (builtin_found.go). From there on all is as with servers of the operator's own.

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"

	"github.com/beacon/beacon/engine/cluster/peer"
)

// Machine describes a node of a cluster with the built-in NATS.
type Machine struct {
	File *peer.File
	Dir  string // The data directory, which Open must be given too.
	// Address makes the node a peer, if the file lists it. Any other node has no vote.
	Address string
	Bind    string            // Where a peer listens, if not at its address.
	OnWait  func(cause error) // See Options.OnWait.
	Logger  *slog.Logger      // Nil logs nothing.
}

// builtIn is what a Cluster has of the built-in NATS.
type builtIn struct {
	file   *peer.File
	dir    *peer.Dir    // Nil unless this is a node.
	server *peer.Server // Nil unless this is a peer.
	self   peer.Peer

	appends appendWatch
}

// ConnectPeers is Connect for a cluster with the built-in NATS. It is for looking at one: a node calls Join.
func ConnectPeers(ctx context.Context, file *peer.File, logger *slog.Logger) (*Cluster, error) {
	b := &builtIn{file: file}
	return Connect(ctx, b.options(logger))
}

// Join locks a node's data directory, starts its NATS server if it is a peer, and connects. It waits for
// the peers as long as ctx lasts, and so does Open. Close ends the server and releases the directory.
func Join(ctx context.Context, m Machine) (*Cluster, error) {
	logger := cmp.Or(m.Logger, slog.New(slog.DiscardHandler))
	dir, err := peer.OpenDir(m.Dir, m.File, m.Address, logger)
	if err != nil {
		return nil, err
	}
	b := &builtIn{file: m.File, dir: dir}
	if err := b.startServer(ctx, m, logger); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	options := b.options(logger)
	options.Wait = true
	options.OnWait = m.OnWait
	c, err := Connect(ctx, options)
	if err != nil {
		b.close()
		return nil, err
	}
	return c, nil
}

// startServer only says so if the node is no peer, since that may be a slip.
func (b *builtIn) startServer(ctx context.Context, m Machine, logger *slog.Logger) (err error) {
	self, isPeer := b.file.At(m.Address)
	if !isPeer {
		logger.Warn("this node joins without a vote or a replica, since its --node is not among the peers",
			"node", m.Address, "peers", strings.Join(b.file.Addresses(), ","))
		return nil
	}
	b.self = self
	b.server, err = peer.Start(ctx, b.dir, self, m.Bind, logger)
	return err
}

func (b *builtIn) options(logger *slog.Logger) Options {
	o := Options{URLs: strings.Join(b.file.Addresses(), ","), Name: b.file.Name, Logger: logger, builtIn: b}
	if b.server != nil {
		o.InProcess = b.server.Connect
	}
	return o
}

// close does nothing for nil.
func (b *builtIn) close() {
	if b == nil || b.dir == nil {
		return
	}
	if b.server != nil {
		b.server.Close()
	}
	_ = b.dir.Close() // Nothing was written through the lock's descriptor.
}

// Peers lists the nodes that the cluster file gives a vote, whether they have ever run or not. Unless it
// was given another name, a node is named by its address. With one's own NATS there are none.
func (c *Cluster) Peers() []peer.Peer {
	if c.builtIn == nil {
		return nil
	}
	return c.builtIn.file.Peers
}

// replicas is how many the journal and the bucket get.
func (c *Cluster) replicas() int { return max(replicaCount, len(c.Peers())) }
