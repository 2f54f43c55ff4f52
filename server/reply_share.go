package server

import (
	"sync"

	"github.com/beacon/beacon/qmail"
)

// maxReplyShare leaves room for about five full pages at once, since pages stop at three quarters of it.
const maxReplyShare = 8 << 20

// requester is the mailbox that made a request. The zero value stands for all requests that have
// not been authenticated, such as Echo, so that those have one share between them.
type requester struct {
	mailbox       qmail.Mailbox
	authenticated bool
}

func requesterOf(m qmail.Mailbox) requester { return requester{mailbox: m, authenticated: true} }

// replyShares knows how much of Server.replyBytes each requester holds.
//
// A connection's bytes are charged to the requester whose reply was the first to be counted, until
// none are left. Otherwise a request under another name would clear a mailbox's account.
type replyShares struct {
	max  int      // For each requester.
	held sync.Map // From requester to int. Every page reads it, and takes no lock for that.

	mu      sync.Mutex            // Guards charges, and changes to held.
	charges map[*conn]replyCharge // Not in conn, which would grow for the sake of the few that have one.
}

type replyCharge struct {
	payer requester
	bytes int
}

// newReplyShares returns nil if mailboxes have no limit.
func newReplyShares(o *Options) *replyShares {
	if o.RateLimit == 0 {
		return nil
	}
	return &replyShares{max: min(maxReplyShare, int(o.BufferSize/4)), charges: map[*conn]replyCharge{}}
}

// add counts a change in what a connection holds. Only one with a request in hand can begin to hold any.
func (r *replyShares) add(c *conn, change int) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	charge, found := r.charges[c]
	if !found {
		charge.payer = c.work.requester
	}
	charge.bytes += change
	if charge.bytes == 0 {
		delete(r.charges, c)
	} else {
		r.charges[c] = charge
	}
	total := r.heldBy(charge.payer) + change
	if total == 0 {
		r.held.Delete(charge.payer)
	} else {
		r.held.Store(charge.payer, total)
	}
}

// room is what is left of the share that pays for the reply to a connection's request in hand.
func (r *replyShares) room(c *conn) int {
	payer := c.work.requester
	if c.hasBacklog() {
		r.mu.Lock()
		payer = r.charges[c].payer
		r.mu.Unlock()
	}
	return r.max - r.heldBy(payer)
}

func (r *replyShares) heldBy(payer requester) int {
	held, found := r.held.Load(payer)
	if !found {
		return 0
	}
	return held.(int)
}
