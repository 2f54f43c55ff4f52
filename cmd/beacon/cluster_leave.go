package main

import (
	"io"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster"
	"github.com/beacon/beacon/engine/cluster/member"
)

type clusterLeaveVerb struct{ storeFlags }

func (*clusterLeaveVerb) Help() string {
	return `Needs no NATS, and changes nothing in the cluster. The store keeps what it had when its node stopped, and its cursors, unless it was restored or rebuilt and has not run since. A peer's replica of the journal is removed. Once it has been served alone it cannot join that cluster again, but for starting empty. Never let clients reach both it and the cluster.

Examples:

    beacon cluster leave --data data`
}

func (v *clusterLeaveVerb) Run() error {
	if err := v.checkStore(); err != nil {
		return err
	}
	was, err := member.ReadMembership(v.dir())
	if err == nil && was.Journal != "" {
		was, err = cluster.Leave(v.dir(), engine.Options{Logger: warningLogger()})
	}
	if err != nil {
		return err
	}
	return printReport(leaveReport{was.Name, v.dir()}, v.JSON)
}

type leaveReport struct {
	Cluster string `json:"cluster"` // Empty if it was no member.
	Data    string `json:"data"`
}

func (r leaveReport) describe(w io.Writer) {
	if r.Cluster == "" {
		printRow(w, "%s is a single beacon already.", r.Data)
	} else {
		printRow(w, "%s has left the cluster %s, and is a single beacon. Serve it without the cluster's flags.", r.Data, r.Cluster)
	}
}
