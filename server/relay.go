package server

import (
	"bytes"
	"context"
	"time"

	"github.com/beacon/beacon/qmail/wire"
	"github.com/beacon/beacon/server/internal/limit"
	"github.com/beacon/beacon/server/internal/poller"
	"github.com/beacon/beacon/server/internal/upstream"
)

// relays reports whether a command is the upstream's. A Tell never is, whatever else its header
// says, and neither is any command of group 22.
func (s *Server) relays(command wire.Command) bool {
	if command.Legacy() {
		return s.options.RelaysLegacy()
	}
	return s.relay != nil && command != wire.CommandTell && command.Group() != wire.GroupBeacon
}

// handOver takes the connection out of the loops for good and gives it to a relay. Nobody counts a
// relay's socket, so a connection with a backlog stays until a sweep finds that it has been read.
func (c *conn) handOver() {
	c.refreshBacklog()
	if c.hasBacklog() && !c.server.stopping.Load() {
		return
	}
	s, received := c.server, bytes.Clone(c.work.input())
	if c.registered && s.poller.Remove(c.socket) != nil {
		c.close()
		return
	}
	c.detach()
	s.openRelays.Go(func() { s.runRelay(c.socket, c.peer, received) })
	s.openConns.Done()
}

func (s *Server) runRelay(socket poller.Socket, peer *limit.Peer, received []byte) {
	defer s.sockets.Give(1)
	defer s.peers.Leave(peer)
	s.metrics.relays.Inc()
	s.metrics.openRelays.Add(1)
	defer s.metrics.openRelays.Add(-1)

	client, err := socket.Conn()
	if err != nil {
		s.noteRelayFailure(err)
		return
	}
	defer client.Close()
	defer context.AfterFunc(s.lastRelays.over, func() { client.Close() })()
	if err = errNoDescriptors; s.sockets.Take(1) {
		err = s.relay.Run(client, received)
		s.sockets.Give(1)
	}
	if err != nil {
		s.noteRelayFailure(err)
		upstream.Refuse(client, received, s.wire)
	}
}

func (s *Server) noteRelayFailure(err error) {
	s.metrics.relayFailures.Inc()
	s.log.Warn("cannot relay a request", "error", err)
}

// lastRelays is how relays end where a service manager keeps the listener. That starts a successor
// only once this process has ended, so nobody else could answer clients while a long relay finishes.
type lastRelays struct {
	patience time.Duration // For a moment without any, while the server goes on serving.
	grace    time.Duration // For those that are open even then. New clients wait meanwhile.
	over     context.Context
	end      context.CancelFunc
}

func newLastRelays() lastRelays {
	over, end := context.WithCancel(context.Background())
	return lastRelays{patience: time.Minute, grace: 3 * time.Second, over: over, end: end}
}

func (s *Server) serveUntilRelaysEnd() {
	s.relay.Drain()
	for start := time.Now(); s.metrics.openRelays.Load() > 0 && time.Since(start) < s.lastRelays.patience; {
		time.Sleep(5 * time.Millisecond)
	}
	time.AfterFunc(s.lastRelays.grace, s.lastRelays.end)
}
