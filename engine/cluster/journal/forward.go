package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A request is: format (1), the sender's place (8), its patience in milliseconds (4), body.
// A reply is: whether it was taken (1), the place that has its outcome (8), body.
const (
	requestFormat     = 1
	requestHeaderSize = 13
	replyHeaderSize   = 9

	// replyGrace lets a reply catch up with the entry in which its sender resigned.
	replyGrace = 250 * time.Millisecond
)

var errNoReply = errors.New("the active node did not answer")

// Ticket allows a forwarded write to be decided only while its sender still waits. One that came
// later could undo what the client has sent since, by another way.
type Ticket struct {
	node     *Node
	term     Seq
	deadline time.Time
}

// Valid is true for the zero Ticket, which is that of a write that was not forwarded.
func (t Ticket) Valid() bool {
	return t.node == nil || t.node.view().term == t.term && time.Now().Before(t.deadline)
}

// Forwarded is false for the zero Ticket.
func (t Ticket) Forwarded() bool { return t.node != nil }

// Forward has the active node serve a request, and returns its reply once this node has applied
// the outcome. It waits for a node to become active, and returns ErrActive if that is this one.
// A request that may have arrived is never sent again. ctx must have a deadline.
func (n *Node) Forward(ctx context.Context, request []byte) ([]byte, error) {
	for {
		v, changed := n.watch()
		if v.term != 0 {
			return nil, ErrActive
		}
		if v.kind == Written && v.writer != n.id {
			if reply, err := n.ask(ctx, v, request); !errors.Is(err, ErrNotTaken) {
				return reply, err
			}
		}
		select {
		case <-changed:
		case <-time.After(2 * retryPause):
		case <-ctx.Done():
			return nil, ErrNoActive
		}
	}
}

func (n *Node) ask(ctx context.Context, v view, body []byte) ([]byte, error) {
	began := time.Now()
	deadline, _ := ctx.Deadline()
	request := append(make([]byte, 0, requestHeaderSize+len(body)), requestFormat)
	request = be.AppendUint32(be.AppendUint64(request, uint64(v.seq)), uint32(max(0, deadline.Sub(began).Milliseconds())))

	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	// Once another node has written, the one that was asked can no longer commit this.
	defer time.AfterFunc(pollInterval, func() {
		if n.await(asking, func(now view) bool { return now.writer != v.writer }) && sleep(asking, replyGrace) {
			cancel()
		}
	}).Stop()
	reply, err := n.stream.Ask(asking, v.writer, append(request, body...))
	switch {
	case errors.Is(err, ErrNotTaken) || err == nil && len(reply) == replyHeaderSize && reply[0] == 0:
		return nil, ErrNotTaken
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errNoReply, err)
	case len(reply) < replyHeaderSize:
		return nil, errNoReply
	}
	outcome := Seq(be.Uint64(reply[1:]))
	if !n.await(ctx, func(now view) bool { return now.seq >= outcome }) {
		return nil, errors.New("this node did not catch up with the active one in time")
	}
	// Only an append that began after the request proves that the other node was still active.
	if len(body) == 0 {
		n.touch(began)
	}
	n.mu.Lock()
	n.counts.Forwards++
	n.mu.Unlock()
	return reply[replyHeaderSize:], nil
}

// await reports whether the view came to meet a condition before ctx ended.
func (n *Node) await(ctx context.Context, met func(view) bool) bool {
	for {
		v, changed := n.watch()
		if met(v) {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// serve answers a standby. An empty request asks for nothing but an append.
func (n *Node) serve(request []byte, reply func([]byte)) {
	answer := func(body []byte) {
		reply(append(be.AppendUint64([]byte{1}, uint64(n.view().seq)), body...))
	}
	refuse := func() { reply(make([]byte, replyHeaderSize)) }
	switch ticket, ok := n.admit(request); {
	case !ok:
		refuse()
	case len(request) == requestHeaderSize:
		go func() {
			if n.heartbeat(context.Background()) == nil {
				answer(nil)
			} else {
				refuse()
			}
		}()
	case !n.replica.Serve(request[requestHeaderSize:], ticket, answer):
		refuse()
	}
}

// admit needs no shared clock: the request was sent no earlier than this node began to append the
// entry that its sender had last.
func (n *Node) admit(request []byte) (Ticket, bool) {
	if len(request) < requestHeaderSize || request[0] != requestFormat {
		return Ticket{}, false
	}
	seen, patience := Seq(be.Uint64(request[1:])), time.Duration(be.Uint32(request[9:]))*time.Millisecond
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, m := range slices.Backward(n.marks) {
		if m.seq <= seen {
			t := Ticket{n, n.term, m.began.Add(patience)}
			return t, n.term != 0 && time.Until(t.deadline) > markInterval
		}
	}
	return Ticket{}, false
}

// AwaitEnd reports whether the node's log came to hold an offset before ctx ended.
func (n *Node) AwaitEnd(ctx context.Context, past Offset) bool {
	return n.await(ctx, func(v view) bool { return v.end > past })
}
