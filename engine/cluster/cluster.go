// Package cluster lets several engines be one beacon, with a NATS JetStream stream as their
// replicated journal and a bucket for their keys. Init founds a journal from a store. Open then
// makes a directory a member:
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
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"
)

const (
	reconnectPause = 100 * time.Millisecond
	// closeTimeout is how long Close tries to send what is waiting, such as a node's last note.
	closeTimeout = 200 * time.Millisecond
)

// Cluster is a connection to a cluster's NATS servers.
type Cluster struct {
	name   string
	wait   bool // See Options.Wait.
	logger *slog.Logger
	conn   *nats.Conn
	js     jetstream.JetStream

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
	conn, err := dial(ctx, o)
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn, jetstream.WithPublishAsyncTimeout(2*requestTimeout))
	if err != nil {
		conn.Close()
		return nil, err
	}
	running, stopJobs := context.WithCancel(context.Background())
	return &Cluster{name: o.Name, wait: o.Wait, logger: o.Logger, conn: conn, js: js, running: running, stopJobs: stopJobs}, nil
}

// dial makes the first connection.
func dial(ctx context.Context, o Options) (*nats.Conn, error) {
	hosts, err := o.hosts()
	if err != nil {
		return nil, err
	}
	login, err := loginOptions(o)
	if err != nil {
		return nil, err
	}
	options := append(connectionOptions(o.Name, o.Logger), login...)

	warnings := rate.Sometimes{Interval: time.Minute}
	return retry(ctx, noTimeLimit, func() (*nats.Conn, error) {
		conn, err := nats.Connect(o.URLs, options...)
		if err == nil {
			return conn, nil
		}
		if !o.Wait || !isUnreachable(err) {
			return nil, backoff.Permanent(fmt.Errorf("cannot connect to NATS at %s: %w", hosts, err))
		}
		warnings.Do(func() { o.Logger.Warn("waiting for NATS", "servers", hosts, "error", err) })
		return nil, err
	})
}

// isUnreachable tells servers that are down from ones that refuse this client.
func isUnreachable(err error) bool {
	// A refused handshake is a network error too, and has no type of its own.
	if strings.Contains(err.Error(), "tls") {
		return false
	}
	_, isNetwork := errors.AsType[net.Error](err)
	return isNetwork || errors.Is(err, nats.ErrNoServers)
}

func connectionOptions(name string, logger *slog.Logger) []nats.Option {
	return []nats.Option{
		nats.Name("beacon " + name),
		nats.Timeout(requestTimeout),

		// Never give up on the servers.
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(reconnectPause),
		nats.ReconnectJitter(reconnectPause, reconnectPause),

		// A server that is cut off or paused closes no socket, so notice its silence.
		nats.PingInterval(time.Second),
		nats.MaxPingsOutstanding(2),
		nats.FlusherTimeout(requestTimeout),
		nats.ReconnectOnFlusherError(),

		// What cannot be sent at once must fail at once, and not arrive later.
		nats.ReconnectBufSize(-1),

		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			logger.Warn("lost the connection to NATS", "error", err)
		}),
		nats.ReconnectHandler(func(conn *nats.Conn) {
			logger.Info("connected to NATS again", "server", conn.ConnectedAddr())
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			logger.Warn("NATS reports an error", "error", err)
		}),
	}
}

// Close sends what is waiting, if it can, and disconnects.
func (c *Cluster) Close() {
	c.stopJobs()
	c.jobs.Wait()
	_ = c.conn.FlushTimeout(closeTimeout) // Nothing depends on what is left.
	c.conn.Close()
}

// every runs a job at each tick and each nudge, until Close. nudges may be nil.
func (c *Cluster) every(interval time.Duration, nudges <-chan struct{}, job func(context.Context)) {
	c.jobs.Go(func() {
		ticks := time.NewTicker(interval)
		defer ticks.Stop()
		for {
			select {
			case <-ticks.C:
			case <-nudges:
			case <-c.running.Done():
				return
			}
			job(c.running)
		}
	})
}
