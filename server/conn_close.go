package server

import (
	"errors"

	"github.com/beacon/beacon/server/internal/poller"
)

// closeAfterEndOfInput ends a connection whose client will send no more. One with a backlog lingers,
// since the kernel would keep a closed socket's queue for minutes, and nobody could count it.
func (c *conn) closeAfterEndOfInput() {
	c.refreshBacklog()
	mustLinger := c.hasBacklog() && !c.server.stopping.Load() && !c.socket.Ended()
	if !mustLinger {
		c.close()
		return
	}
	if c.state != lingering {
		c.beginLinger()
	}
}

// beginLinger ends the connection in a way that lets the client read what it was sent. To close a
// socket with input unread would reset it, and the client could lose its last reply.
func (c *conn) beginLinger() {
	c.unpark()
	c.releaseWork()
	c.socket.CloseWrite()
	c.state = lingering
	c.readable = true
	c.setDeadline(lingerTimeout)
}

// linger throws input away until the client closes.
func (c *conn) linger() (more bool) {
	var discarded [4096]byte
	_, err := c.socket.Read(discarded[:])
	if err == nil {
		return true
	}
	mayWait := errors.Is(err, poller.ErrNotReady) && !c.server.stopping.Load()
	if !mayWait {
		c.closeAfterEndOfInput()
	}
	return false
}

// dropUnread is drop, but it also frees the part of a reply that the socket has taken.
func (c *conn) dropUnread(reason dropReason) {
	c.socket.DiscardOnClose()
	c.drop(reason)
}

// drop closes a connection that has broken a limit.
func (c *conn) drop(reason dropReason) {
	c.server.metrics.dropped[reason].Inc()
	c.close()
}

// close must not be called while the state awaitsResult.
func (c *conn) close() {
	s := c.server
	if c.hasBacklog() && !s.stopping.Load() {
		c.socket.DiscardOnClose() // Nobody could count its queue any more.
	}
	c.detach()
	c.socket.Close()
	s.peers.Leave(c.peer)
	s.sockets.Give(1)
	s.openConns.Done()
}

// detach ends the connection's life but leaves its socket open. It must come before the socket is
// closed, or it could take the next owner of the socket's number out of the table.
func (c *conn) detach() {
	c.unpark()
	c.releaseWork()
	c.setSendQueue(0)
	c.setPendingInput(0)
	c.state = closed
	c.server.conns.set(c.socket, nil)
}
