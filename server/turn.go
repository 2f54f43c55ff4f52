package server

import (
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// A mailbox is charged for its turn, which includes the look-ups that the engine does before it queues a
// write, and afterwards for the time that deciding the write took.
//
// indexTime is charged in advance for each recipient of a Tell and each entry of an ack. It stands for
// what cannot be timed here: applying the change and writing it to the index, in a cluster on every node.
const indexTime = 4 * time.Microsecond

// takeTurn carries out an authenticated request, or queues it if its mailbox has had its share of the time.
func (c *conn) takeTurn(who wire.Preamble, key qmail.AN) {
	share, w := c.server.share, c.work
	turn, ok := share.Begin(who.Mailbox, c.state == queued)
	if !ok {
		c.state = queued
		share.Queue(who.Mailbox, func() { c.nudge(turnCame) })
		return
	}
	command := w.request.Command
	switch command {
	case wire.CommandTell:
		c.tell()
	case wire.CommandAck:
		c.ack(who)
	case wire.CommandBeaconStatus:
		c.beaconStatus(who)
	default:
		c.startPoll(who, key)
	}
	changes := 0
	if c.state == committing && command == wire.CommandTell {
		changes = len(w.to)
	} else if c.state == committing {
		changes = len(w.acks)
	}
	share.End(turn, time.Duration(changes)*indexTime)
}

// chargeDecision charges a write's mailbox for the time that all other writes waited for it.
func (s *Server) chargeDecision(write *engine.Write) {
	payer := write.Acknowledgement.Mailbox
	if record := write.Publication.Record; record != nil {
		payer = record.Sender()
	}
	s.share.Charge(payer, write.Took)
	write.Took = 0 // The next request may never reach the engine.
}

// leaveQueue looks the keys up again, since a coin may have changed hands meanwhile.
func (c *conn) leaveQueue() {
	s, request := c.server, &c.work.request
	key, status := s.keyOf(request, wire.StatusOK)
	var who wire.Preamble
	if status == wire.StatusOK {
		who, status = s.authenticate(request, key)
	}
	if status == wire.StatusOK {
		c.takeTurn(who, key)
	} else {
		c.answer(status)
	}
}
