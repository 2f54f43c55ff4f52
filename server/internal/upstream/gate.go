// Package upstream speaks to the RAIDA server behind a beacon. That server answers one request
// on a connection and then closes it, sometimes with a reset just after its reply.
package upstream

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/beacon/beacon/qmail/wire"
)

// questionsAtOnce bounds one Tell's share of the gate's connections.
const questionsAtOnce = 8

// Gate asks the upstream whether it accepts a Tell. It is safe for concurrent use.
type Gate struct {
	// QuestionTimeout is for one recipient and TellTimeout for all of a Tell's together.
	QuestionTimeout, TellTimeout time.Duration

	address     string
	connections chan struct{}
}

// Answer is the gate's word on one recipient. With an error there is none.
type Answer struct {
	Status wire.Status
	Err    error
	Took   time.Duration
}

// NewGate returns a gate that holds at most the given number of connections to address.
func NewGate(address string, connections int) *Gate {
	return &Gate{5 * time.Second, 8 * time.Second, address, make(chan struct{}, connections)}
}

// Deadline starts the clock for one Tell.
func (g *Gate) Deadline() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), g.TellTimeout)
}

// Ask sends the Tell once for each of the given addresses, because a 250 for several recipients
// would not say who passed. No question is started once ctx has ended, but one that was sent
// gets its full time, since it may have cost a fee.
func (g *Gate) Ask(ctx context.Context, tell *wire.Tell, addresses []int) []Answer {
	answers := make([]Answer, len(addresses))
	turns := make(chan struct{}, questionsAtOnce)
	var questions sync.WaitGroup
	for i, address := range addresses {
		turns <- struct{}{}
		questions.Go(func() {
			start := time.Now()
			status, err := g.ask(ctx, tell, address)
			answers[i] = Answer{status, err, time.Since(start)}
			<-turns
		})
	}
	questions.Wait()
	return answers
}

func (g *Gate) ask(ctx context.Context, tell *wire.Tell, address int) (wire.Status, error) {
	select {
	case g.connections <- struct{}{}:
		defer func() { <-g.connections }()
	case <-ctx.Done():
		return 0, fmt.Errorf("%s is too slow to keep up: %w", g.address, ctx.Err())
	}
	dialer := net.Dialer{Deadline: time.Now().Add(g.QuestionTimeout), KeepAlive: -1}
	conn, err := dialer.DialContext(ctx, "tcp", g.address)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(dialer.Deadline)

	request, call := tell.AppendForward(nil, address)
	if _, err := conn.Write(request); err != nil {
		return 0, err
	}
	var header [wire.HeaderSize]byte
	if _, err := io.ReadFull(conn, header[:]); err != nil {
		return 0, fmt.Errorf("read the reply of %s: %w", g.address, err)
	}
	reply, err := call.Open(header[:], nil)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", g.address, err)
	} else if !reply.Signed {
		return 0, fmt.Errorf("%s answered %d without its signature; does it have our RAIDA id and coins?", g.address, uint8(reply.Status))
	}
	return reply.Status, nil
}
