package server

import (
	"math"

	"github.com/beacon/beacon/server/internal/limit"
)

// The memory for requests
//
// A request that fits in work.small is part of what any connection may cost, so it is never refused for
// want of memory. Two things count against the budget Server.requestBytes:
//
//   - A buffer that has grown for a larger request. It is counted before it is allocated, and the
//     request is refused if there is no room.
//   - Pending input: pipelined requests that lie in the socket behind a parked poll or a stalled reply.
//     The kernel has those already, so they are counted whenever the connection rests, and the
//     connection is dropped if they have grown and more than half of the budget is in use. The other
//     half stays for buffers.
//
// A request is not authenticated until it is whole, so the shares of this budget belong to addresses,
// not to mailboxes. Whatever is counted in the budget is counted in the share of the connection's
// limit.Peer too, by the same rules. A connection without a peer, as on loopback, has only the budget.

// minRequestShare is enough for the largest request together with the buffer that it has outgrown.
const minRequestShare = 128 << 10

// requestShare is how much of Server.requestBytes one address may use.
func (o *Options) requestShare() int { return max(int(o.BufferSize/16), minRequestShare) }

// takeRequestBytes takes n bytes of both the budget and the peer's share, or nothing. The peer may be nil.
func (s *Server) takeRequestBytes(peer *limit.Peer, n int) (taken bool) {
	if peer == nil {
		return s.requestBytes.Take(n)
	}
	inShare := peer.RequestBytes.Take(n)
	if !inShare {
		return false
	}
	inBudget := s.requestBytes.Take(n)
	if !inBudget {
		peer.RequestBytes.Give(n)
		return false
	}
	return true
}

// addRequestBytes counts a change whether or not there is room. The peer may be nil.
func (s *Server) addRequestBytes(peer *limit.Peer, change int) {
	s.requestBytes.Add(change)
	if peer != nil {
		peer.RequestBytes.Add(change)
	}
}

// countPendingInput counts the pending input of a connection that is about to rest.
func (c *conn) countPendingInput() (fits bool) {
	var kib uint16
	mayWaitLong := c.state == sending || c.state == parked
	if mayWaitLong && c.readable {
		kib = uint16(min(c.socket.Unread()>>10, math.MaxUint16))
	}
	grew := kib > c.pendingKiB
	c.setPendingInput(kib)
	if !grew {
		return true
	}
	if c.peer != nil && c.peer.RequestBytes.OverHalf() {
		return false
	}
	return !c.server.requestBytes.OverHalf()
}

func (c *conn) setPendingInput(kib uint16) {
	if kib == c.pendingKiB {
		return
	}
	changeKiB := int(kib) - int(c.pendingKiB)
	c.server.addRequestBytes(c.peer, changeKiB<<10)
	c.pendingKiB = kib
}
