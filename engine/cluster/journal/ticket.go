package journal

// Tickets
//
// A request can be held up for any time, in the network or in the active node's queue. Meanwhile
// its sender gives up, and the client may send a later write through another node. If the first
// were decided after that, it could undo the later one. So the active node gives each request a
// ticket when it arrives, and the ServedLog decides it only while the ticket is valid.
//
// A ticket expires no later than its sender gives up, and that takes no shared clock. The request
// says that its sender had seen entry N, and how much longer it would wait. The sender therefore
// sent it after we began to append N. Its deadline is no earlier than that time plus its timeout,
// on our own clock, and the ticket ends there. The estimate is early by about the age of N, which
// heartbeats keep to a second or so. A request whose N is older than we remember is refused.
//
// A ticket also ends with the term in which it was issued, since its sender stops waiting once
// another node has written.
//
// A write that is decided just before its ticket expires may be committed after its sender has
// given up. That does no harm, because the fence puts it before every write that is decided later.

import (
	"slices"
	"time"
)

const (
	// appendTimeSpacing is the least time between two appends that are remembered.
	appendTimeSpacing = 100 * time.Millisecond
	// maxAppendTimes makes them reach back further than WriteTimeout.
	maxAppendTimes = 64
	// minTicketLife is the least time for which a ticket is worth issuing. A request with less is
	// refused, so that its sender can send it again with a newer entry.
	minTicketLife = 100 * time.Millisecond
)

// Ticket allows a forwarded write to be decided only while its sender still waits.
type Ticket struct {
	node     *Node
	term     Seq
	deadline time.Time
}

// Valid reports whether the write may be decided at this moment.
func (t Ticket) Valid() bool {
	sameTerm := t.node.current().term == t.term
	senderWaits := time.Now().Before(t.deadline)
	return sameTerm && senderWaits
}

// issueTicket returns false if the node is not active, or cannot be sure that the sender still waits.
func (n *Node) issueTicket(req request) (Ticket, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.state.isActive() {
		return Ticket{}, false
	}
	sentAfter, ok := n.appends.notBefore(req.seen)
	if !ok {
		return Ticket{}, false
	}
	deadline := sentAfter.Add(req.timeout)
	if time.Until(deadline) <= minTicketLife {
		return Ticket{}, false
	}
	return Ticket{node: n, term: n.state.term, deadline: deadline}, true
}

// appendTime says that nobody had an entry, or any after it, before the node began to append it.
type appendTime struct {
	seq   Seq
	began time.Time
}

// appendTimes are a sample of the latest appends, oldest first. Leaving one out only makes
// notBefore earlier, which is the safe side.
type appendTimes []appendTime

func (a *appendTimes) add(seq Seq, began time.Time) {
	times := *a
	if len(times) > 0 && began.Sub(times[len(times)-1].began) < appendTimeSpacing {
		return
	}
	if len(times) > maxAppendTimes {
		times = times[1:]
	}
	*a = append(times, appendTime{seq: seq, began: began})
}

// notBefore returns a time before which nobody had the entry, or false if the entry is too old.
func (a appendTimes) notBefore(seq Seq) (time.Time, bool) {
	for _, t := range slices.Backward(a) {
		if t.seq <= seq {
			return t.began, true
		}
	}
	return time.Time{}, false
}
