package server

import (
	"slices"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// tell sends the Tell in hand on its way to the gate or the engine, or refuses it.
func (c *conn) tell() {
	s, w := c.server, c.work
	tell, status := w.request.Tell()
	if status != wire.StatusOK {
		c.answer(status)
		return
	}
	w.recipients, status = s.appendIssuedRecipients(w.recipients[:0], &tell)
	if status != wire.StatusOK {
		c.answer(status)
		return
	}
	w.verdict = verdict{}
	w.write.Acknowledgement = engine.Acknowledgement{}
	w.write.Publication = engine.Publication{Record: tell.Record, To: w.recipients}
	reserved := s.reserveAllowance(w)
	if !reserved {
		c.answer(wire.StatusLimited)
		return
	}
	if s.gate != nil {
		c.submitThroughGate(tell)
	} else {
		c.submit()
	}
}

// appendIssuedRecipients appends each distinct recipient whose coin is issued here. One coin that
// cannot be looked up fails the whole Tell, so that nobody is skipped under a status of success.
func (s *Server) appendIssuedRecipients(to []qmail.Mailbox, tell *wire.Tell) ([]qmail.Mailbox, wire.Status) {
	for i := range tell.Recipients() {
		m := tell.Recipient(i)
		if slices.Contains(to, m) {
			continue
		}
		status := s.statusOfCoin(m, s.coins.Issued(m), wire.StatusNotHere)
		switch status {
		case wire.StatusOK:
			to = append(to, m)
		case wire.StatusNotHere:
			s.noteNonDelivery(tell.Record, m, reasonNotIssued)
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

// answerTell adds the engine's outcomes to what the gate has found, notes who got nothing, and replies.
func (c *conn) answerTell() {
	s, w := c.server, c.work
	s.settleAllowance(w)
	p := &w.write.Publication
	if w.write.Err != nil {
		status := s.statusOf(w.write.Err)
		for _, m := range p.To {
			s.noteNonDelivery(p.Record, m, reasonOfFailure(status))
		}
		c.answer(status)
		return
	}
	for i, m := range p.To {
		s.noteOutcome(&w.verdict, p.Record, m, w.write.Outcomes[i])
	}
	c.answer(w.verdict.status())
}

// noteOutcome adds one recipient's outcome to the verdict and, if it got nothing, to the non-deliveries.
func (s *Server) noteOutcome(v *verdict, record qmail.Record, m qmail.Mailbox, outcome engine.Outcome) {
	if outcome.Held() {
		v.reached = true
		return
	}
	switch outcome {
	case engine.Blocked:
		v.addRefusal(wire.StatusSenderBlocked)
		s.noteNonDelivery(record, m, reasonBlocked)
	case engine.AtQuota:
		v.mailboxFull = true
		s.noteNonDelivery(record, m, reasonAtQuota)
	case engine.OverShare:
		v.mailboxFull = true
		s.noteNonDelivery(record, m, reasonOverShare)
	default:
		s.noteNonDelivery(record, m, reasonOtherSender)
	}
}
