package server

import (
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/server/internal/poller"
)

const (
	// listenerTag is negative, and the tags of connections are not.
	listenerTag poller.Tag = -1

	acceptsPerPass = 64 // So that a flood of new connections does not keep a loop.
	acceptPause    = 50 * time.Millisecond
)

var errNoDescriptors = errors.New("clients hold all the sockets that they may")

// listener is the socket that clients connect to.
type listener struct {
	addr     netip.AddrPort
	paused   atomic.Bool
	accepted atomic.Uint64

	// mu is held for reading around each use of socket, and for writing to close it. The kernel gives a
	// closed socket's number to the next file that is opened.
	mu     sync.RWMutex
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
func (s *Server) accept() (needsLead bool) {
	for range acceptsPerPass {
		socket, addr, err := s.acceptOne()
		if errors.Is(err, poller.ErrNotReady) {
			return needsLead
		}
		if err != nil {
			s.pauseAccepting(err)
			return needsLead
		}
		c := s.admit(socket, addr)
		if c == nil {
			continue
		}
		submitted := c.signal(socketReady)
		needsLead = needsLead || submitted
	}
	s.rearmListener() // More may be waiting, and epoll would not report those again by itself.
	return needsLead
}

// acceptOne returns a socket that is counted in s.sockets and s.openConns.
func (s *Server) acceptOne() (poller.Socket, netip.Addr, error) {
	s.listener.mu.RLock()
	defer s.listener.mu.RUnlock()
	if s.listener.closed {
		return 0, netip.Addr{}, poller.ErrNotReady
	}
	if s.sockets.Room() <= s.descriptors.relays {
		return 0, netip.Addr{}, errNoDescriptors
	}
	taken := s.sockets.Take(1)
	if !taken {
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
	number := s.listener.accepted.Add(1)
	c := &conn{
		server:      s,
		socket:      socket,
		tag:         poller.Tag(number % (1 << 31)),
		awaitsProxy: s.isProxy(addr),
		onLoopback:  addr.IsLoopback(),
	}
	c.setDeadline(idleTimeout)
	if !c.awaitsProxy {
		allowed := c.joinPeer(addr)
		if !allowed {
			c.close()
			return nil
		}
	}
	c.dateNewConnection()
	listed := s.conns.set(socket, c)
	if !listed {
		c.close()
		return nil
	}
	return c
}

// joinPeer counts the connection for its client's address, unless that has all that it may.
func (c *conn) joinPeer(addr netip.Addr) (allowed bool) {
	s := c.server
	if s.peers.Max == 0 || addr.IsLoopback() {
		return true
	}
	c.peer = s.peers.Join(addr)
	if c.peer == nil {
		s.metrics.dropped[droppedAddressCap].Inc()
		s.log.Warn("an address has too many connections", "address", addr, "limit", s.peers.Max)
		return false
	}
	return true
}

// pauseAccepting leaves the waiting connections in the kernel's queue and looks again later.
func (s *Server) pauseAccepting(cause error) {
	alreadyPaused := s.listener.paused.Swap(true)
	if alreadyPaused {
		return
	}
	s.metrics.acceptPauses.Inc()
	s.log.Warn("new connections must wait; raise the limit on descriptors or memory if this lasts", "cause", cause, "sockets", s.sockets.Used())
	time.AfterFunc(acceptPause, func() {
		s.listener.paused.Store(false)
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
		s.pauseAccepting(err)
	}
}
