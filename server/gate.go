package server

import (
	"slices"
	"sync"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
	"github.com/beacon/beacon/server/internal/limit"
	"github.com/beacon/beacon/server/internal/upstream"
)

// gate admits Tells by asking the upstream, which may take a fee for each question.
type gate struct {
	upstream *upstream.Gate
	tells    limit.Budget

	mu       sync.Mutex
	inFlight map[tellID]chan struct{} // Each is closed when its Tell is done.
}

type tellID struct {
	sender qmail.Mailbox
	guid   qmail.GUID
}

func newGate(address string, connections int) *gate {
	g := &gate{upstream: upstream.NewGate(address, connections), inFlight: map[tellID]chan struct{}{}}
	g.tells.Max = maxGatedTells
	return g
}

// takeTurn makes a retry wait for the attempt before it, or both would pay.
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
	if !s.gate.tells.Take(1) {
		s.noteRefusedTell(&tell, reasonGateDown)
		c.answer(wire.StatusUpstreamDown)
		return
	}
	c.state = committing
	go func() {
		w.write.Err = s.publishAdmitted(&tell, w)
		s.gate.tells.Give(1)
		w.done(&w.write)
	}()
}

// publishAdmitted narrows the work's publication to the recipients that pass, and publishes it.
func (s *Server) publishAdmitted(tell *wire.Tell, w *work) error {
	ctx, cancel := s.gate.upstream.Deadline()
	defer cancel()
	defer s.gate.takeTurn(tell.Record)()
	p := &w.write.Publication
	outcomes, err := s.engine.Publish(engine.Publication{Record: p.Record, To: p.To, Preview: true})
	if err != nil {
		return err
	}
	var admitted []qmail.Mailbox
	var addresses []int
	for i, m := range p.To {
		switch outcomes[i] {
		case engine.Repeated: // It has passed before.
			admitted = append(admitted, m)
		case engine.Delivered, engine.Edited:
			addresses = append(addresses, addressOf(tell, m))
		default:
			s.noteOutcome(&w.verdict, p.Record, m, outcomes[i])
		}
	}
	for i, answer := range s.gate.upstream.Ask(ctx, tell, addresses) {
		if m := tell.Recipient(addresses[i]); s.heed(answer, &w.verdict, p.Record, m) {
			admitted = append(admitted, m)
		}
	}
	if p.To = admitted; len(admitted) > 0 {
		w.write.Outcomes, err = s.engine.Publish(*p)
	}
	return err
}

func addressOf(tell *wire.Tell, m qmail.Mailbox) (i int) {
	for tell.Recipient(i) != m {
		i++
	}
	return i
}

// heed reports whether the gate accepted a recipient, and notes it if not.
func (s *Server) heed(answer upstream.Answer, v *verdict, record qmail.Record, m qmail.Mailbox) bool {
	s.metrics.gateSeconds.Update(answer.Took.Seconds())
	switch {
	case answer.Err != nil:
		v.unanswered = true
		s.log.Warn("the upstream's gate gave no answer to believe", "error", answer.Err)
		s.noteNonDelivery(record, m, reasonGateDown, 0)
	case answer.Status != wire.StatusOK:
		if v.refusal == 0 || vagueness(answer.Status) < vagueness(v.refusal) {
			v.refusal = answer.Status
		}
		v.deferred = v.deferred || answer.Status.Retryable()
		s.noteNonDelivery(record, m, reasonGateRefused, answer.Status)
	default:
		return true
	}
	return false
}

// specificRefusals are raidax's blacklist and fee statuses, the most specific first.
var specificRefusals = []wire.Status{236, 237, 168, 169, 167}

// vagueness puts a refusal that is worth a retry before the other unspecific ones, so that the
// order of the addresses does not decide whether the sender tries again.
func vagueness(refusal wire.Status) int {
	switch i := slices.Index(specificRefusals, refusal); {
	case i >= 0:
		return i
	case refusal.Retryable():
		return len(specificRefusals)
	case refusal != wire.StatusNotHere:
		return len(specificRefusals) + 1
	}
	return len(specificRefusals) + 2
}
