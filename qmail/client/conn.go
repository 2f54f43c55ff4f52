package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/beacon/beacon/qmail/wire"
)

const (
	maxIdleConns = 4
	maxIdleTime  = 45 * time.Second // A beacon keeps an idle connection for 60.
	// slowestUplink is in bytes a second. A request's way there cannot be seen, as a write ends
	// when the system has buffered it, so a large one gets the time that it would take at this rate.
	slowestUplink = 2 << 10
)

type idleConn struct {
	net.Conn
	since time.Time
}

// packet builds a request. It is called for each attempt, so that no nonce is sent twice.
type packet func() ([]byte, wire.Call)

// do sends a request that may be parked for hold, and returns the payload of its success.
func (c *Client) do(ctx context.Context, hold time.Duration, build packet) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if conn := c.takeIdle(); conn != nil {
		// Older servers close after every reply, and any may have restarted. Every command is
		// safe to repeat.
		payload, err := c.exchange(ctx, conn, hold, build)
		wasClosed := errors.Is(err, ErrUnreachable) && !errors.Is(err, os.ErrDeadlineExceeded)
		if !wasClosed {
			return payload, err
		}
	}
	dialing, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	conn, err := c.options.Dial(dialing, "tcp", c.server.Address)
	if err != nil {
		return nil, c.unreachable(ctx, err)
	}
	c.lastOnLoopback.Store(c.isLoopback(conn))
	return c.exchange(ctx, conn, hold, build)
}

// exchange takes over conn: it is kept for the next command after a success, and else closed.
func (c *Client) exchange(ctx context.Context, conn net.Conn, hold time.Duration, build packet) ([]byte, error) {
	stopWatching := context.AfterFunc(ctx, func() { _ = conn.Close() })
	payload, err := c.ask(ctx, conn, hold, build)
	stillOpen := stopWatching()
	if stillOpen && err == nil {
		c.keepIdle(conn)
	} else {
		_ = conn.Close()
	}
	return payload, err
}

// ask sends one request over conn, and checks its reply.
func (c *Client) ask(ctx context.Context, conn net.Conn, hold time.Duration, build packet) ([]byte, error) {
	request, call := build()
	sent := time.Now()
	in := &replyReader{client: c, conn: conn}
	header, body, err := in.roundTrip(request, hold)
	switch {
	case errors.Is(err, wire.ErrReply):
		return nil, c.badReply(err)
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, &brokenExchange{error: c.unreachable(ctx, err), replyBegan: in.began, took: time.Since(sent)}
	}
	reply, err := call.Open(header, body)
	if err != nil {
		return nil, c.badReply(err)
	}
	if reply.Status != wire.StatusOK {
		return nil, &StatusError{Server: c.server, Command: wire.CommandOf(request), Status: reply.Status, answeredBy: reply.RAIDA}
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
	client *Client
	conn   net.Conn
	began  bool
}

func (r *replyReader) Read(b []byte) (int, error) {
	n, err := r.conn.Read(b)
	if n > 0 {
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

func (c *Client) takeIdle() net.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.idle) > 0 {
		conn := c.idle[len(c.idle)-1]
		c.idle = c.idle[:len(c.idle)-1]
		if time.Since(conn.since) < maxIdleTime {
			return conn.Conn
		}
		_ = conn.Close()
	}
	return nil
}

// keepIdle keeps conn for the next command, or closes it if it is not wanted.
func (c *Client) keepIdle(conn net.Conn) {
	c.mu.Lock()
	wanted := !c.closed && len(c.idle) < maxIdleConns
	if wanted {
		c.idle = append(c.idle, idleConn{Conn: conn, since: time.Now()})
	}
	c.mu.Unlock()
	if !wanted {
		_ = conn.Close()
	}
}

// Close closes the idle connections. Commands under way finish, and then close theirs.
func (c *Client) Close() error {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	return c.closeIdle()
}

func (c *Client) closeIdle() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var errs []error
	for _, conn := range c.idle {
		errs = append(errs, conn.Close())
	}
	c.idle = nil
	return errors.Join(errs...)
}

func (c *Client) unreachable(ctx context.Context, err error) error {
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
	return fmt.Errorf("%s is %w (%w); check the address and that it is running", c.server, ErrUnreachable, err)
}

// badReply names the server in an error about its reply.
func (c *Client) badReply(err error) error {
	return fmt.Errorf("%s sent a %w", c.server, err)
}
