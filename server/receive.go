package server

import (
	"errors"

	"github.com/beacon/beacon/qmail/wire"
	"github.com/beacon/beacon/server/internal/poller"
)

// routingSize is how much of a request says whether it is the beacon's or the upstream's: byte 4 is
// the group and byte 5 the command.
const routingSize = 6

// receive serves the next request if it is all there, and reads if not.
func (c *conn) receive() (more bool) {
	s := c.server
	c.borrowWork()
	input := c.work.input()
	switch {
	case c.awaitsProxy:
		return c.receiveProxyHeader()
	case len(input) < routingSize:
		return c.read(routingSize)
	case s.relays(wire.CommandOf(input)):
		c.warnOfUnlistedProxy(input)
		c.handOverToRelay()
		return false
	case !s.ready.Load():
		c.awaitStore()
		return false
	case len(input) < wire.HeaderSize:
		return c.read(wire.HeaderSize)
	default:
		return c.receiveRequest(input)
	}
}

// receiveRequest is given input that begins with a whole header. It parses that anew after each read,
// until the body has come too.
func (c *conn) receiveRequest(input []byte) (more bool) {
	w := c.work
	c.refreshBacklog()
	w.received = c.server.now()
	w.requester = requester{}
	w.write.CheckedUnder = c.server.writes.KeyGeneration()

	var status wire.Status
	w.request, status = c.parseHeader(input)
	if status == wire.StatusOK {
		w.key, status = c.server.keyOf(&w.request)
	}
	if status != wire.StatusOK {
		c.warnOfUnlistedProxy(input)
		c.refuseAndEnd(status)
		return true
	}
	size := wire.HeaderSize + w.request.BodySize
	if len(input) < size {
		return c.read(size)
	}
	w.consumed += size
	c.serve(input[wire.HeaderSize:size])
	return true
}

// read takes what the socket has, towards a request of the given size.
func (c *conn) read(size int) (more bool) {
	w := c.work
	if !c.readable {
		c.awaitInput()
		return false
	}
	hasRoom := w.makeRoom(size)
	if !hasRoom {
		c.refuseAndEnd(wire.StatusLimited)
		return true
	}
	room := w.buffer[len(w.buffer):cap(w.buffer)]
	n, err := c.socket.Read(room)
	if err != nil && !errors.Is(err, poller.ErrNotReady) {
		c.closeAfterEndOfInput()
		return false
	}
	w.buffer = w.buffer[:len(w.buffer)+n]
	c.readable = n == len(room) // A short read emptied the socket, so no further call need find that out.
	c.dateRead(n)
	return true
}

// awaitInput deals with a connection that has no whole request and nothing to read.
func (c *conn) awaitInput() {
	requestHasBegun := len(c.work.input()) > 0
	switch {
	case c.hungUp:
		c.closeAfterEndOfInput()
	case c.server.stopping.Load():
		// With a listener that outlives the process, a restart is to cost no client anything. So one
		// that is about to ask gets a moment for that.
		listenerIsKept := c.server.options.Listener != nil
		aboutToAsk := requestHasBegun || !c.answered
		if listenerIsKept && aboutToAsk {
			c.shortenDeadline(shutdownTimeout)
		} else {
			c.close()
		}
	case requestHasBegun && c.state != receiving:
		c.state = receiving
		c.setDeadline(requestTimeout)
	}
}

// awaitStore keeps a request waiting during the replay. A client that gave up cannot be told from one
// that only half-closed, so both get a short deadline, lest they use up the descriptors that relays need.
func (c *conn) awaitStore() {
	if c.server.stopping.Load() {
		c.close()
		return
	}
	c.state = awaitingStore
	if c.hungUp {
		c.shortenDeadline(requestTimeout)
	} else {
		c.clearDeadline()
	}
}
