// Package natstest runs three real NATS servers with JetStream inside a test, on loopback.
package natstest

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/beacon/beacon/internal/ports"
)

const (
	size         = 3
	startTimeout = time.Minute
)

// Cluster is the servers. Its methods are not safe for concurrent use.
type Cluster struct {
	Servers [size]*server.Server
	options [size]*server.Options
	ports   ports.Set
	dir     string
}

// Start returns once JetStream can place a stream with three replicas. change may be nil.
func Start(change func(*server.Options)) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "beacon-nats-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir}
	if err := c.configure(); err != nil {
		c.Close()
		return nil, err
	}
	for i := range size {
		if change != nil {
			change(c.options[i])
		}
		if err := c.Restart(i); err != nil {
			c.Close()
			return nil, err
		}
	}
	for start := time.Now(); time.Since(start) < startTimeout; time.Sleep(20 * time.Millisecond) {
		if slices.ContainsFunc(c.Servers[:], func(s *server.Server) bool { return len(s.JetStreamClusterPeers()) == size }) {
			return c, nil
		}
	}
	c.Close()
	return nil, fmt.Errorf("the NATS servers formed no cluster in %v", startTimeout)
}

// configure gives each server its options, with one port for clients and one for the other servers.
func (c *Cluster) configure() error {
	var routes []*url.URL
	for i := range size {
		clients, err := c.ports.Reserve()
		if err != nil {
			return err
		}
		peers, err := c.ports.Reserve()
		if err != nil {
			return err
		}
		routes = append(routes, &url.URL{Scheme: "nats", Host: peers.String()})
		c.options[i] = &server.Options{
			ServerName: fmt.Sprint("nats", i+1), Host: clients.Addr().String(), Port: int(clients.Port()), NoLog: true, NoSigs: true,
			JetStream: true, StoreDir: filepath.Join(c.dir, fmt.Sprint(i)), SyncAlways: true,
			Cluster: server.ClusterOpts{Name: "test", Host: peers.Addr().String(), Port: int(peers.Port())},
		}
	}
	for _, options := range c.options {
		options.Routes = routes
	}
	return nil
}

// Options are what Restart gives a server. A test may change them.
func (c *Cluster) Options(i int) *server.Options { return c.options[i] }

// URLs are those of all three servers, separated by commas.
func (c *Cluster) URLs() string {
	var urls []string
	for _, o := range c.options {
		urls = append(urls, fmt.Sprintf("nats://%s:%d", o.Host, o.Port))
	}
	return strings.Join(urls, ",")
}

// Stop ends one server, if it is running.
func (c *Cluster) Stop(i int) {
	if s := c.Servers[i]; s != nil {
		s.Shutdown()
		s.WaitForShutdown()
	}
}

// Restart starts a stopped server again, with its files.
func (c *Cluster) Restart(i int) error {
	s, err := server.NewServer(c.options[i].Clone())
	if err != nil {
		return err
	}
	c.Servers[i] = s
	log := newFatalLog()
	s.SetLogger(log, false, false)
	s.Start()
	for start := time.Now(); time.Since(start) < startTimeout; {
		if s.ReadyForConnections(100 * time.Millisecond) {
			return shareVarz(s)
		}
		select {
		case err := <-log.first:
			return fmt.Errorf("NATS server %d did not start: %w", i+1, err)
		default:
		}
	}
	return fmt.Errorf("NATS server %d did not start in %v", i+1, startTimeout)
}

// shareVarz lets clients ask whether the server syncs, as deploy/nats.conf does.
func shareVarz(s *server.Server) error {
	const subject = "$SYS.REQ.SERVER.PING.VARZ"
	if err := s.SystemAccount().AddServiceExportWithResponse(subject, server.Streamed, nil); err != nil {
		return err
	}
	return s.GlobalAccount().AddServiceImport(s.SystemAccount(), subject, subject)
}

// Close ends the servers and removes their files.
func (c *Cluster) Close() {
	for i := range size {
		c.Stop(i)
	}
	c.ports.Release()
	_ = os.RemoveAll(c.dir) // It is in the temporary directory.
}
