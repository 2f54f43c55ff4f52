package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/beacon/beacon/qmail/wire"
)

// ErrNoTime is wrapped by the error of a request whose time ran out before it could be sent.
var ErrNoTime = errors.New("too slow to keep up")

// Gate asks the upstream whether it accepts a Tell. It is safe for concurrent use.
type Gate struct {
	// QuestionTimeout is for one recipient, and no question is begun after TellTimeout. Together
	// they stay within the 15 s that clients give a Tell.
	QuestionTimeout time.Duration
	TellTimeout     time.Duration
	// AcceptTime is the least that an unanswered question keeps the next connection waiting.
	AcceptTime time.Duration

	node        *Node
	connections chan struct{} // Has an element for each question that is being asked.
}

// NewGate returns a gate that has at most the given number of connections to node.
func NewGate(node *Node, connections int) *Gate {
	return &Gate{
		QuestionTimeout: 5 * time.Second,
		TellTimeout:     8 * time.Second,
		AcceptTime:      20 * time.Millisecond,
		node:            node,
		connections:     make(chan struct{}, connections),
	}
}

// Deadline starts the clock for one Tell.
func (g *Gate) Deadline() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), g.TellTimeout)
}

// Ask sends the Tell for only the recipient with the given index, because a success for several would
// not say who passed. Nothing is sent once ctx has ended, but a question that was sent gets its full
// time, since it may have cost a fee.
func (g *Gate) Ask(ctx context.Context, tell *wire.Tell, recipient int) (wire.Status, error) {
	select {
	case g.connections <- struct{}{}:
		defer func() { <-g.connections }()
	case <-ctx.Done():
		return 0, g.node.tooSlow()
	}
	conn, err := g.node.dial(ctx, &net.Dialer{Timeout: g.QuestionTimeout, KeepAlive: -1}, g.AcceptTime)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(g.QuestionTimeout))

	request, call := tell.AppendForward(nil, recipient)
	if _, err := conn.Write(request); err != nil {
		return 0, err
	}
	var header [wire.HeaderSize]byte
	if _, err := io.ReadFull(conn, header[:]); err != nil {
		return 0, fmt.Errorf("read the reply of %s: %w", g.node.address, err)
	}
	reply, err := call.Open(header[:], nil)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", g.node.address, err)
	}
	if !reply.Signed {
		return 0, fmt.Errorf("%s answered %d without its signature; does it have our RAIDA id and coins?", g.node.address, uint8(reply.Status))
	}
	return reply.Status, nil
}
