package journal

// Forwards
//
// A standby decides nothing. It sends a write to the node that wrote its last entry, which it takes
// to be the active one, and three things hold for that request:
//
//   - It is decided at most once. The standby sends it again only if it surely was not taken: the
//     stream says that it did not arrive, or the other node has refused it. After any other failure
//     the outcome is unknown, and the caller gets an error.
//   - It is decided only while its sender waits, or not at all. ticket.go says how.
//   - Its caller can read what it wrote. The reply names an entry that includes the outcome, and
//     Forward returns only once the standby has applied that.
//
// A request without a body asks for nothing but a confirmation, which renews its sender's lease.

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// resendPause is the longest wait before a request that was not taken is sent again.
	resendPause = 100 * time.Millisecond
	// slowReply is when a standby starts to watch whether the node that it asked has been replaced.
	// Most replies come sooner, and so cost no goroutine.
	slowReply = 250 * time.Millisecond
	// replyGrace lets a reply arrive that was overtaken by the next node's claim.
	replyGrace = 250 * time.Millisecond
)

var errNoReply = errors.New("the active node did not answer")

// Forward has the active node serve a request, and returns its reply once this node has applied
// the outcome. It waits for a node to become active, and returns ErrActive if that is this one.
// ctx must have a deadline.
func (n *Node) Forward(ctx context.Context, body []byte) ([]byte, error) {
	return n.forward(ctx, request{subject: aboutLog, body: body})
}

func (n *Node) forward(ctx context.Context, req request) ([]byte, error) {
	for {
		s, changed := n.watch()
		if s.isActive() {
			return nil, ErrActive
		}
		anotherIsActive := s.tip.kind == Written && s.tip.writer != n.id
		if anotherIsActive {
			answer, err := n.forwardOnce(ctx, s.tip, req)
			if !errors.Is(err, ErrNotTaken) {
				return answer, err
			}
		}
		select {
		case <-changed:
		case <-time.After(resendPause):
		case <-ctx.Done():
			return nil, ErrNoActive
		}
	}
}

// forwardOnce sends a request to the writer of the node's tip, and waits for the outcome.
func (n *Node) forwardOnce(ctx context.Context, seen tip, req request) ([]byte, error) {
	sentAt := time.Now()
	deadline, _ := ctx.Deadline()
	req.seen = seen.seq
	req.timeout = max(0, deadline.Sub(sentAt))
	r, err := n.ask(ctx, seen.writer, req)
	if err != nil {
		return nil, err
	}
	hasOutcome := n.await(ctx, func(t tip) bool { return t.seq >= r.outcome })
	if !hasOutcome {
		return nil, errors.New("this node did not catch up with the active one in time")
	}
	// Only a confirmation proves that the other node was still active.
	if len(req.body) == 0 {
		n.lease.renew(sentAt)
		return nil, nil
	}
	n.mu.Lock()
	n.counts.Forwards++
	n.mu.Unlock()
	return r.body, nil
}

// ask returns the reply of a node that has taken the request, or ErrNotTaken if it surely has not.
func (n *Node) ask(ctx context.Context, active NodeID, req request) (reply, error) {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	// Once another node has written, the one that was asked cannot commit the request any more.
	watchdog := time.AfterFunc(slowReply, func() {
		replaced := n.await(ctx, func(t tip) bool { return t.writer != active })
		if replaced {
			sleep(ctx, replyGrace)
			giveUp()
		}
	})
	defer watchdog.Stop()

	answer, err := n.stream.Ask(ctx, active, req.encode())
	if errors.Is(err, ErrNotTaken) {
		return reply{}, ErrNotTaken
	}
	if err != nil {
		return reply{}, fmt.Errorf("%w: %w", errNoReply, err)
	}
	r, ok := parseReply(answer)
	if !ok {
		return reply{}, errNoReply
	}
	if !r.taken {
		return reply{}, ErrNotTaken
	}
	return r, nil
}

// receiveRequest is the active node's side of a forward. It runs on the stream's goroutine, so the
// answer comes from another.
func (n *Node) receiveRequest(data []byte, send func([]byte)) {
	refuse := func() { send(reply{}.encode()) }
	answer := func(body []byte) {
		r := reply{taken: true, outcome: n.current().tip.seq, body: body}
		send(r.encode())
	}

	req, ok := parseRequest(data)
	if !ok {
		refuse()
		return
	}
	ticket, ok := n.issueTicket(req)
	if !ok {
		refuse()
		return
	}
	if req.subject == aboutLog && len(req.body) > 0 {
		taken := n.served.Serve(req.body, ticket, answer)
		if !taken {
			refuse()
		}
		return
	}
	go func() {
		body, isDone := n.serveOwn(req)
		if !isDone {
			refuse()
			return
		}
		answer(body)
	}()
}

// serveOwn serves a request that is not for the ServedLog. Doing any of those twice does no harm, so
// one that is not done can be refused whatever became of it.
func (n *Node) serveOwn(req request) (reply []byte, isDone bool) {
	ctx, cancel := context.WithTimeout(context.Background(), max(req.timeout, WriteTimeout))
	defer cancel()
	var err error
	switch req.subject {
	case aboutLog:
		return nil, n.Confirm(ctx) == nil
	case aboutKeys:
		err = n.serveKeys(ctx, req.body)
	case aboutMember:
		err = n.removeMember(ctx, string(req.body))
	}
	switch {
	case err == nil:
		return nil, true
	case n.Active():
		return []byte(err.Error()), true
	default:
		return nil, false
	}
}

// errorIn returns the error of a reply from serveOwn, or nil.
func errorIn(reply []byte) error {
	if len(reply) == 0 {
		return nil
	}
	return errors.New(string(reply))
}
