package main

import (
	"fmt"
	"io"

	"github.com/beacon/beacon/engine/cluster/peer"
)

type clusterMoveVerb struct {
	ClusterFile string `required:"" env:"BEACON_CLUSTER_FILE" placeholder:"FILE" help:"The cluster's private file."`
	From        string `arg:"" help:"The peer's present address, or its name."`
	To          string `arg:"" help:"Its new HOST:PORT."`
	JSON        bool   `name:"json" help:"Print JSON."`
}

func (*clusterMoveVerb) Help() string {
	return `Changes only the file, and needs nothing running. Stop the peer, and start it at its new address with the changed file, on its data directory or on an empty one. The other nodes go on meanwhile, and need the changed file only for their next start.

Examples:

    beacon cluster move --cluster-file cluster.json 10.0.0.3:7011 10.0.0.4:7011`
}

func (v *clusterMoveVerb) Validate() error {
	if v.To == "" {
		return nil // The parser says what is missing.
	}
	_, err := peer.ParseAddress(v.To)
	return err
}

func (v *clusterMoveVerb) Run() error {
	file, err := peer.ReadFile(v.ClusterFile, warningLogger())
	if err != nil {
		return err
	}
	from := v.From
	if named, found := file.Named(from); found {
		from = named.Address
	}
	moved, err := file.Move(from, v.To)
	if err != nil {
		return err
	}
	if err := file.Rewrite(v.ClusterFile); err != nil {
		return fmt.Errorf("cannot change the cluster file: %w", err)
	}
	return printReport(moveReport{Peer: moved.Name, From: from, To: moved.Address, File: v.ClusterFile}, v.JSON)
}

type moveReport struct {
	Peer string `json:"peer"`
	From string `json:"from"`
	To   string `json:"to"`
	File string `json:"cluster_file"`
}

func (r moveReport) describe(w io.Writer) {
	printRow(w, "%s has moved from %s to %s in %s.", r.Peer, r.From, r.To, r.File)
	printRow(w, "Copy that file to each machine. Stop the peer at its old address, and start it at the new one:")
	printRow(w, "  beacon serve --data DIR --cluster-file %s --node %s", r.File, r.To)
}
