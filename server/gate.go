package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
	"github.com/beacon/beacon/server/internal/limit"
	"github.com/beacon/beacon/server/internal/upstream"
)

// The gate
//
// With an upstream, a Tell reaches a recipient only if the upstream accepts it for that recipient,
// since that is where the fees and the blacklists are. Each question may cost the sender a fee, and may
// take seconds. So:
//
//   - No loop waits for the upstream. A Tell at the gate has a goroutine, which owns the work's write and
//     verdict until it calls work.done. It waits for its own commits, and so owes no Lead.
//   - Nobody is asked about in vain. The engine first previews the Tell, and a recipient whom it would
//     not reach anyway, such as one whose mailbox is full, costs no fee.
//   - Attempts at one Tell do not overlap. A retry waits for the attempt before it, so that its preview
//     shows who has the Tell by then.
//   - A retry gets further than the attempt before it. Recipients who have the Tell already are asked
//     about last, and count as reached even if the time or the fee has run out by then.
//   - The Tells at the gate are bounded, in all and for each sender. The upstream takes their questions
//     one by one, so a sender's share of these Tells is also its share of the upstream. The allowance
//     would not bound that, since a Tell that the gate refuses costs none of it.
//   - In a cluster, the time at the gate does not make a write too old, or a slow gate would take the fee
//     for every attempt at a Tell that could never be published. Its client is still waiting. The time
//     before the gate does count, and so does a pause of this node.

// docs/server.md states these limits.
const (
	maxGatedTells          = 1024
	maxGatedTellsPerSender = 64
)

// maxGateCredit is the most time at the gate that is not counted. With the 5 s that a write may take,
// it makes the 15 s that clients give a Tell.
const maxGateCredit = 10 * time.Second

// gate keeps track of the Tells that wait for the upstream's answers.
type gate struct {
	upstream     *upstream.Gate
	maxPerSender int

	mu       sync.Mutex // Guards what follows. It is never held during a wait.
	tells    limit.Budget
	bySender map[qmail.Mailbox]int    // How many of the Tells are each sender's.
	attempts map[tellID]chan struct{} // The latest attempt at each Tell. It is closed when that is over.
}

type tellID struct {
	sender qmail.Mailbox
	guid   qmail.GUID
}

var (
	errGateFull        = errors.New("too many Tells are at the gate")
	errSenderFillsGate = errors.New("too many of one sender's Tells are at the gate")
)

func newGate(node *upstream.Node, connections int, o *Options) *gate {
	g := &gate{
		upstream:     upstream.NewGate(node, connections),
		maxPerSender: maxGatedTells,
		tells:        limit.Budget{Max: maxGatedTells},
		bySender:     map[qmail.Mailbox]int{},
		attempts:     map[tellID]chan struct{}{},
	}
	if o.limitsMailboxes() {
		g.maxPerSender = maxGatedTellsPerSender
	}
	return g
}

// enter counts one of a sender's Tells. If it succeeds, leave must follow.
func (g *gate) enter(sender qmail.Mailbox) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.tells.Room() <= 0 {
		return errGateFull
	}
	if g.bySender[sender] >= g.maxPerSender {
		return errSenderFillsGate
	}
	g.tells.Add(1)
	g.bySender[sender]++
	return nil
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

// beginAttempt returns once every earlier attempt at the same Tell has ended.
func (g *gate) beginAttempt(record qmail.Record) (end func()) {
	id := tellID{sender: record.Sender(), guid: record.GUID()}
	mine := make(chan struct{})
	g.mu.Lock()
	earlier := g.attempts[id]
	g.attempts[id] = mine
	g.mu.Unlock()
	if earlier != nil {
		<-earlier
	}
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.attempts[id] == mine {
			delete(g.attempts, id)
		}
		close(mine)
	}
}

// submitThroughGate gives the Tell in hand to a goroutine.
func (c *conn) submitThroughGate() {
	s, w := c.server, c.work
	sender := w.tell.Record.Sender()
	if err := s.gate.enter(sender); err != nil {
		c.refuseAtGate(err)
		return
	}
	c.state = committing
	go func() {
		w.write.Err = s.publishThroughGate(w)
		s.gate.leave(sender)
		w.done()
	}()
}

func (c *conn) refuseAtGate(err error) {
	c.server.cancelReservation(c.work)
	if errors.Is(err, errSenderFillsGate) {
		c.work.missAll(reasonRateLimited)
		c.endTell(wire.StatusLimited)
	} else {
		c.work.missAll(reasonGateDown)
		c.endTell(wire.StatusUpstreamDown)
	}
}

