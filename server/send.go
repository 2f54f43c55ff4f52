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
	reply := c.work.request.AppendStatus(header[:0], status, spent)
	c.send(reply, status, spent)
}

// answerWith replies with success and a payload. build appends the whole reply to dst.
func (c *conn) answerWith(build func(dst []byte, spent time.Duration) []byte) {
	memory := scratchPool.Get().(*scratch)
	defer scratchPool.Put(memory)
	spent := c.spent()
	memory.reply = build(memory.reply[:0], spent)
	c.send(memory.reply, wire.StatusOK, spent)
}

// refuseAndEnd answers a request after which the start of the next one cannot be found.
func (c *conn) refuseAndEnd(status wire.Status) {
	c.work.isLastReply = true
	c.answer(status)
}

// spent is the time since the request in hand was received.
func (c *conn) spent() time.Duration { return c.server.now() - c.work.received }

// send ends the request in hand. It keeps a copy of whatever the socket does not take. The connection
// may be closed or lingering afterwards, so the caller must not count on c.work any more.
func (c *conn) send(reply []byte, status wire.Status, spent time.Duration) {
	wasParked := c.poll != nil
	c.server.metrics.observeRequest(c.work.request.Command, status, spent, wasParked)
	c.unpark()
	c.answered = true
	c.dateIfEmpty()

	written, err := c.socket.Write(reply)
	if err != nil && !errors.Is(err, poller.ErrNotReady) {
		c.close()
		return
	}
	c.countWritten(written)
	unsent := reply[written:]
	switch {
	case c.overflows(written, len(unsent)):
		c.dropUnread(droppedBuffersFull)
	case len(unsent) == 0:
		c.endReply()
	default:
		c.work.keepUnsent(unsent)
		c.state = sending
		c.setSendDeadline()
	}
}

// sendRest offers the socket what it has not taken of a reply.
func (c *conn) sendRest(n news) (more bool) {
	w := c.work
	if n.has(serverChanged) {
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
	c.endReply()
	return true
}

// setSendDeadline gives a client as long as it keeps reading, which checkReader watches, unless the
// server is stopping.
func (c *conn) setSendDeadline() {
	if c.server.stopping.Load() {
		c.work.hasShutdownDeadline = true
		c.setDeadline(shutdownTimeout)
	} else {
		c.setDeadline(everySweep)
	}
}

// endReply goes on from a reply of which the socket has taken the last byte.
func (c *conn) endReply() {
	if c.work.isLastReply || c.server.stopping.Load() {
		c.beginLinger()
		return
	}
	c.state = idle
	c.setDeadline(idleTimeout)
}

func (w *work) keepUnsent(unsent []byte) {
	w.conn.countReplyBytes(len(unsent))
	w.unsent = bytes.Clone(unsent)
	w.unsentCounted = len(unsent)
}

func (w *work) releaseUnsent() {
	if w.unsentCounted == 0 {
		return
	}
	w.conn.countReplyBytes(-w.unsentCounted)
	w.unsent = nil
	w.unsentCounted = 0
}
