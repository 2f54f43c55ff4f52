package server

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
	"github.com/beacon/beacon/server/internal/limit"
	"github.com/beacon/beacon/server/internal/upstream"
)

// gate admits Tells by asking the upstream, which may take a fee for each question.
type gate struct {
	upstream     *upstream.Gate
	tells        limit.Budget
	maxPerSender int

	mu       sync.Mutex
	inFlight map[tellID]chan struct{} // Each is closed when its Tell is done.
	bySender map[qmail.Mailbox]int    // How many Tells each has at the gate.
}

type tellID struct {
	sender qmail.Mailbox
	guid   qmail.GUID
}

func newGate(node *upstream.Node, connections int) *gate {
	g := &gate{
		upstream:     upstream.NewGate(node, connections),
		maxPerSender: maxGatedTells,
		inFlight:     map[tellID]chan struct{}{},
		bySender:     map[qmail.Mailbox]int{},
	}
	g.tells.Max = maxGatedTells
	return g
}

// enter takes a place at the gate for one Tell, or returns the sender's status and the reason for it.
func (g *gate) enter(sender qmail.Mailbox) (wire.Status, reason) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.tells.Take(1) {
		return wire.StatusUpstreamDown, reasonGateDown
	}
	if g.bySender[sender] >= g.maxPerSender {
		g.tells.Give(1)
		return wire.StatusLimited, reasonRateLimited
	}
	g.bySender[sender]++
	return wire.StatusOK, 0
}

func (g *gate) leave(sender qmail.Mailbox) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tells.Give(1)
	g.bySender[sender]--
	if g.bySender[sender] == 0 {
		delete(g.bySender, sender)
	}
}

// takeTurn makes a retry wait for the attempt before it, so that it finds who holds the Tell by then.
func (g *gate) takeTurn(record qmail.Record) (done func()) {
	id, mine := tellID{record.Sender(), record.GUID()}, make(chan struct{})
	g.mu.Lock()
	earlier := g.inFlight[id]
	g.inFlight[id] = mine
	g.mu.Unlock()
	if earlier != nil {
		<-earlier
	}
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.inFlight[id] == mine {
			delete(g.inFlight, id)
		}
		close(mine)
	}
}

// submitThroughGate gives the Tell in hand to a goroutine, since the upstream may be slow.
func (c *conn) submitThroughGate(tell wire.Tell) {
	s, w := c.server, c.work
	sender := tell.Record.Sender()
	status, why := s.gate.enter(sender)
	if status != wire.StatusOK {
		s.allowance.Settle(w.reserved, limit.Usage{})
		s.noteRefusedTell(&tell, why)
		c.answer(status)
		return
	}
	c.state = committing
	go func() {
		w.write.Err = s.publishAdmitted(&tell, w)
		s.gate.leave(sender)
		w.done(&w.write)
	}()
}

// publishAdmitted narrows the work's publication to the recipients that pass, and publishes it.
// Those who hold the Tell already are asked about last, so that a retry gets further.
func (s *Server) publishAdmitted(tell *wire.Tell, w *work) error {
	ctx, cancel := s.gate.upstream.Deadline()
	defer cancel()
	defer s.gate.takeTurn(tell.Record)()
	p, v := &w.write.Publication, &w.verdict
	outcomes, err := s.engine.Publish(engine.Publication{Record: p.Record, To: p.To, Preview: true})
	if err != nil {
		return err
	}
	var admitted, holders []qmail.Mailbox
	for i, m := range p.To {
		switch outcomes[i] {
		case engine.Repeated:
			holders = append(holders, m)
		case engine.Delivered, engine.Edited:
			if answer := s.askGate(ctx, tell, m); answer.accepted() {
				admitted = append(admitted, m)
			} else {
				s.noteNotAdmitted(v, p.Record, m, answer)
			}
		default:
			s.noteOutcome(v, p.Record, m, outcomes[i])
		}
	}
	for _, m := range holders {
		switch answer := s.askGate(ctx, tell, m); {
		case answer.accepted():
			admitted = append(admitted, m)
		case answer.excusesRepeat():
			v.held = true
		default:
			s.noteNotAdmitted(v, p.Record, m, answer)
		}
	}
	if p.To = admitted; len(admitted) > 0 {
		w.write.Outcomes, err = s.engine.Publish(*p)
	}
	return err
}

// gateAnswer is the gate's word on one recipient. With an error there is none.
type gateAnswer struct {
	status wire.Status
	err    error
}

func (a gateAnswer) accepted() bool { return a.status == wire.StatusOK }

// excusesRepeat reports whether a recipient who holds the Tell counts as reached, though it is not
// published again. The first attempt may have spent the fee, and its reply been lost. And a list
// that is too long for one attempt would never get 250 if all its holders had to be asked.
func (a gateAnswer) excusesRepeat() bool {
	return a.status == wire.StatusFeeTooLow || a.status == wire.StatusFeeRequired || errors.Is(a.err, upstream.ErrNoTime)
}

func (s *Server) askGate(ctx context.Context, tell *wire.Tell, m qmail.Mailbox) gateAnswer {
	address := 0
	for tell.Recipient(address) != m {
		address++
	}
	start := time.Now()
	status, err := s.gate.upstream.Ask(ctx, tell, address)
	if !errors.Is(err, upstream.ErrNoTime) {
		s.metrics.gateSeconds.Update(time.Since(start).Seconds())
	}
	return gateAnswer{status, err}
}

func (s *Server) noteNotAdmitted(v *verdict, record qmail.Record, m qmail.Mailbox, answer gateAnswer) {
	if answer.err != nil {
		v.unanswered = true
		s.log.Warn("the upstream's gate gave no answer to believe", "error", answer.err)
		s.noteNonDelivery(record, m, reasonGateDown, 0)
		return
	}
	v.addRefusal(answer.status)
	s.noteNonDelivery(record, m, reasonGateRefused, answer.status)
}

// addRefusal notes that one recipient was refused with the given status.
func (v *verdict) addRefusal(status wire.Status) {
	if v.refusal == 0 || refusalRank(status) < refusalRank(v.refusal) {
		v.refusal = status
	}
	v.deferred = v.deferred || status.Retryable()
}

// finalRefusals are raidax's blacklist and fee statuses that no retry changes, the most specific first.
var finalRefusals = []wire.Status{
	wire.StatusSenderBlocked, wire.StatusSenderClass, wire.StatusFeeTooLow, wire.StatusFeeRequired,
}

// refusalRank is lowest for the refusal that the sender should hear. Those that are worth a retry
// come first: after a final one the sender would give up on every recipient.
func refusalRank(refusal wire.Status) int {
	const firstFinal = 2
	switch {
	case refusal == wire.StatusFeeUnknown:
		return 0
	case refusal.Retryable():
		return 1
	case slices.Contains(finalRefusals, refusal):
		return firstFinal + slices.Index(finalRefusals, refusal)
	case refusal != wire.StatusNotHere:
		return firstFinal + len(finalRefusals)
	}
	return firstFinal + len(finalRefusals) + 1
}