// gatedTell is one Tell's time at the gate.
type gatedTell struct {
	server  *Server
	work    *work
	entered time.Duration                // By lookout.running.
	answers map[qmail.Mailbox]gateAnswer // Kept, so that a change of keys costs no second fee.
}

// publishThroughGate narrows the work's publication to the recipients that the upstream accepts, and
// publishes it. What became of the others is in the work's verdict.
func (s *Server) publishThroughGate(w *work) error {
	g := &gatedTell{server: s, work: w, answers: map[qmail.Mailbox]gateAnswer{}}
	if s.lookout != nil {
		g.entered = s.lookout.running()
	}
	ctx, cancel := s.gate.upstream.Deadline()
	defer cancel()
	endAttempt := s.gate.beginAttempt(w.tell.Record)
	defer endAttempt()

	publish := func() error { return g.publish(ctx) }
	return s.retryWhileKeysChange(w, publish(), publish)
}

func (g *gatedTell) publish(ctx context.Context) error {
	p := &g.work.write.Publication
	preview, err := g.commit(engine.Publication{Record: p.Record, To: p.To, Preview: true})
	if err != nil {
		return err
	}
	p.To = g.acceptedRecipients(ctx, p.To, preview)
	if len(p.To) == 0 {
		return nil
	}
	g.work.write.Outcomes, err = g.commit(*p)
	return err
}

func (g *gatedTell) commit(p engine.Publication) ([]engine.Outcome, error) {
	write := engine.Write{Publication: p, Arrived: g.work.write.Arrived, CheckedUnder: g.work.write.CheckedUnder}
	if lookout := g.server.lookout; lookout != nil {
		credit := min(lookout.running()-g.entered, maxGateCredit, time.Since(write.Arrived))
		write.Arrived = write.Arrived.Add(credit)
	}
	err := g.server.commitAndWait(&write)
	return write.Outcomes, err
}

// acceptedRecipients asks about each recipient that the preview says the Tell would reach.
func (g *gatedTell) acceptedRecipients(ctx context.Context, to []qmail.Mailbox, preview []engine.Outcome) []qmail.Mailbox {
	var accepted, repeats []qmail.Mailbox
	for i, m := range to {
		switch preview[i] {
		case engine.Repeated:
			repeats = append(repeats, m)
		case engine.Delivered, engine.Edited:
			answer := g.ask(ctx, m)
			if answer.accepted() {
				accepted = append(accepted, m)
			} else {
				g.addNotAccepted(m, answer)
			}
		default:
			g.work.addOutcome(m, preview[i])
		}
	}
	for _, m := range repeats {
		answer := g.ask(ctx, m)
		switch {
		case answer.accepted():
			accepted = append(accepted, m)
		case answer.excusesRepeat():
			g.work.verdict.reached = true
		default:
			g.addNotAccepted(m, answer)
		}
	}
	return accepted
}

// gateAnswer is the upstream's status for one recipient, or the reason why there is none.
type gateAnswer struct {
	status wire.Status
	err    error
}

func (a gateAnswer) accepted() bool { return a.status == wire.StatusOK }

// excusesRepeat reports whether a recipient who has the Tell already counts as reached, though the
// Tell is not published again.
func (a gateAnswer) excusesRepeat() bool {
	// The first attempt may have spent the fee, and its reply been lost.
	feeIsSpent := a.status == wire.StatusFeeTooLow || a.status == wire.StatusFeeRequired
	// A list that is too long for one attempt would never succeed if every recipient had to be asked about.
	timeIsUp := errors.Is(a.err, upstream.ErrNoTime)
	return feeIsSpent || timeIsUp
}

// ask asks at most once about m, which must be among the Tell's recipients.
func (g *gatedTell) ask(ctx context.Context, m qmail.Mailbox) gateAnswer {
	if answer, asked := g.answers[m]; asked {
		return answer
	}
	s, tell := g.server, &g.work.tell
	recipient := 0
	for tell.Recipient(recipient) != m {
		recipient++
	}
	start := time.Now()
	status, err := s.gate.upstream.Ask(ctx, tell, recipient)
	if !errors.Is(err, upstream.ErrNoTime) {
		s.metrics.gateTimes.Add(time.Since(start))
	}
	g.answers[m] = gateAnswer{status: status, err: err}
	return g.answers[m]
}

func (g *gatedTell) addNotAccepted(m qmail.Mailbox, answer gateAnswer) {
	w := g.work
	if answer.err != nil {
		w.verdict.gateUnanswered = true
		g.server.log.Warn("the upstream's gate gave no answer to believe", "error", answer.err)
		w.miss(m, reasonGateDown)
		return
	}
	w.verdict.addRefusal(answer.status)
	w.misses = append(w.misses, miss{to: m, why: reasonGateRefused, gateStatus: answer.status})
}
