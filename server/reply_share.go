package server

import (
	"sync"

	"github.com/beacon/beacon/qmail"
)

// The shares of the memory for replies
//
// One mailbox with many connections that do not read could fill Server.replyBytes, and so shorten
// everybody's pages. So every byte that backlog.go counts is also charged to a requester, and a reply
// must fit in what is left of its requester's share.
//
//   - A connection has one payer at a time: the requester whose reply was the first to be counted. It
//     stays the payer until nothing is counted for the connection. Otherwise a pipelined request under
//     another name would clear a mailbox's account.
//   - A requester's use is the sum of the charges that it pays. Neither map keeps an entry of zero, so
//     both are empty while every client reads its replies.

// maxReplyShare leaves room for about five full pages at once, since pages stop at three quarters of it.
const maxReplyShare = 8 << 20

// requester is the mailbox that made a request. The zero value stands for all requests that have
// not been authenticated, such as Echo, so that those have one share between them.
type requester struct {
	mailbox       qmail.Mailbox
	authenticated bool
}

func requesterOf(m qmail.Mailbox) requester { return requester{mailbox: m, authenticated: true} }

// replyShares knows how much of Server.replyBytes each requester uses.
type replyShares struct {
	max int // For each requester.

	// mu guards charges, and is held for every change of used. Each page reads used without it.
	mu      sync.Mutex
	used    sync.Map              // From requester to int.
	charges map[*conn]replyCharge // Not in conn, which would grow for the sake of the few that have one.
}

type replyCharge struct {
	payer requester
	bytes int
}

func newReplyShares(budget int) *replyShares {
	return &replyShares{max: min(maxReplyShare, budget/4), charges: map[*conn]replyCharge{}}
}

// add counts a change in a connection's bytes. The caller is its runner. A nil replyShares counts nothing.
func (r *replyShares) add(c *conn, change int) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	charge, found := r.charges[c]
	if !found {
		charge.payer = c.work.requester // Only a reply begins a charge, so there is a request in hand.
	}
	charge.bytes += change
	if charge.bytes == 0 {
		delete(r.charges, c)
	} else {
		r.charges[c] = charge
	}
	total := r.usedBy(charge.payer) + change
	if total == 0 {
		r.used.Delete(charge.payer)
	} else {
		r.used.Store(charge.payer, total)
	}
}

// room is what is left of the share that pays for the reply to a connection's request in hand.
func (r *replyShares) room(c *conn) int { return r.max - r.usedBy(r.payerFor(c)) }

func (r *replyShares) payerFor(c *conn) requester {
	if !c.hasBacklog() {
		return c.work.requester
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.charges[c].payer
}

func (r *replyShares) usedBy(payer requester) int {
	used, found := r.used.Load(payer)
	if !found {
		return 0
	}
	return used.(int)
}
