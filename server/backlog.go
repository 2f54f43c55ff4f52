package server

import "github.com/beacon/beacon/qmail/wire"

// The backlog, and the memory for replies
//
// A reply takes memory until its client has read it, first in work.unsent and then in the socket's send
// queue. Both count against one budget, Server.replyBytes, and against a share of it (reply_share.go).
//
//   - conn.sendQueue is never less than the socket's queue. Only a system call tells how long that is,
//     so each write raises the bound, and only a measurement lowers it.
//   - Up to smallReplyBytes the queue is part of what any connection may cost. It is not counted, and
//     the kernel is not asked, so a usual reply costs one system call.
//   - Beyond that the connection has a backlog. Its whole queue is counted, and is measured after each
//     write, at each request and in each sweep.
//   - What is counted for a connection is exactly its backlog plus work.unsentCounted, and every change
//     goes through countReplyBytes.
//   - A backlog never outlives its connection's count. So a connection with one lingers instead of
//     closing, is not handed to a relay yet, and is reset if it must be dropped. Only a server that is
//     stopping leaves a backlog to the kernel.
//   - Clients who do not read cannot use up the room of those who do. Pages, which can be shortened, stop
//     at three quarters of the budget, and pipelined replies that pile up stop at seven eighths. The rest
//     is for single replies that cannot be shortened. A small reply needs no room at all. The same steps
//     apply to each share.

// smallReplyBytes is enough for a page with the largest Tell.
const smallReplyBytes = 5 << 10

// eighths is the part of the budget, and of a share, that a kind of reply must leave free.
type eighths int

const (
	leftByPages   eighths = 2
	leftByPileUps eighths = 1
	leftByLists   eighths = 0
)

func (e eighths) of(total int) int { return total / 8 * int(e) }

// replyRoom is how much the reply in hand may take of both the budget and its share. It may be negative.
func (c *conn) replyRoom(leftFree eighths) int {
	budget := &c.server.replyBytes
	inBudget := budget.Room() - leftFree.of(budget.Max)
	shares := c.server.replyShares
	if shares == nil {
		return inBudget
	}
	inShare := shares.room(c) - leftFree.of(shares.max)
	return min(inBudget, inShare)
}

// pageRoom is the number of bytes of entries that the reply to a wait may have.
func (c *conn) pageRoom() int {
	maxEntryBytes := c.work.request.Room()
	framing := wire.HeaderSize + wire.MaxReplySize - maxEntryBytes
	replyBytes := max(c.replyRoom(leftByPages), smallReplyBytes)
	return min(replyBytes-framing, maxEntryBytes)
}

// listRoom is the size that the reply to a Ping or a Peek may have.
func (c *conn) listRoom() int { return max(c.replyRoom(leftByLists), smallReplyBytes) }

// overflows reports whether there is no room for a reply that the socket has just been offered. The
// written part has been counted by then, and the unsent part has not.
func (c *conn) overflows(written, unsent int) bool {
	if unsent == 0 && !c.hasBacklog() {
		return false
	}
	earlierRepliesAreUnread := int(c.sendQueue.Load()) > written
	if earlierRepliesAreUnread {
		return unsent > c.replyRoom(leftByPileUps)
	}
	// The reply fitted its share when it was built. Devices that asked at the same moment may together
	// be a little over, which is no reason to reset one.
	return unsent > c.server.replyBytes.Room()
}

// countReplyBytes counts a change, which is not zero, in the memory that the connection's replies take.
func (c *conn) countReplyBytes(change int) {
	c.server.replyBytes.Add(change)
	c.server.replyShares.add(c, change)
}

// hasBacklog may be called by anybody, not only by the runner.
func (c *conn) hasBacklog() bool { return c.sendQueue.Load() > smallReplyBytes }

// countWritten raises the bound by what the socket has just taken.
func (c *conn) countWritten(n int) {
	bound := c.sendQueue.Load() + int32(n)
	if bound > smallReplyBytes {
		c.measureQueue(bound)
	} else {
		c.sendQueue.Store(bound)
	}
}

// refreshBacklog gives back the room of what the client has taken since the last measurement.
func (c *conn) refreshBacklog() {
	if c.hasBacklog() {
		c.measureQueue(c.sendQueue.Load())
	}
}

// measureQueue replaces a bound with the length of the socket's queue. If that is less, the client
// has taken something.
func (c *conn) measureQueue(bound int32) (clientTookSome bool) {
	size := min(c.socket.Queued(), bound)
	c.setSendQueue(size)
	if size == bound {
		return false
	}
	c.stalledSweeps = 0
	return true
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

// checkReader is called once a sweep, and drops a client that takes none of its reply. It goes by the
// socket's queue and not by writes: on a thin link there is room for the next write only after minutes.
func (c *conn) checkReader() {
	clientTookSome := c.measureQueue(c.sendQueue.Load())
	if clientTookSome {
		if c.state == idle && !c.server.stopping.Load() {
			c.setDeadline(idleTimeout) // A client that is still reading is not idle.
		}
		return
	}
	nothingToTake := c.sendQueue.Load() == 0 && c.state != sending
	waitsForServer := c.state == queued || c.state.awaitsResult()
	if nothingToTake || waitsForServer {
		return
	}
	c.stalledSweeps++
	if timeout(c.stalledSweeps) >= sendTimeout {
		c.dropUnread(droppedSlowReader)
	}
}
