package server

import (
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// lookUpTime is about what each recipient of a Tell and each entry of an ack can cost its commit.
const lookUpTime = 4 * time.Microsecond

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
	lookUps := 0
	if c.state == committing && command == wire.CommandTell {
		lookUps = len(w.to)
	} else if c.state == committing {
		lookUps = len(w.acks)
	}
	share.End(turn, time.Duration(lookUps)*lookUpTime)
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
