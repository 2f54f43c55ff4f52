package server

import (
	"bytes"
	"context"
	"net"

	"github.com/beacon/beacon/qmail/wire"
	"github.com/beacon/beacon/server/internal/limit"
	"github.com/beacon/beacon/server/internal/poller"
	"github.com/beacon/beacon/server/internal/upstream"
)

// relays reports whether a command is the upstream's. A Tell never is, whatever else its header
// says, and neither is any command of the beacon's own group.
func (s *Server) relays(command wire.Command) bool {
	if command.Legacy() {
		return s.options.RelaysLegacy()
	}
	isOurs := command == wire.CommandTell || command.Group() == wire.GroupBeacon
	return !isOurs && s.relay != nil
}

// handOverToRelay takes the connection out of the loops for good. The relay's goroutine then owns the
// socket, and what that counts for in Server.sockets and Server.peers.
//
// Nobody measures a relay's send queue, so a connection with a backlog stays until a sweep finds that
// the client has read it.
func (c *conn) handOverToRelay() {
	s := c.server
	c.refreshBacklog()
	if c.hasBacklog() && !s.stopping.Load() {
		return
	}
	if c.registered {
		if err := s.poller.Remove(c.socket); err != nil {
			c.close()
			return
		}
	}
	received := bytes.Clone(c.work.input())
	c.detach()
	s.openRelays.Go(func() { s.runRelay(c.socket, c.peer, received) })
	s.openConns.Done() // Only after the relay is counted, so that Close cannot miss both.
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
	cancelCutOff := context.AfterFunc(s.lastRelays.cutOff, func() { client.Close() })
	defer cancelCutOff()

	if err := s.relayToUpstream(client, received); err != nil {
		s.noteRelayFailure(err)
		upstream.Refuse(client, received, s.wire)
	}
}

// relayToUpstream runs a relay, and counts its second socket meanwhile.
func (s *Server) relayToUpstream(client *net.TCPConn, received []byte) error {
	taken := s.sockets.Take(1)
	if !taken {
		return errNoDescriptors
	}
	defer s.sockets.Give(1)
	return s.relay.Run(client, received)
}

func (s *Server) noteRelayFailure(err error) {
	s.metrics.relayFailures.Inc()
	s.log.Warn("cannot relay a request", "error", err)
}
