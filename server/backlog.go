package server

import (
	"math"

	"github.com/beacon/beacon/qmail/wire"
)

// A reply takes memory until its client has read it, first in our buffers and then in the socket's
// send queue. Both count against Server.replyBytes.
//
// Only a system call tells what a socket holds, so conn.sendQueue is an upper bound that each write
// raises. Up to smallReplyBytes it is part of what any connection may cost, and nobody asks the
// kernel. Beyond that the connection has a backlog: the whole queue is counted, and is measured
// after each write, at each request and in each sweep.
//
// Clients who do not read must not use up the room of those who do. So pages, which can be
// shortened, stop at three quarters of the budget, and pipelined replies that pile up at seven
// eighths. The rest is for single replies that cannot be shortened. A small reply needs no room.
// The same steps apply to each mailbox's share of the budget, so that one cannot take it all.

// smallReplyBytes holds a page with the largest Tell.
const smallReplyBytes = 5 << 10

// The eighths of the budget, and of a share, that a kind of reply must leave free.
const (
	eighthsLeftByPages   = 2
	eighthsLeftByPileUps = 1
	eighthsLeftByLists   = 0
)

// replyRoom is how much the reply in hand may take of both the budget and its mailbox's share.
func (c *conn) replyRoom(eighthsLeft int) int {
	budget := &c.server.replyBytes
	room := budget.Room() - budget.Max/8*eighthsLeft
	shares := c.server.replyShares
	if shares == nil {
		return room
	}
	return min(room, shares.room(c)-shares.max/8*eighthsLeft)
}

// pageRoom is the number of bytes of entries that the reply to a wait may have now.
func (c *conn) pageRoom() int {
	request := &c.work.request
	framing := wire.HeaderSize + wire.MaxReplySize - request.Room()
	reply := max(c.replyRoom(eighthsLeftByPages), smallReplyBytes)
	return min(reply-framing, request.Room())
}

// listRoom is the size that the reply to a Ping or a Peek may have now.
func (c *conn) listRoom() int { return max(c.replyRoom(eighthsLeftByLists), smallReplyBytes) }

// overflows reports whether there is no room for a reply, of which the socket has just taken some.
func (c *conn) overflows(written, unsent int) bool {
	if unsent == 0 && !c.hasBacklog() {
		return false
	}
	if int(c.sendQueue.Load()) > written { // Earlier replies are unread too.
		return unsent > c.replyRoom(eighthsLeftByPileUps)
	}
	// It fitted its share when it was built. Devices that asked at the same moment may together be
	// a little over, which is no reason to reset one.
	return unsent > c.server.replyBytes.Room()
}

// countReplyBytes counts a change, which is not zero, in what the connection holds of its replies.
func (c *conn) countReplyBytes(change int) {
	c.server.replyBytes.Add(change)
	c.server.replyShares.add(c, change)
}

// hasBacklog may be called by anybody.
func (c *conn) hasBacklog() bool { return c.sendQueue.Load() > smallReplyBytes }

func (c *conn) countWritten(n int) {
	bound := c.sendQueue.Load() + int32(n)
	if bound > smallReplyBytes {
		c.measureQueue(bound)
	} else {
		c.sendQueue.Store(bound)
	}
}

// measureQueue replaces a bound with what the socket holds, and reports whether that is less.
func (c *conn) measureQueue(bound int32) (tookMore bool) {
	size := min(c.socket.Queued(), bound)
	c.setSendQueue(size)
	if size < bound {
		c.stalled = 0
	}
	return size < bound
}

func (c *conn) setSendQueue(size int32) {
	before := c.sendQueue.Swap(size)
	change := backlogOf(size) - backlogOf(before)
	if change != 0 {
		c.countReplyBytes(change)
	}
}

func backlogOf(sendQueue int32) int {
	if sendQueue <= smallReplyBytes {
		return 0
	}
	return int(sendQueue)
}

// refreshBacklog gives back the room of what the client has taken since the last look.
func (c *conn) refreshBacklog() {
	if c.hasBacklog() {
		c.measureQueue(c.sendQueue.Load())
	}
}

// checkReader is called once a sweep, and drops a client that takes none of its reply. Writes cannot
// tell: on a thin link the socket has room for the next one only after minutes.
func (c *conn) checkReader() {
	if c.measureQueue(c.sendQueue.Load()) {
		if c.state == idle && !c.server.stopping.Load() {
			c.setDeadline(idleTimeout)
		}
		return
	}
	if c.sendQueue.Load() == 0 && c.state != sending {
		return // It has nothing to take.
	}
	if c.state == committing || c.state == queued {
		return // It cannot be closed now.
	}
	c.stalled++
	if timeout(c.stalled) >= sendTimeout {
		c.dropUnread(droppedSlowReader)
	}
}

// dropUnread also frees the part of the reply that the socket has taken.
func (c *conn) dropUnread(reason dropReason) {
	c.socket.DiscardOnClose()
	c.drop(reason)
}

// closeOnceRead ends a connection whose client will send no more. One with a backlog lingers, since
// the kernel would keep a closed socket's queue for minutes, and nobody could count it.
func (c *conn) closeOnceRead() {
	c.refreshBacklog()
	switch {
	case !c.hasBacklog() || c.server.stopping.Load() || c.socket.Ended():
		c.close()
	case c.state != lingering:
		c.finish()
	}
}

// countHeldInput counts the pipelined requests that lie in the socket behind a stalled reply or a
// parked poll. They get half of the budget for requests and half of their address's share, and it
// reports whether they fit.
func (c *conn) countHeldInput() (fits bool) {
	var kib uint16
	if c.readable && (c.state == sending || c.state == parked) {
		kib = uint16(min(c.socket.Unread()>>10, math.MaxUint16))
	}
	grew := kib > c.heldInputKiB
	c.setHeldInput(kib)
	if !grew {
		return true
	}
	if c.peer != nil && c.peer.RequestBytes.OverHalf() {
		return false
	}
	return !c.server.requestBytes.OverHalf()
}

func (c *conn) setHeldInput(kib uint16) {
	if kib != c.heldInputKiB {
		c.server.addRequestBytes(c.peer, (int(kib)-int(c.heldInputKiB))<<10)
		c.heldInputKiB = kib
	}
}
