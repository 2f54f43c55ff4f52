package server

import (
	"slices"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

func (c *conn) ack(who wire.Preamble) {
	w := c.work
	var status wire.Status
	if w.acks, status = w.request.Acks(w.acks[:0]); status != wire.StatusOK {
		c.answer(status)
		return
	}
	if !c.server.ackLimit.Allow(who.Mailbox, who.Device, len(w.acks)) {
		c.server.log.Warn("a mailbox has sent its daily acks from too many devices; raise --daily-allowance if they are wanted", "mailbox", who.Mailbox)
		c.answer(wire.StatusLimited)
		return
	}
	w.write.Publication = engine.Publication{}
	w.write.Acknowledgement = engine.Acknowledgement{Mailbox: who.Mailbox, Device: who.Device, Acks: w.acks}
	c.submit()
}

func (c *conn) tell() {
	s, w := c.server, c.work
	tell, status := w.request.Tell()
	if status == wire.StatusOK {
		w.to, status = s.issuedRecipients(&tell, w.to[:0])
	}
	if status != wire.StatusOK {
		c.answer(status)
		return
	}
	w.verdict = verdict{}
	w.write.Acknowledgement = engine.Acknowledgement{}
	w.write.Publication = engine.Publication{Record: tell.Record, To: w.to}
	switch {
	case !s.reserveAllowance(w):
		c.answer(wire.StatusLimited)
	case s.gate != nil:
		c.submitThroughGate(tell)
	default:
		c.submit()
	}
}

// issuedRecipients appends each distinct recipient whose coin is issued here. One coin that
// cannot be looked up fails the whole Tell, so that nobody is skipped under a 250.
func (s *Server) issuedRecipients(tell *wire.Tell, to []qmail.Mailbox) ([]qmail.Mailbox, wire.Status) {
	for i := range tell.Recipients() {
		m := tell.Recipient(i)
		if slices.Contains(to, m) {
			continue
		}
		switch status := s.statusOfCoin(m, s.coins.Issued(m), wire.StatusNotHere); status {
		case wire.StatusOK:
			to = append(to, m)
		case wire.StatusNotHere:
			s.noteNonDelivery(tell.Record, m, reasonNotIssued, 0)
		default:
			s.noteRefusedTell(tell, reasonCoinPage)
			return to, status
		}
	}
	if len(to) == 0 {
		return to, wire.StatusNotHere
	}
	return to, wire.StatusOK
}

func (c *conn) submit() {
	if err := c.server.engine.Submit(&c.work.write); err != nil {
		c.work.write.Err = err
		c.answerWrite()
		return
	}
	c.state, c.submitted = committing, true
}

// answerWrite replies once the write in hand is durable or has failed.
func (c *conn) answerWrite() {
	w := c.work
	c.server.chargeDecision(&w.write)
	switch {
	case w.caughtUp != nil:
		c.resumeCaughtUp()
	case w.request.Command == wire.CommandTell:
		c.server.settleAllowance(w)
		c.answer(c.server.statusOfTell(&w.write, w.verdict))
	case w.write.Err != nil:
		c.answer(c.server.statusOf(w.write.Err))
	default:
		c.answerWith(func(dst []byte, spent time.Duration) []byte {
			return w.request.AppendAckResults(dst, w.write.AckResults, spent)
		})
	}
}

// verdict is what became of a Tell's recipients.
type verdict struct {
	held, atQuota bool
	unanswered    bool        // The gate was down or slow for somebody, or lied.
	deferred      bool        // The gate refused somebody with a status that is worth a retry.
	refusal       wire.Status // The one that ranks first, or 0.
}

// statusOfTell adds the engine's outcomes to the gate's verdict, and notes who got nothing.
func (s *Server) statusOfTell(write *engine.Write, v verdict) wire.Status {
	p := &write.Publication
	if write.Err != nil {
		status := s.statusOf(write.Err)
		for _, m := range p.To {
			s.noteNonDelivery(p.Record, m, reasonOfFailure(status), 0)
		}
		return status
	}
	for i, m := range p.To {
		s.noteOutcome(&v, p.Record, m, write.Outcomes[i])
	}
	switch {
	case v.unanswered || v.deferred && v.held:
		return wire.StatusUpstreamDown
	case v.atQuota:
		return wire.StatusLimited
	case v.held:
		return wire.StatusOK
	case v.refusal != 0:
		return v.refusal
	}
	return wire.StatusNotHere
}

func (s *Server) noteOutcome(v *verdict, record qmail.Record, m qmail.Mailbox, outcome engine.Outcome) {
	switch {
	case outcome.Held():
		v.held = true
	case outcome == engine.Blocked:
		v.addRefusal(wire.StatusSenderBlocked)
		s.noteNonDelivery(record, m, reasonBlocked, 0)
	case outcome == engine.AtQuota:
		v.atQuota = true
		s.noteNonDelivery(record, m, reasonAtQuota, 0)
	case outcome == engine.OverShare:
		v.atQuota = true
		s.noteNonDelivery(record, m, reasonOverShare, 0)
	default:
		s.noteNonDelivery(record, m, reasonOtherSender, 0)
	}
}
