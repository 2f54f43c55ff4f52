package cluster

// Questions between nodes
//
// Some things only one node knows, such as its parked polls. Another can ask for them. Questions and
// answers are opaque here. They are plain NATS requests on a subject for each member's name, so they
// are not stored, and a member that is down or of an older version is usually missed at once.
//
// A question is answered on a goroutine of its own, and never on one that serves the journal.

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"

	"github.com/beacon/beacon/engine/cluster/journal"
)

const (
	// MaxQuestion is the size of the largest question, in bytes.
	MaxQuestion = 64 << 10
	// MaxAnswer is the size of the largest answer, in bytes. A larger one counts as silence.
	MaxAnswer = 512 << 10

	answerTimeout = 2 * time.Second
	// A node answers maxAnswering questions at once, and holds maxHeldQuestions with those that wait.
	maxAnswering     = 4
	maxHeldQuestions = 256

	// headerDeclined marks a reply that is no answer. It saves the asker the wait.
	headerDeclined = "Beacon-Declined"
)

var errNotOpen = errors.New("no node is open on this connection")

// Answers are what the other members said to a question.
type Answers struct {
	ByNode map[string][]byte
	Silent []string // The members that gave no answer, in order: they are down, busy or of an older version.
}

// openNode is the member that Open has made of a Cluster.
type openNode struct {
	name  string
	names names
	node  *journal.Node
}

// NodeName is the name that Open was given. It is empty until Open has returned.
func (c *Cluster) NodeName() string {
	own := c.own.Load()
	if own == nil {
		return ""
	}
	return own.name
}

// AnswerQuestions has this node answer the others' AskNodes. Until then it is silent. The function is
// called on several goroutines at once, and a call may outlast Close.
func (c *Cluster) AnswerQuestions(answer func(question []byte) []byte) {
	c.answerer.answer.Store(&answer)
}

// AskNodes puts a question to every other member. It returns once each has answered or is known not to,
// and after 2 s at the latest. A node that is cut off finds all the others silent.
func (c *Cluster) AskNodes(ctx context.Context, question []byte) (Answers, error) {
	own := c.own.Load()
	if own == nil {
		return Answers{}, errNotOpen
	}
	if len(question) > MaxQuestion {
		return Answers{}, fmt.Errorf("a question has %d bytes, and may have %d", len(question), MaxQuestion)
	}
	asking, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	members, err := own.node.OtherMembers(asking)
	if err != nil {
		return Answers{}, fmt.Errorf("this node cannot read the list of the cluster's members: %w", err)
	}

	replies := make([]*nats.Msg, len(members))
	var requests sync.WaitGroup
	for i, name := range members {
		requests.Go(func() {
			replies[i], _ = c.conn().RequestWithContext(asking, own.names.questions(name), question) // Any failure is silence.
		})
	}
	requests.Wait()
	if err := ctx.Err(); err != nil {
		return Answers{}, err
	}
	return answersOf(members, replies), nil
}

func answersOf(members []string, replies []*nats.Msg) Answers {
	answers := Answers{ByNode: map[string][]byte{}}
	for i, name := range members {
		if replies[i] == nil || replies[i].Header.Get(headerDeclined) != "" {
			answers.Silent = append(answers.Silent, name)
			continue
		}
		answers.ByNode[name] = replies[i].Data
	}
	return answers
}

// answerer bounds the work that other nodes can give this one.
type answerer struct {
	answer          atomic.Pointer[func(question []byte) []byte]
	held, answering *semaphore.Weighted
}

func newAnswerer() *answerer {
	return &answerer{held: semaphore.NewWeighted(maxHeldQuestions), answering: semaphore.NewWeighted(maxAnswering)}
}

// receiveQuestion runs on the subscription's goroutine, and does not block.
func (c *Cluster) receiveQuestion(question *nats.Msg) {
	answer := c.answerer.answer.Load()
	if answer == nil || !c.answerer.held.TryAcquire(1) {
		decline(question)
		return
	}
	go func() {
		defer c.answerer.held.Release(1)
		c.answerInTurn(question, *answer)
	}()
}

func (c *Cluster) answerInTurn(question *nats.Msg, answer func([]byte) []byte) {
	ctx, cancel := context.WithTimeout(c.running, answerTimeout)
	defer cancel()
	if err := c.answerer.answering.Acquire(ctx, 1); err != nil {
		return // The asker has given up by now.
	}
	defer c.answerer.answering.Release(1)

	reply := answer(question.Data)
	if len(reply) > MaxAnswer {
		c.logger.Warn("an answer to another node is too large to be sent", "bytes", len(reply), "limit", MaxAnswer)
		decline(question)
		return
	}
	_ = question.Respond(reply) // If it cannot be sent, the asker times out.
}

func decline(question *nats.Msg) {
	_ = question.RespondMsg(&nats.Msg{Header: nats.Header{headerDeclined: {"true"}}}) // Or else the asker times out.
}
