package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/qmail/wire"
)

// slowestUplink is in bytes a second. A request's way there cannot be seen, as a write ends
// when the system has buffered it, so a large one gets the time that it would take at this rate.
const slowestUplink = 2 << 10

// node is one address of a beacon.
type node struct {
	client *Client
	server Server
	idle   idlePool
	// lastOnLoopback says whether the latest connection stayed on this machine.
	lastOnLoopback atomic.Bool
	// answeredAt is when the node last answered. It is nil if the node has failed since.
	answeredAt atomic.Pointer[time.Time]
}

// request is a command on its way.
type request struct {
	// build is called for each attempt, so that no nonce is sent twice.
	build func() ([]byte, wire.Call)
	// hold is how much longer than Options.Timeout the reply may take to begin.
	hold time.Duration
	// parks is set for a poll, whose silence may just mean that there is no mail.
	parks bool
	// onReply, if set, is called when a reply begins.
	onReply func()
	// onAbandoned is set for a Tell. It is called for each attempt that was sent and not answered.
	onAbandoned func(err error)
}

// answer is the reply to a request that succeeded.
type answer struct {
	payload []byte
	from    *node
}

// do sends a request to this node alone.
func (n *node) do(ctx context.Context, r request) (answer, error) {
	payload, err := n.send(ctx, r)
	switch {
	case ctx.Err() != nil: // That says nothing about the node.
	case isNodeFailure(err):
		n.answeredAt.Store(nil)
	default:
		n.answeredAt.Store(new(time.Now()))
	}
	return answer{payload: payload, from: n}, err
}

// send uses an idle connection if there is one, and else a new one.
func (n *node) send(ctx context.Context, r request) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	idle := n.idle.take()
	if idle != nil {
		// Older servers close after every reply, and any may have restarted. Every command is
		// safe to repeat.
		payload, err := n.exchange(ctx, idle, r)
		wasClosed := errors.Is(err, ErrUnreachable) && !errors.Is(err, os.ErrDeadlineExceeded)
		if !wasClosed {
			return payload, err
		}
	}
	dialing, cancel := context.WithTimeout(ctx, n.client.options.Timeout)
	defer cancel()
	conn, err := n.client.options.Dial(dialing, "tcp", n.server.Address)
	if err != nil {
		return nil, n.unreachable(ctx, err)
	}
	n.lastOnLoopback.Store(n.client.isLoopback(conn, n.server.Address))
	return n.exchange(ctx, conn, r)
}

// exchange takes over conn: it is kept for the next command after a success, and else closed.
func (n *node) exchange(ctx context.Context, conn net.Conn, r request) ([]byte, error) {
	isTell := r.onAbandoned != nil
	hangUp := sync.OnceFunc(func() {
		if isTell {
			discardUnsent(conn)
		}
		_ = conn.Close()
	})
	stopWatching := context.AfterFunc(ctx, hangUp)
	payload, err := n.ask(ctx, conn, r)
	stillOpen := stopWatching()
	if stillOpen && err == nil {
		n.idle.keep(conn)
		return payload, nil
	}
	hangUp()
	_, refused := errors.AsType[*StatusError](err)
	if isTell && err != nil && !refused {
		r.onAbandoned(err)
	}
	return payload, err
}

// ask sends one request over conn, and checks its reply.
func (n *node) ask(ctx context.Context, conn net.Conn, r request) ([]byte, error) {
	packet, call := r.build()
	sent := time.Now()
	in := &replyReader{client: n.client, conn: conn, onReply: r.onReply}
	header, body, err := in.roundTrip(packet, r.hold)
	switch {
	case errors.Is(err, wire.ErrReply):
		return nil, n.badReply(err)
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, &brokenExchange{error: n.unreachable(ctx, err), replyBegan: in.began, took: time.Since(sent)}
	}
	reply, err := call.Open(header, body)
	if err != nil {
		return nil, n.badReply(err)
	}
	if reply.Status != wire.StatusOK {
		return nil, &StatusError{Server: n.server, Command: wire.CommandOf(packet), Status: reply.Status, answeredBy: reply.RAIDA}
	}
	return reply.Payload, nil
}

// brokenExchange is the error of a request that had a connection and got no whole reply.
type brokenExchange struct {
	error
	replyBegan bool
	took       time.Duration
}

func (e *brokenExchange) Unwrap() error { return e.error }

// replyReader starts the timeout afresh whenever bytes come, so a reply gets through any slow link.
type replyReader struct {
	client  *Client
	conn    net.Conn
	onReply func() // May be nil.
	began   bool
}

func (r *replyReader) Read(b []byte) (int, error) {
	n, err := r.conn.Read(b)
	if n > 0 {
		if !r.began && r.onReply != nil {
			r.onReply()
		}
		r.began = true
		r.client.received.Add(int64(n))
		_ = r.conn.SetDeadline(time.Now().Add(r.client.options.Timeout)) // If it is closed, the next read says so.
	}
	return n, err
}

func (r *replyReader) roundTrip(request []byte, hold time.Duration) (header, body []byte, err error) {
	upload := time.Duration(len(request)/slowestUplink) * time.Second
	if err := r.conn.SetDeadline(time.Now().Add(upload).Add(hold).Add(r.client.options.Timeout)); err != nil {
		return nil, nil, err
	}
	if _, err := r.conn.Write(request); err != nil {
		return nil, nil, err
	}
	header = make([]byte, wire.HeaderSize)
	if _, err := io.ReadFull(r, header); err != nil {
		return nil, nil, err
	}
	size, err := wire.ReplySize(header)
	if err != nil {
		return nil, nil, err
	}
	body = make([]byte, size)
	_, err = io.ReadFull(r, body)
	return header, body, err
}

func (n *node) unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("it closed the connection without a whole reply")
	case errors.Is(err, context.DeadlineExceeded):
		// This deadline was ours, and the caller must not take it for its own.
		err = errors.New("connecting timed out")
	}
	return fmt.Errorf("%s is %w (%w); check the address and that it is running", n.server, ErrUnreachable, err)
}

// badReply names the server in an error about its reply.
func (n *node) badReply(err error) error {
	return fmt.Errorf("%s sent a %w", n.server, err)
}
