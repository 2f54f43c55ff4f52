package server

import (
	"errors"

	"github.com/beacon/beacon/qmail/wire"
	"github.com/beacon/beacon/server/internal/poller"
)

// routingSize is how much of a request says whose it is: byte 4 is the group and 5 the command.
const routingSize = 6

// receive handles the next request if it is all there, and reads if not.
func (c *conn) receive() bool {
	s, w := c.server, c.borrowWork()
	input := w.input()
	switch {
	case c.awaitsProxy:
		return c.receiveProxyHeader()
	case len(input) < routingSize:
		return c.read(routingSize)
	case s.relays(wire.CommandOf(input)):
		c.handOver()
		return false
	case !s.ready.Load():
		return c.awaitStore()
	case len(input) < wire.HeaderSize:
		return c.read(wire.HeaderSize)
	}

	c.refreshBacklog()
	var status wire.Status
	w.received = s.now()
	w.requester = requester{}
	w.request, status = c.parseHeader(input)
	key, status := s.keyOf(&w.request, status)
	size := wire.HeaderSize + w.request.BodySize
	switch {
	case status != wire.StatusOK:
		c.refuseAndEnd(status)
	case len(input) < size:
		return c.read(size)
	default:
		w.taken += size
		c.serve(input[wire.HeaderSize:size], key)
	}
	return true
}

// read takes what the socket holds, towards a request of the given size.
func (c *conn) read(size int) bool {
	w := c.work
	if !c.readable {
		return c.awaitInput()
	}
	if !w.makeRoom(size) {
		c.refuseAndEnd(wire.StatusLimited)
		return true
	}
	room := w.buffer[len(w.buffer):cap(w.buffer)]
	n, err := c.socket.Read(room)
	if err != nil && !errors.Is(err, poller.ErrNotReady) {
		c.closeOnceRead()
		return false
	}
	w.buffer = w.buffer[:len(w.buffer)+n]
	c.readable = n == len(room) // A short read emptied the socket, so no call need find that out.
	return true
}

func (c *conn) awaitInput() bool {
	switch {
	case c.hungUp:
		c.closeOnceRead()
	case c.server.stopping.Load():
		c.awaitLastRequest()
	case c.state != receiving && len(c.work.input()) > 0:
		c.state = receiving
		c.setDeadline(requestTimeout)
	}
	return false
}

// awaitLastRequest closes a connection that has no whole request when the server stops. Where a
// restart is to cost no client anything, one that is about to ask gets a moment for that.
func (c *conn) awaitLastRequest() {
	if s := c.server; s.options.Listener != nil && (!c.answered || len(c.work.input()) > 0) {
		c.shortenDeadline(shutdownTimeout)
	} else {
		c.close()
	}
}

// awaitStore holds a request during replay. Clients that gave up cannot be told from those that
// only half-closed, so both get a short deadline rather than the descriptors that relays need.
func (c *conn) awaitStore() bool {
	switch {
	case c.server.stopping.Load():
		c.close()
	case c.hungUp:
		c.state = early
		c.shortenDeadline(requestTimeout)
	default:
		c.state = early
		c.deadline.Store(^uint32(0))
	}
	return false
}

// finish closes the connection in a way that lets the client read what it was sent.
func (c *conn) finish() {
	c.unpark()
	c.releaseWork()
	c.socket.CloseWrite()
	c.state, c.readable = lingering, true
	c.setDeadline(lingerTimeout)
}

func (c *conn) linger() bool {
	var discarded [4096]byte
	_, err := c.socket.Read(discarded[:])
	if err != nil && (!errors.Is(err, poller.ErrNotReady) || c.server.stopping.Load()) {
		c.closeOnceRead()
	}
	return err == nil
}
