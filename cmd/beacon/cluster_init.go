package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster"
	"github.com/beacon/beacon/engine/cluster/peer"
	"github.com/beacon/beacon/qmail"
)

type clusterInitVerb struct {
	storeFlags
	Peers []string `env:"BEACON_PEERS" placeholder:"HOST:PORT" help:"The addresses of the three or five peers, at which they reach each other."`
	clusterFlags
	RAIDA *raidaFlag `name:"raida-id" env:"BEACON_RAIDA_ID" placeholder:"ID" help:"The beacon's RAIDA id (default: the store's, or 11 for a new one)."`
	Coins string     `env:"BEACON_COINS" placeholder:"DIR" help:"The folder of coin pages that the nodes will be given. With --nats, the embedded keys then stay out of NATS; with --peers, serve's own --coins decides that."`
}

func (*clusterInitVerb) Help() string {
	return `The store may be new, a single beacon's, or the survivor of a lost journal. It becomes the first member, and cursors and acks stay valid. If this is interrupted, run it again.

With --peers, nothing needs to run. It writes the cluster file, which you copy to each machine and keep private. The store founds the journal when it and the other peers are first served.

With both --peers and --nats, it moves a stopped cluster from your own NATS to the built-in one: the store first gets all that the journal there has.

With --nats alone, it creates the journal on your own NATS servers, and copies the store's retained log and its embedded keys in.

Examples:

    beacon cluster init --data data --peers 10.0.0.1:7011,10.0.0.2:7011,10.0.0.3:7011 --cluster-file cluster.json
    beacon cluster init --data data --nats nats://n1,nats://n2,nats://n3 --cluster raida11`
}

func (v *clusterInitVerb) Validate() error {
	hasPeers := len(v.Peers) > 0
	hasFile := v.ClusterFile != ""
	if hasPeers != hasFile || !v.inCluster() {
		return errors.New("a new cluster needs both --peers A:PORT,B:PORT,C:PORT and --cluster-file FILE, or with your own NATS both --nats URLS and --cluster NAME")
	}
	if !hasFile || v.hasOwnNATS() {
		if err := v.natsFlags.checkCluster(); err != nil {
			return err
		}
	}
	if !hasFile {
		return nil
	}
	return v.plan().Check()
}

func (v *clusterInitVerb) plan() cluster.Plan {
	return cluster.Plan{Name: v.Cluster, Peers: v.Peers, Path: v.ClusterFile}
}

func (v *clusterInitVerb) Run(ctx context.Context) error {
	opts := engine.Options{RAIDA: (*qmail.RAIDA)(v.RAIDA), Logger: warningLogger()}
	err := v.checkStore()
	created := errors.Is(err, engine.ErrNoStore)
	if created && opts.RAIDA == nil {
		opts.RAIDA = new(qmail.RAIDA(11))
	} else if err != nil && !created {
		return err
	}
	if v.ClusterFile != "" {
		return v.prepare(ctx, opts, created)
	}
	c, err := v.connect(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	bar := newByteBar("copying the log")
	defer bar.clear()
	opts.OnReplay = bar.set
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		opts.OnReplay = progressLines()
	}
	founded, err := c.Init(ctx, v.dir(), opts, v.keysDir())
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

// prepare is init for the built-in NATS.
func (v *clusterInitVerb) prepare(ctx context.Context, opts engine.Options, created bool) error {
	if err := peer.CheckNewPath(v.ClusterFile); err != nil {
		return err
	}
	if v.hasOwnNATS() {
		if err := v.catchUp(ctx, opts); err != nil {
			return interrupted(ctx, fmt.Errorf("%w. To found the cluster from what the store has now, leave --nats out", err), "the same command begins again")
		}
	}
	file, err := cluster.Prepare(ctx, v.dir(), opts, v.plan())
	if err != nil {
		return interrupted(ctx, err, "the same command begins again")
	}
	return printReport(prepareReport{
		Cluster: file.Name, Journal: file.Journal, RAIDA: file.RAIDA, Peers: file.Addresses(),
		File: v.ClusterFile, Data: v.dir(), Created: created,
	}, v.JSON)
}

// catchUp gives a member of a cluster on the operator's own NATS all that the journal there has.
func (v *clusterInitVerb) catchUp(ctx context.Context, opts engine.Options) error {
	c, err := v.connectOwn(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.CatchUp(ctx, v.dir(), opts, v.keysDir())
}

// keysDir is empty if the nodes get their keys from elsewhere.
func (v *clusterInitVerb) keysDir() string {
	if v.Coins != "" {
		return ""
	}
	return engine.CoinsDir(v.dir())
}

type prepareReport struct {
	Cluster string      `json:"cluster"`
	Journal string      `json:"journal"`
	RAIDA   qmail.RAIDA `json:"raida"`
	Peers   []string    `json:"peers"`
	File    string      `json:"cluster_file"`
	Data    string      `json:"data"`
	Created bool        `json:"created_store"`
}

func (r prepareReport) describe(w io.Writer) {
	printRow(w, "Founded the cluster %s for RAIDA %d from %s store in %s.", r.Cluster, r.RAIDA, choose(r.Created, "a new", "the"), r.Data)
	printRow(w, "Copy %s to each machine, and keep it private: it opens the whole cluster.", r.File)
	printRow(w, "Then start all %d peers in any order, one of them on this store:", len(r.Peers))
	for _, address := range r.Peers {
		printRow(w, "  beacon serve --data DIR --cluster-file %s --node %s", r.File, address)
	}
}
