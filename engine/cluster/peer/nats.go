package peer

// This is the only file that uses nats-server's Go API, which is not promised to be stable.

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	// noLimit leaves it to the disk when JetStream is full. Its own default is three quarters of what
	// was free at its start, and past that even a purge is refused.
	noLimit = 1 << 60

	// catchUpWindow bounds what is on its way to replicas that catch up, which both ends hold in memory.
	catchUpWindow = 8 << 20

	// A route that is cut off closes no socket, so its silence must be noticed.
	routePingInterval = 2 * time.Second
	routePingsMissed  = 3

	listenTimeout = 10 * time.Second
	// handOverTimeout bounds the wait for new leaders, of which there are none if the other peers are stopping too.
	handOverTimeout  = time.Second
	handOverInterval = 10 * time.Millisecond
)

var errNotRunning = errors.New("the built-in NATS server is not running")

// natsServer is one run of the NATS server. The methods that connect or count take nil for one that is not running.
type natsServer struct {
	server  *server.Server
	log     *throttledLog
	failure atomic.Pointer[error]
}

func natsOptions(file *File, self Peer, dir string) *server.Options {
	// JetStream sizes its first quorum by the number of routes, so the peer's own is among them.
	var routes []*url.URL
	for _, p := range file.Peers {
		routes = append(routes, &url.URL{Scheme: "nats-route", Host: p.Address})
	}
	return &server.Options{
		ServerName: self.Name,
		NoSigs:     true,

		// Nobody uses this port, but without it the server opens no routes.
		Host:       "127.0.0.1",
		Port:       server.RANDOM_PORT,
		TLSConfig:  file.tls.Clone(),
		TLSVerify:  true,
		TLSTimeout: handshakeTimeout.Seconds(),

		Routes: routes,
		Cluster: server.ClusterOpts{
			Name:         "beacon-" + file.Journal,
			Host:         "127.0.0.1",
			Port:         server.RANDOM_PORT,
			Advertise:    self.Address,
			NoAdvertise:  true, // To clients, of the port above.
			TLSConfig:    file.tls.Clone(),
			TLSTimeout:   handshakeTimeout.Seconds(),
			PoolSize:     1,
			Compression:  server.CompressionOpts{Mode: server.CompressionOff},
			PingInterval: routePingInterval,
			MaxPingsOut:  routePingsMissed,
		},

		JetStream:              true,
		StoreDir:               dir,
		SyncAlways:             true,
		JetStreamMaxStore:      noLimit,
		JetStreamMaxMemory:     noLimit, // Nothing is kept there.
		JetStreamMaxCatchup:    catchUpWindow,
		DisableJetStreamBanner: true,
	}
}

// startNATS returns once the server has read its store, and listens.
func startNATS(file *File, self Peer, dir string, log *throttledLog) (*natsServer, error) {
	s, err := server.NewServer(natsOptions(file, self, dir))
	if err != nil {
		return nil, err
	}
	n := &natsServer{server: s, log: log}
	s.SetLoggerV2(natsLogger{n}, false, false, false)
	s.Start()
	err = n.fault()
	if err == nil && !s.ReadyForConnections(listenTimeout) {
		err = errors.New("it cannot listen on 127.0.0.1")
	}
	if err != nil {
		n.stop()
		return nil, err
	}
	return n, nil
}

// fault is why the server must be started again to be of any use, or nil.
func (n *natsServer) fault() error {
	if failure := n.failure.Load(); failure != nil {
		return *failure
	}
	if !n.server.JetStreamEnabled() {
		return errors.New("JetStream has turned itself off, as it does on a full disk")
	}
	return nil
}

func (n *natsServer) fail(cause string) { n.failure.CompareAndSwap(nil, new(errors.New(cause))) }

func (n *natsServer) connectClient() (net.Conn, error) {
	if n == nil {
		return nil, errNotRunning
	}
	return n.server.InProcessConn()
}

func (n *natsServer) connectRoute() (net.Conn, error) {
	if n == nil {
		return nil, errNotRunning
	}
	address := n.server.ClusterAddr()
	if address == nil {
		return nil, errNotRunning
	}
	return net.DialTimeout("tcp", address.String(), dialTimeout)
}

func (n *natsServer) peersReached() int {
	if n == nil {
		return 0
	}
	return n.server.NumRemotes()
}

// handOver passes the server's leaderships on, and keeps it from taking any again. It waits for the
// new leaders, whose election may need this server's vote.
func (n *natsServer) handOver() {
	go n.server.LameDuckShutdown() // That begins with the handover. The stop that follows ends it.
	deadline := time.Now().Add(handOverTimeout)
	for !n.hasHandedOver() && time.Now().Before(deadline) {
		time.Sleep(handOverInterval)
	}
}

func (n *natsServer) hasHandedOver() bool {
	accounts := n.server.Raftz(&server.RaftzOptions{})
	if accounts == nil || n.peersReached() == 0 {
		return true // It has stopped, or has nobody to hand over to.
	}
	for _, groups := range *accounts {
		for _, group := range groups {
			followsAnother := group.Leader != "" && group.Leader != group.ID
			if !group.Observer || !followsAnother {
				return false
			}
		}
	}
	return true
}

func (n *natsServer) stop() {
	n.server.Shutdown()
	n.server.WaitForShutdown()
}

// natsLogger passes on what an operator can act on. Unlike the server's own, it never ends the process.
type natsLogger struct{ run *natsServer }

// routineWarnings come with a start, a stop or a kill. A node says in its own words whom it waits for.
var routineWarnings = []string{
	"Error trying to connect to route",
	"Metalayer blocking snapshot",
	"Waiting for routing to be established",
	"JetStream has not established contact with a meta leader",
	"JetStream is not current with the meta leader",
	"is not current: group node unhealthy",
	"resetting first sequence",
	"read: connection reset by peer",
	"Expected first catchup entry to be a snapshot",
	"Error flushing: write tcp",
	"Recovering stream state from index errored: prior state file",
	"Stream state outdated, last block has additional entries",
}

func (natsLogger) Noticef(string, ...any) {}
func (natsLogger) Debugf(string, ...any)  {}
func (natsLogger) Tracef(string, ...any)  {}

func (l natsLogger) Warnf(format string, v ...any) {
	text := fmt.Sprintf(format, v...)
	for _, routine := range routineWarnings {
		if strings.Contains(text, routine) {
			return
		}
	}
	l.run.log.warn("the built-in NATS server reports", "text", text)
}

func (l natsLogger) Errorf(format string, v ...any) {
	text := fmt.Sprintf(format, v...)
	// After this a replica is out of use, while the server looks well. Only the format is the server's own
	// words: the text may quote a stranger's certificate.
	if strings.Contains(strings.ToLower(format), "critical write error") {
		l.run.fail(text)
	}
	l.Warnf("%s", text)
}

func (l natsLogger) Fatalf(format string, v ...any) { l.run.fail(fmt.Sprintf(format, v...)) }
