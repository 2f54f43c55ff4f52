package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster"
	"github.com/beacon/beacon/engine/cluster/member"
	"github.com/beacon/beacon/qmail"
)

type clusterVerbs struct {
	Init   clusterInitVerb   `cmd:"" help:"Found a cluster's journal from a stopped store."`
	Status clusterStatusVerb `cmd:"" help:"Show a cluster's nodes and its journal's replicas."`
	Leave  clusterLeaveVerb  `cmd:"" help:"Make a stopped member's store a single beacon again."`
}

func (f *natsFlags) connect(ctx context.Context) (*cluster.Cluster, error) {
	options, err := f.clusterOptions()
	if err != nil {
		return nil, err
	}
	options.Logger = warningLogger()
	return cluster.Connect(ctx, options)
}

type clusterInitVerb struct {
	storeFlags
	natsFlags
	RAIDA    *raidaFlag `name:"raida-id" env:"BEACON_RAIDA_ID" placeholder:"ID" help:"The beacon's RAIDA id (default: the store's, or 11 for a new one)."`
	Coins    string     `env:"BEACON_COINS" placeholder:"DIR" help:"The folder of coin pages that the nodes will be given. Then the embedded keys stay out of NATS."`
	Monitors []string   `name:"nats-monitor" placeholder:"URL" help:"The NATS servers' monitoring addresses, to ask whether they sync every write."`
}

func (*clusterInitVerb) Help() string {
	return `Creates a journal with three replicas, and copies the store's retained log and its embedded keys in. The store may be new, a single beacon's, or the survivor of a lost journal. It becomes the first member, and cursors and acks stay valid. If it is interrupted, run it again.

Examples:

    beacon cluster init --data data --nats nats://n1,nats://n2,nats://n3 --cluster raida11`
}

func (v *clusterInitVerb) Validate() error { return v.checkCluster() }

func (v *clusterInitVerb) Run(ctx context.Context) error {
	opts := engine.Options{RAIDA: (*qmail.RAIDA)(v.RAIDA), Logger: warningLogger()}
	err := v.checkStore()
	created := errors.Is(err, engine.ErrNoStore)
	if created && opts.RAIDA == nil {
		opts.RAIDA = new(qmail.RAIDA(11))
	} else if err != nil && !created {
		return err
	}
	c, err := v.connect(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := v.warnUnlessSynced(ctx, c); err != nil {
		return err
	}
	keys := engine.CoinsDir(v.dir())
	if v.Coins != "" {
		keys = ""
	}
	bar := newByteBar("copying the log")
	defer bar.clear()
	opts.OnReplay = bar.set
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		opts.OnReplay = progressLines()
	}
	founded, err := c.Init(ctx, v.dir(), opts, keys)
	bar.clear()
	if err != nil {
		return interrupted(ctx, err, "the same command finishes the work")
	}
	return printReport(initReport{founded, v.Cluster, v.dir(), created}, v.JSON)
}

// progressLines shows a long copy in a log, where no bar can be drawn.
func progressLines() func(done, total int64) {
	last := time.Now()
	return func(done, total int64) {
		if time.Since(last) >= 2*time.Second {
			last = time.Now()
			fmt.Fprintf(os.Stderr, "beacon: copied %s of %s\n", sizeText(done), sizeText(total))
		}
	}
}

func (v *clusterInitVerb) warnUnlessSynced(ctx context.Context, c *cluster.Cluster) error {
	const advice = `Without "sync_interval: always", a power cut can lose accepted Tells`
	settings, err := c.SyncSettings(ctx, v.Monitors)
	if err != nil {
		return err
	}
	if len(settings) == 0 {
		warn("cannot tell whether the NATS servers sync every write; give --nats-monitor to have that checked. %s", advice)
	}
	maps.DeleteFunc(settings, func(_ string, synced bool) bool { return synced })
	if len(settings) > 0 {
		warn("these NATS servers do not sync every write: %s. %s", strings.Join(slices.Sorted(maps.Keys(settings)), ", "), advice)
	}
	return nil
}

type initReport struct {
	cluster.Founded
	Cluster string `json:"cluster"`
	Data    string `json:"data"`
	Created bool   `json:"created_store"`
}

func (r initReport) describe(w io.Writer) {
	from := "the store in " + r.Data
	if r.Created {
		from = "a new store in " + r.Data
	}
	printRow(w, "Founded the cluster %s for RAIDA %d from %s.", r.Cluster, r.RAIDA, from)
	if r.Keys > 0 {
		printRow(w, "NATS now holds the keys of %s.", countOf(r.Keys, "mailbox"))
	}
	printRow(w, "Start each node with: beacon serve --data DIR --raida-id %d --nats URLS --cluster %s", r.RAIDA, r.Cluster)
}

type clusterStatusVerb struct {
	natsFlags
	JSON bool `name:"json" help:"Print JSON."`
}

func (*clusterStatusVerb) Help() string {
	return `Asks NATS, so it works from any machine. It lists the nodes that are running, and ends with what is wrong, if anything.

Examples:

    beacon cluster status --nats nats://n1,nats://n2,nats://n3 --cluster raida11`
}

func (v *clusterStatusVerb) Validate() error { return v.checkCluster() }

func (v *clusterStatusVerb) Run(ctx context.Context) error {
	c, err := v.connect(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	status, err := c.Status(ctx)
	if err != nil {
		return interrupted(ctx, err, nothingChanged)
	}
	return printReport(clusterReport(status), v.JSON)
}

type clusterReport cluster.Status

func (r clusterReport) describe(w io.Writer) {
	if r.Stream != "" {
		printRow(w, "Cluster %s, RAIDA %d. Its journal %s has %s in %s.\n", r.Name, r.RAIDA, r.Stream, countOf(int64(r.Entries), "entry"), sizeText(int64(r.Bytes)))
	}
	printRow(w, "NODE\tROLE\tREADY\tVERSION\tLAG\tRETENTION\tQUOTA")
	for _, n := range r.Nodes {
		printRow(w, "%s\t%s\t%s\t%s\t%d\t%s\t%s", n.Name, n.Role, choose(n.Ready, "yes", "no"), n.Version, n.Lag,
			spanText(int64(n.RetentionSeconds)), humanize.Comma(int64(n.Quota)))
	}
	printRow(w, "\nREPLICA\tROLE\tCURRENT\tLAG")
	for _, replica := range r.Replicas {
		printRow(w, "%s\t%s\t%s\t%d", replica.Server, choose(replica.Leader, "leader", "follower"), choose(replica.Current, "yes", "no"), replica.Lag)
	}
	printRow(w, "")
	if len(r.Problems) == 0 {
		printRow(w, "All is well.")
	}
	for _, problem := range r.Problems {
		printRow(w, "Problem: %s.", problem)
	}
}

func choose(condition bool, ifSo, ifNot string) string {
	if condition {
		return ifSo
	}
	return ifNot
}

type clusterLeaveVerb struct{ storeFlags }

func (*clusterLeaveVerb) Help() string {
	return `Needs no NATS, and changes nothing in the cluster. The store keeps what it had when its node stopped, and its cursors, unless it was restored and has not run since. Once it has been served alone it cannot join that cluster again, but for starting empty. Never let clients reach both it and the cluster.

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
		printRow(w, "%s has left the cluster %s, and is a single beacon. Serve it without --nats and --cluster.", r.Data, r.Cluster)
	}
}
