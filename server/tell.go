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
	var status wire.Status
	w.tell, status = w.request.Tell()
	if status != wire.StatusOK {
		c.answer(status)
		return
	}
	w.forgetRecipients()
	status = s.address(w)
	if status != wire.StatusOK {
		c.endTell(status)
		return
	}
	w.write.Acknowledgement = engine.Acknowledgement{}
	w.write.Arrived = c.arrival()
	w.changes = len(w.recipients)
	if s.gate != nil {
		c.submitThroughGate()
	} else {
		c.submit()
	}
}

func (w *work) forgetRecipients() {
	w.write.Publication = engine.Publication{}
	w.recipients = w.recipients[:0]
	w.misses = w.misses[:0]
	w.verdict = verdict{}
}

// address makes the publication of the work's Tell, and reserves its sender's allowance. In a cluster,
// a Tell without an issued recipient succeeds and leaves the write empty: see recheck.go.
func (s *Server) address(w *work) wire.Status {
	status := s.findIssuedRecipients(w)
	if status != wire.StatusOK {
		return status
	}
	if len(w.recipients) == 0 {
		keysMayBeBehind := w.write.CheckedUnder != 0
		if keysMayBeBehind {
			return wire.StatusOK
		}
		return wire.StatusNotHere
	}
	reserved := s.reserveAllowance(w)
	if !reserved {
		return wire.StatusLimited
	}
	w.write.Publication = engine.Publication{Record: w.tell.Record, To: w.recipients}
	return wire.StatusOK
}

// findIssuedRecipients lists each distinct recipient whose coin is issued here. One coin that
// cannot be looked up fails the whole Tell, so that nobody is skipped under a status of success.
func (s *Server) findIssuedRecipients(w *work) wire.Status {
	for i := range w.tell.Recipients() {
		m := w.tell.Recipient(i)
		if slices.Contains(w.recipients, m) {
			continue
		}
		status := s.statusOfCoin(m, s.coins.Issued(m), wire.StatusNotHere)
		switch status {
		case wire.StatusOK:
			w.recipients = append(w.recipients, m)
		case wire.StatusNotHere:
			w.miss(m, reasonNotIssued)
		default:
			w.missAll(reasonCoinPage)
			return status
		}
	}
	return wire.StatusOK
}

// answerTell adds the engine's outcomes to what the gate has found, and replies.
func (c *conn) answerTell() {
	s, w := c.server, c.work
	s.settleAllowance(w)
	p := &w.write.Publication
	if w.write.Err != nil {
		status := s.statusOf(w.write.Err)
		for _, m := range p.To {
			w.miss(m, reasonOfFailure(status))
		}
		c.endTell(status)
		return
	}
	for i, m := range p.To {
		w.addOutcome(m, w.write.Outcomes[i])
	}
	s.traffic.addDeliveries(&w.write)
	c.endTell(w.verdict.status())
}

// endTell notes who got nothing, and replies.
func (c *conn) endTell(status wire.Status) {
	for _, missed := range c.work.misses {
		c.server.noteNonDelivery(c.work.tell.Record, missed)
	}
	c.answer(status)
}

// addOutcome adds one recipient's outcome to the verdict and, if it got nothing, to the misses.
func (w *work) addOutcome(m qmail.Mailbox, outcome engine.Outcome) {
	v := &w.verdict
	if outcome.Held() {
		v.reached = true
		return
	}
	switch outcome {
	case engine.Blocked:
		v.addRefusal(wire.StatusSenderBlocked)
		w.miss(m, reasonBlocked)
	case engine.AtQuota:
		v.mailboxFull = true
		w.miss(m, reasonAtQuota)
	case engine.OverShare:
		v.mailboxFull = true
		w.miss(m, reasonOverShare)
	default:
		w.miss(m, reasonOtherSender)
	}
}
