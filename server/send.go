package server

import (
	"bytes"
	"errors"
	"time"

	"github.com/beacon/beacon/qmail/wire"
	"github.com/beacon/beacon/server/internal/poller"
)

// answer replies to the request in hand with a status alone.
func (c *conn) answer(status wire.Status) {
	var header [wire.HeaderSize]byte
	spent := c.spent()
	c.send(c.work.request.AppendStatus(header[:0], status, spent), status, spent)
}

// refuseAndEnd answers a request after which the next one cannot be found.
func (c *conn) refuseAndEnd(status wire.Status) {
	c.work.last = true
	c.answer(status)
}

func (c *conn) spent() time.Duration { return c.server.now() - c.work.received }

// send ends the request in hand. It keeps a copy of whatever the socket does not take.
func (c *conn) send(reply []byte, status wire.Status, spent time.Duration) {
	s, w := c.server, c.work
	s.metrics.observeRequest(w.request.Command, status, spent, c.poll != nil)
	c.unpark()
	c.answered = true
	n, err := c.socket.Write(reply)
	switch rest := reply[n:]; {
	case err != nil && !errors.Is(err, poller.ErrNotReady):
		c.close()
	case len(rest) == 0:
		c.sent()
	case !s.replyBytes.Take(len(rest)):
		c.dropUnread(droppedBuffersFull)
	default:
		w.unsent, w.unsentBytes, c.state = bytes.Clone(rest), len(rest), sending
		c.setSendDeadline()
	}
}

func (c *conn) sendRest(n news) bool {
	w := c.work
	if n&lookAgain != 0 {
		c.setSendDeadline()
	}
	written, err := c.socket.Write(w.unsent)
	switch {
	case errors.Is(err, poller.ErrNotReady):
	case err != nil:
		c.close()
	case written == len(w.unsent):
		w.releaseUnsent()
		c.sent()
		return true
	default:
		if w.unsent = w.unsent[written:]; !c.server.stopping.Load() {
			c.setSendDeadline()
		}
	}
	return false
}

func (c *conn) setSendDeadline() {
	if c.server.stopping.Load() {
		c.work.hurried = true
		c.setDeadline(shutdownTimeout)
	} else {
		c.work.stalled = 0
		c.setDeadline(0) // Every sweep calls checkReader.
	}
}

// checkReader drops a client that takes none of its reply. Writes cannot tell: on a thin link the
// socket has room for the next one only after minutes.
func (c *conn) checkReader() {
	w := c.work
	if w.stalled++; c.tookMore() {
		w.stalled = 0
	}
	if w.stalled >= sendTimeout || w.hurried {
		c.dropUnread(droppedSlowReader)
	}
}

// dropUnread also frees the part of the reply that the socket has taken.
func (c *conn) dropUnread(reason dropReason) {
	c.socket.DiscardOnClose()
	c.drop(reason)
}

// keepWhileReading extends the deadline of a client that is still taking a reply from the socket.
func (c *conn) keepWhileReading() (kept bool) {
	if kept = c.tookMore() && !c.server.stopping.Load(); kept {
		c.setDeadline(sendTimeout)
	}
	return kept
}

// tookMore reports whether the socket's queue has moved since the last call.
func (c *conn) tookMore() bool {
	before := c.queued
	c.queued = c.socket.Queued()
	return c.queued != before
}

func (c *conn) sent() {
	if c.work.last || c.server.stopping.Load() {
		c.finish()
		return
	}
	c.state = idle
	c.setDeadline(idleTimeout)
}

// replyRoom is the size of reply that could be kept if its client did not read it.
func (s *Server) replyRoom() int { return max(s.replyBytes.Room(), smallReplyBytes) }
