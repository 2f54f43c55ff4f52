package server

import (
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail/wire"
)

// ack submits the acks of the request in hand, or refuses them.
func (c *conn) ack(who wire.Preamble) {
	s, w := c.server, c.work
	var status wire.Status
	w.acks, status = w.request.Acks(w.acks[:0])
	if status != wire.StatusOK {
		c.answer(status)
		return
	}
	allowed := s.ackLimit.Allow(who.Mailbox, who.Device, len(w.acks))
	if !allowed {
		s.log.Warn("a mailbox has sent its daily acks from too many devices; raise --daily-allowance if they are wanted", "mailbox", who.Mailbox)
		c.answer(wire.StatusLimited)
		return
	}
	w.write.Publication = engine.Publication{}
	w.write.Acknowledgement = engine.Acknowledgement{Mailbox: who.Mailbox, Device: who.Device, Acks: w.acks}
	w.write.Arrived = c.arrival()
	w.changes = len(w.acks)
	c.submit()
}

func (c *conn) answerAck() {
	w := c.work
	if w.write.Err != nil {
		c.answer(c.server.statusOf(w.write.Err))
		return
	}
	c.answerWith(func(dst []byte, spent time.Duration) []byte {
		return w.request.AppendAckResults(dst, w.write.AckResults, spent)
	})
}
