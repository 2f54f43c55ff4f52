// Package cluster lets several engines be one beacon, with a NATS JetStream stream as their
// replicated journal and a bucket for their keys and admin tokens. Init founds a journal from a
// store. Open then makes a directory a member:
//
//	c, err := cluster.Connect(ctx, cluster.Options{URLs: "nats://a,nats://b,nats://c", Name: "raida11"})
//	...
//	e, keys, err := c.Open(ctx, dir, engine.Options{}, cluster.Node{Name: "one", KeysDir: coinsDir})
//
// Close the engine before the Cluster. docs/cluster.md says what is promised, and package journal
// has the protocol that keeps those promises.
package cluster

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// closeTimeout is how long Close tries to send what is waiting, such as a node's last note.
const closeTimeout = 200 * time.Millisecond

// Cluster is a connection to a cluster's NATS servers.
type Cluster struct {
	name   string
	wait   bool // See Options.Wait.
	onWait func(error)
	logger *slog.Logger
	link   *link
	quorum quorumWatch

	builtIn *builtIn // Nil for servers of the operator's own.

	own      atomic.Pointer[openNode] // Nil until Open has returned.
	answerer *answerer

	// The jobs that every has started run until Close.
	running  context.Context
	stopJobs context.CancelFunc
	jobs     sync.WaitGroup
}

// Connect reaches the NATS servers, and from then on reconnects by itself.
func Connect(ctx context.Context, o Options) (*Cluster, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.OnWait == nil {
		o.OnWait = func(error) {}
	}
	link, err := newLink(ctx, o)
	if err != nil {
		return nil, err
	}
	if err := requireVersion(link.session.Load().conn); err != nil {
		link.close()
		return nil, err
	}
	c := &Cluster{name: o.Name, wait: o.Wait, onWait: o.OnWait, logger: o.Logger, link: link, quorum: quorumWatch{link: link}}
	c.builtIn = o.builtIn
	c.answerer = newAnswerer()
	c.running, c.stopJobs = context.WithCancel(context.Background())
	c.jobs.Go(func() { link.keep(c.running) })
	if o.InProcess == nil {
		c.every(quorumInterval, c.quorum.check)
	}
	return c, nil
}

// isBuiltIn reports whether the servers are Beacon's own, whose version and settings need no check.
func (c *Cluster) isBuiltIn() bool { return c.builtIn != nil }

// conn is the connection of the moment. Do not keep it: see link.go, which also has subscriptions that last.
func (c *Cluster) conn() *nats.Conn { return c.link.session.Load().conn }

// js is JetStream on the connection of the moment.
func (c *Cluster) js() jetstream.JetStream { return c.link.session.Load().js }

// Close sends what is waiting, if it can, and disconnects.
func (c *Cluster) Close() {
	c.stopJobs()
	c.jobs.Wait()
	c.link.close()
	c.builtIn.close()
}

// every runs a job at each tick, until Close.
func (c *Cluster) every(interval time.Duration, job func(context.Context)) {
	c.jobs.Go(func() {
		ticks := time.NewTicker(interval)
		defer ticks.Stop()
		for {
			select {
			case <-ticks.C:
			case <-c.running.Done():
				return
			}
			job(c.running)
		}
	})
}
