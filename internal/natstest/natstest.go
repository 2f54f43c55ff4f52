// Package natstest runs three real NATS servers with JetStream inside a test, on loopback.
package natstest

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	size     = 3
	loopback = "127.0.0.1"
	patience = time.Minute
)

// Cluster is the servers. Its methods are not safe for concurrent use.
type Cluster struct {
	Servers [size]*server.Server
	options [size]*server.Options
	dir     string
}

// Start returns once JetStream can place a stream with three replicas. change may be nil.
func Start(change func(*server.Options)) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "beacon-nats-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir}
	ports, err := freePorts(2 * size)
	if err != nil {
		return nil, err
	}
	var routes []*url.URL
	for _, port := range ports[size:] {
		routes = append(routes, &url.URL{Scheme: "nats", Host: fmt.Sprintf("%s:%d", loopback, port)})
	}
	for i := range size {
		c.options[i] = &server.Options{
			ServerName: fmt.Sprint("nats", i+1), Host: loopback, Port: ports[i], NoLog: true, NoSigs: true,
			JetStream: true, StoreDir: filepath.Join(dir, fmt.Sprint(i)), SyncAlways: true,
			Cluster: server.ClusterOpts{Name: "test", Host: loopback, Port: ports[size+i]}, Routes: routes,
		}
		if change != nil {
			change(c.options[i])
		}
		if err := c.Restart(i); err != nil {
			c.Close()
			return nil, err
		}
	}
	for start := time.Now(); time.Since(start) < patience; time.Sleep(20 * time.Millisecond) {
		if slices.ContainsFunc(c.Servers[:], func(s *server.Server) bool { return len(s.JetStreamClusterPeers()) == size }) {
			return c, nil
		}
	}
	c.Close()
	return nil, fmt.Errorf("the NATS servers formed no cluster in %v", patience)
}

func freePorts(n int) (ports []int, err error) {
	for range n {
		listener, err := net.Listen("tcp", loopback+":0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}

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
	for start := time.Now(); time.Since(start) < patience; {
		if s.ReadyForConnections(100 * time.Millisecond) {
			return nil
		}
		select {
		case err := <-log.first:
			return fmt.Errorf("NATS server %d did not start: %w", i+1, err)
		default:
		}
	}
	return fmt.Errorf("NATS server %d did not start in %v", i+1, patience)
}

// Close ends the servers and removes their files.
func (c *Cluster) Close() {
	for i := range size {
		c.Stop(i)
	}
	_ = os.RemoveAll(c.dir) // It is in the temporary directory.
}
