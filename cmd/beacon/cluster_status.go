package main

import (
	"context"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/beacon/beacon/engine/cluster"
	"github.com/beacon/beacon/engine/cluster/journal"
)

type clusterStatusVerb struct {
	clusterFlags
	remoteFlags
	JSON bool `name:"json" help:"Print JSON."`
}

func (*clusterStatusVerb) Help() string {
	return `Asks NATS, or with --url a running node, so it works from any machine. It lists the members, running or down, and ends with what is wrong with them, the journal, the keys or the space. It exits with 1 if anything is.

Examples:

    beacon cluster status --cluster-file cluster.json
    beacon cluster status --url https://beacon.example:51011 --token-file alice.token
    beacon cluster status --nats nats://n1,nats://n2,nats://n3 --cluster raida11`
}

func (v *clusterStatusVerb) Validate() error {
	if v.isRemote() {
		return nil
	}
	return v.checkCluster()
}

func (v *clusterStatusVerb) status(ctx context.Context) (cluster.Status, error) {
	if v.isRemote() {
		node, err := v.client()
		if err != nil {
			return cluster.Status{}, err
		}
		return node.ClusterStatus(ctx)
	}
	c, err := v.connect(ctx)
	if err != nil {
		return cluster.Status{}, err
	}
	defer c.Close()
	return c.Status(ctx)
}

func (v *clusterStatusVerb) Run(ctx context.Context) error {
	status, err := v.status(ctx)
	if err != nil {
		return interrupted(ctx, err, nothingChanged)
	}
	if err := printReport(clusterReport(status), v.JSON); err != nil {
		return err
	}
	if len(status.Problems) > 0 {
		return fmt.Errorf("the cluster has %s", countOf(int64(len(status.Problems)), "problem"))
	}
	return nil
}

type clusterReport cluster.Status

func (r clusterReport) describe(w io.Writer) {
	if r.Stream != "" {
		printRow(w, "Cluster %s, RAIDA %d. Its journal %s has %s in %s%s.\n",
			r.Name, r.RAIDA, r.Stream, countOf(int64(r.Entries), "entry"), sizeText(int64(r.Bytes)), r.limitText())
	}
	printRow(w, "NODE\tROLE\tREADY\tVERSION\tLAG\tRETENTION\tQUOTA")
	for _, n := range r.Nodes {
		printRow(w, "%s\t%s\t%s\t%s\t%d\t%s\t%s", n.Name, n.Role, choose(n.Ready, "yes", "no"), n.Version, n.Lag,
			spanText(int64(n.RetentionSeconds)), humanize.Comma(int64(n.Quota)))
	}
	for _, name := range r.Down {
		printRow(w, "%s\tdown\tno\t-\t-\t-\t-", name)
	}
	printRow(w, "\nREPLICA\tROLE\tCURRENT\tLAG")
	for _, replica := range r.Replicas {
		printRow(w, "%s\t%s\t%s\t%d", replica.Server, choose(replica.Leader, "leader", "follower"), choose(replica.Current, "yes", "no"), replica.Lag)
	}
	printRow(w, "")
	if r.Format == journal.FirstFormat {
		printRow(w, "The journal keeps its old format until every member is upgraded.")
	}
	if len(r.Problems) == 0 {
		printRow(w, "All is well.")
	}
	for _, problem := range r.Problems {
		printRow(w, "Problem: %s.", problem)
	}
}

func (r clusterReport) limitText() string {
	if r.Limit == nil {
		return ""
	}
	return ", of at most " + sizeText(*r.Limit)
}

func choose(condition bool, ifSo, ifNot string) string {
	if condition {
		return ifSo
	}
	return ifNot
}
