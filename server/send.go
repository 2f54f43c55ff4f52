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
	written, err := c.socket.Write(reply)
	if err != nil && !errors.Is(err, poller.ErrNotReady) {
		c.close()
		return
	}
	c.countWritten(written)
	rest := reply[written:]
	switch {
	case c.overflows(written, len(rest)):
		c.dropUnread(droppedBuffersFull)
	case len(rest) == 0:
		c.sent()
	default:
		c.countReplyBytes(len(rest))
		w.unsent = bytes.Clone(rest)
		w.unsentBytes = len(rest)
		c.state = sending
		c.setSendDeadline()
	}
}

func (c *conn) sendRest(n news) bool {
	w := c.work
	if n&lookAgain != 0 {
		c.setSendDeadline()
	}
	written, err := c.socket.Write(w.unsent)
	if errors.Is(err, poller.ErrNotReady) {
		return false
	}
	if err != nil {
		c.close()
		return false
	}
	c.countWritten(written)
	w.unsent = w.unsent[written:]
	if len(w.unsent) > 0 {
		return false
	}
	w.releaseUnsent()
	c.sent()
	return true
}

func (c *conn) setSendDeadline() {
	if c.server.stopping.Load() {
		c.work.hurried = true
		c.setDeadline(shutdownTimeout)
	} else {
		c.setDeadline(0) // Every sweep calls checkReader.
	}
}

func (c *conn) sent() {
	if c.work.last || c.server.stopping.Load() {
		c.finish()
		return
	}
	c.state = idle
	c.setDeadline(idleTimeout)
}
