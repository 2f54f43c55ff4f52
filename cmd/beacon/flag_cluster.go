package main

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/beacon/beacon/engine/cluster/peer"
)

// clusterFlags name a cluster in either form: by its file, or by NATS servers of the operator's own.
type clusterFlags struct {
	ClusterFile string `env:"BEACON_CLUSTER_FILE" placeholder:"FILE" help:"The cluster's private file, which beacon cluster init writes."`
	natsFlags
}

func (f *clusterFlags) inCluster() bool { return f.ClusterFile != "" || f.natsFlags.inCluster() }

// hasOwnNATS leaves out the cluster's name, which both forms have.
func (f *clusterFlags) hasOwnNATS() bool { return f.natsFlags != natsFlags{Cluster: f.Cluster} }

func (f *clusterFlags) checkCluster() error {
	if !f.inCluster() {
		return errors.New("a cluster needs --cluster-file FILE, or with your own NATS both --nats URLS and --cluster NAME")
	}
	if f.ClusterFile == "" {
		return f.natsFlags.checkCluster()
	}
	if f.hasOwnNATS() {
		return errors.New("--cluster-file is for the built-in NATS, and --nats and its logins for your own: give one or the other, also in the BEACON_ variables")
	}
	return nil
}

func (f *clusterFlags) readClusterFile(logger *slog.Logger) (*peer.File, error) {
	file, err := peer.ReadFile(f.ClusterFile, logger)
	if err != nil {
		return nil, err
	}
	if f.Cluster != "" && f.Cluster != file.Name {
		return nil, fmt.Errorf("%s is the file of the cluster %s, not of %s: leave --cluster out, or give that cluster's file", f.ClusterFile, file.Name, f.Cluster)
	}
	return file, nil
}
