package main

import (
	"context"

	"github.com/beacon/beacon/engine/cluster"
)

type clusterVerbs struct {
	Init   clusterInitVerb   `cmd:"" help:"Found a cluster from a new or a stopped store."`
	Status clusterStatusVerb `cmd:"" help:"Check a cluster's members, journal, keys and space."`
	Remove clusterRemoveVerb `cmd:"" help:"Have a cluster forget a node that is gone for good."`
	Move   clusterMoveVerb   `cmd:"" help:"Give a peer a new address in the cluster file."`
	Leave  clusterLeaveVerb  `cmd:"" help:"Make a stopped member's store a single beacon again."`
}

func (f *clusterFlags) connect(ctx context.Context) (*cluster.Cluster, error) {
	if f.ClusterFile != "" {
		file, err := f.readClusterFile(warningLogger())
		if err != nil {
			return nil, err
		}
		return cluster.ConnectPeers(ctx, file, warningLogger())
	}
	return f.connectOwn(ctx)
}

func (f *natsFlags) connectOwn(ctx context.Context) (*cluster.Cluster, error) {
	options, err := f.clusterOptions()
	if err != nil {
		return nil, err
	}
	options.Logger = warningLogger()
	return cluster.Connect(ctx, options)
}
