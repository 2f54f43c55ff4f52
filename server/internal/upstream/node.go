// Package upstream speaks to the RAIDA server behind a beacon. That server answers one request
// on a connection and then closes it, sometimes with a reset just after its reply.
package upstream

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"time"
)

// Node opens the connections to the upstream, one at a time. It is safe for concurrent use.
//
// raidax accepts one connection for each edge-triggered epoll event. When two arrive before it
// looks, one stays in its queue, and from then on each client waits for a later one to connect.
type Node struct {
	address     string
	loopback    netip.AddrPort // Zero unless the node is there, and its accept queue can be seen.
	longestTurn time.Duration
	opening     chan struct{} // Full while a connection may not have been accepted yet.
}

// NewNode returns the node at address. Its gate and its relay must share it.
func NewNode(address string) *Node {
	n := &Node{address: address, longestTurn: time.Second, opening: make(chan struct{}, 1)}
	if resolved, err := net.ResolveTCPAddr("tcp", address); err == nil && resolved.IP.IsLoopback() {
		n.loopback = netip.AddrPortFrom(resolved.AddrPort().Addr().Unmap(), uint16(resolved.Port))
	}
	return n
}

// dial connects in its turn. The next turn comes with the node's first byte, which proves that it
// has accepted. A slow or parked request must not stop the rest, so it also comes after acceptTime,
// unless the kernel shows that the node has not looked yet.
func (n *Node) dial(ctx context.Context, dialer *net.Dialer, acceptTime time.Duration) (*nodeConn, error) {
	select {
	case n.opening <- struct{}{}:
	case <-ctx.Done():
		return nil, n.tooSlow()
	}
	var connected atomic.Bool
	before, visible := n.queued()
	turn, endTurn := context.WithTimeout(context.Background(), max(acceptTime, n.longestTurn))
	go n.holdTurn(turn, acceptTime, func() bool {
		if !visible || !connected.Load() {
			return visible
		}
		now, _ := n.queued()
		return now > before
	})
	conn, err := dialer.DialContext(ctx, "tcp", n.address)
	if err != nil {
		endTurn()
		if hasEnded(ctx) {
			err = n.tooSlow()
		}
		return nil, err
	}
	connected.Store(true)
	return &nodeConn{conn.(*net.TCPConn), endTurn}, nil
}

// holdTurn frees the turn when it ends, or once acceptTime has passed and nothing is pending.
func (n *Node) holdTurn(turn context.Context, acceptTime time.Duration, pending func() bool) {
	defer func() { <-n.opening }()
	for pause := acceptTime; ; pause = time.Millisecond {
		select {
		case <-turn.Done():
			return
		case <-time.After(pause):
			if !pending() {
				return
			}
		}
	}
}

func (n *Node) queued() (length int, visible bool) {
	if !n.loopback.IsValid() {
		return 0, false
	}
	return acceptQueue(n.loopback)
}

func (n *Node) tooSlow() error { return fmt.Errorf("%s is %w", n.address, ErrNoTime) }

type nodeConn struct {
	*net.TCPConn
	accepted func()
}

func (c *nodeConn) Read(b []byte) (int, error) {
	n, err := c.TCPConn.Read(b)
	if n > 0 {
		c.accepted()
	}
	return n, err
}

// hasEnded also goes by the clock, as a dialer does: ctx.Err is set a moment after the deadline.
func hasEnded(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(deadline)
}
