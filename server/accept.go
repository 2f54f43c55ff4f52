package server

import (
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/server/internal/poller"
)

// listenerTag is negative, and the tags of connections are not.
const listenerTag poller.Tag = -1

var errNoDescriptors = errors.New("clients hold all the sockets that they may")

type listener struct {
	addr       netip.AddrPort
	backingOff atomic.Bool
	accepted   atomic.Uint64

	mu     sync.RWMutex // Held for reading around each use of socket, whose number close frees.
	socket poller.Socket
	closed bool
}

func (l *listener) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.socket.Close()
}

// accept takes the waiting connections and serves each one's first request at once.
func (s *Server) accept() (submitted bool) {
	for range acceptsPerTurn {
		socket, addr, err := s.acceptOne()
		if errors.Is(err, poller.ErrNotReady) {
			return submitted
		} else if err != nil {
			s.backOff(err)
			return submitted
		}
		if c := s.admit(socket, addr); c != nil {
			submitted = c.signal(socketReady) || submitted
		}
	}
	s.rearmListener()
	return submitted
}

// acceptOne returns a socket that is counted in sockets and openConns.
func (s *Server) acceptOne() (poller.Socket, netip.Addr, error) {
	s.listener.mu.RLock()
	defer s.listener.mu.RUnlock()
	if s.listener.closed {
		return 0, netip.Addr{}, poller.ErrNotReady
	}
	if s.sockets.Room() <= s.descriptors.relays || !s.sockets.Take(1) {
		return 0, netip.Addr{}, errNoDescriptors
	}
	socket, addr, err := s.listener.socket.Accept()
	if err != nil {
		s.sockets.Give(1)
		return 0, netip.Addr{}, err
	}
	s.openConns.Add(1)
	return socket, addr, nil
}

// admit returns the socket's connection, or closes the socket and returns nil.
func (s *Server) admit(socket poller.Socket, addr netip.Addr) *conn {
	c := &conn{server: s, socket: socket, tag: poller.Tag(s.listener.accepted.Add(1) % (1 << 31))}
	c.setDeadline(idleTimeout)
	c.awaitsProxy = s.isProxy(addr)
	c.onLoopback = addr.IsLoopback()
	if !c.awaitsProxy && !c.joinPeer(addr) || !s.conns.set(socket, c) {
		c.close()
		return nil
	}
	return c
}

// joinPeer counts the connection for its client's address, unless that has its share already.
func (c *conn) joinPeer(addr netip.Addr) (allowed bool) {
	s := c.server
	if s.peers.Max == 0 || addr.IsLoopback() {
		return true
	}
	if c.peer = s.peers.Join(addr); c.peer == nil {
		s.metrics.dropped[droppedAddressCap].Inc()
		s.log.Warn("an address has too many connections", "address", addr, "limit", s.peers.Max)
	}
	return c.peer != nil
}

// backOff leaves the waiting connections in the kernel's queue and looks again later.
func (s *Server) backOff(cause error) {
	if s.listener.backingOff.Swap(true) {
		return
	}
	s.metrics.acceptPauses.Inc()
	s.log.Warn("new connections must wait; raise the limit on descriptors or memory if this lasts", "cause", cause, "sockets", s.sockets.Used())
	time.AfterFunc(acceptBackOff, func() {
		s.listener.backingOff.Store(false)
		s.rearmListener()
	})
}

func (s *Server) rearmListener() {
	s.listener.mu.RLock()
	defer s.listener.mu.RUnlock()
	if s.listener.closed {
		return
	}
	if err := s.poller.Rearm(s.listener.socket, listenerTag); err != nil {
		s.backOff(err)
	}
}
