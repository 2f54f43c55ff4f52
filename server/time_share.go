package server

import (
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail/wire"
)

// The share of the time
//
// Some requests are expensive, such as a full page or a long ack, so a limit on their number does not
// bound the time that one mailbox takes from the others. limit.TimeShare does, and a mailbox is charged
// for three things:
//
//   - The time that its request takes to execute. That includes the look-ups which the engine does
//     before it queues a write.
//   - indexTime for each change that its write asks for.
//   - The time that the commit took to decide its write, for which all other writes waited.
//
// A request of a mailbox that has had its share is not refused. Its connection rests in the state
// queued, and a goroutine of that mailbox nudges it when the share allows.

// indexTime is charged in advance for each recipient of a Tell and each entry of an ack. It stands for
// what cannot be timed here: applying the change and writing it to the index, in a cluster on every node.
const indexTime = 4 * time.Microsecond

// executeOrQueue carries out an authenticated request, unless its mailbox has had its share of the time.
func (c *conn) executeOrQueue(who wire.Preamble) {
	share := c.server.timeShare
	span, ok := share.TryBegin(who.Mailbox)
	if !ok {
		c.state = queued
		share.Queue(who.Mailbox, func() { c.nudge(dequeued) })
		return
	}
	c.execute(who)
	share.End(span, c.indexTimeOfWrite())
}

// leaveQueue carries out a queued request. It authenticates it again, since a coin may have changed
// hands meanwhile.
func (c *conn) leaveQueue() {
	s := c.server
	who, status := s.authenticateAgain(c.work)
	if status != wire.StatusOK {
		c.answer(status)
		return
	}
	span := s.timeShare.Begin(who.Mailbox)
	c.execute(who)
	s.timeShare.End(span, c.indexTimeOfWrite())
}

// indexTimeOfWrite is zero unless the request that has just been executed is a write on its way.
func (c *conn) indexTimeOfWrite() time.Duration {
	if c.state != committing {
		return 0
	}
	return time.Duration(c.work.changes) * indexTime
}

// chargeDecision charges a write's mailbox for the time that the commit took to decide it.
func (s *Server) chargeDecision(write *engine.Write) {
	payer := write.Acknowledgement.Mailbox
	if write.Publication.Record != nil {
		payer = write.Publication.Record.Sender()
	}
	s.timeShare.Charge(payer, write.Took)
	write.Took = 0 // The Write is used again, and the next request may never reach the engine.
}
