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
// So a dial takes dialLock, which is released only when the node has probably accepted. That is at
// the first of these:
//
//   - The node's first byte has come, which proves it, or the dial has failed.
//   - The dial's acceptTime has passed, since a slow or parked request must not stop the rest. But if the
//     node is on loopback, the kernel shows its accept queue, and the lock stays while that is longer
//     than before the dial.
//   - lockTimeout has passed, or acceptTime if that is longer.
type Node struct {
	address     string
	loopback    netip.AddrPort // Zero unless the node is on loopback.
	lockTimeout time.Duration
	dialLock    chan struct{} // Full while it is held. It is a channel so that a wait for it can end early.
}

// NewNode returns the node at address. Its gate and its relay must share it.
func NewNode(address string) *Node {
	n := &Node{address: address, lockTimeout: time.Second, dialLock: make(chan struct{}, 1)}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err == nil && resolved.IP.IsLoopback() {
		n.loopback = netip.AddrPortFrom(resolved.AddrPort().Addr().Unmap(), uint16(resolved.Port))
	}
	return n
}

// opening is a connection that the node may not have accepted yet.
type opening struct {
	queueVisible bool
	queuedBefore int // The length of the node's accept queue before the dial.
	connected    atomic.Bool
}

func (n *Node) dial(ctx context.Context, dialer *net.Dialer, acceptTime time.Duration) (*nodeConn, error) {
	select {
	case n.dialLock <- struct{}{}:
	case <-ctx.Done():
		return nil, n.tooSlow()
	}
	o := new(opening)
	o.queuedBefore, o.queueVisible = n.queued()
	locked, unlock := context.WithTimeout(context.Background(), max(acceptTime, n.lockTimeout))
	go func() {
		n.awaitAccept(locked, o, acceptTime)
		<-n.dialLock
	}()

	conn, err := dialer.DialContext(ctx, "tcp", n.address)
	if err != nil {
		unlock()
		if hasEnded(ctx) {
			return nil, n.tooSlow()
		}
		return nil, err
	}
	o.connected.Store(true)
	return &nodeConn{TCPConn: conn.(*net.TCPConn), accepted: unlock}, nil
}

// awaitAccept returns when ctx ends, or once acceptTime has passed and nothing shows that the
// connection is still waiting.
func (n *Node) awaitAccept(ctx context.Context, o *opening, acceptTime time.Duration) {
	pause := acceptTime
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		if !n.isSeenWaiting(o) {
			return
		}
		pause = time.Millisecond
	}
}

// isSeenWaiting reports whether the kernel shows that the node has not accepted the connection.
func (n *Node) isSeenWaiting(o *opening) bool {
	if !o.queueVisible {
		return false
	}
	if !o.connected.Load() {
		return true // It has not even reached the queue.
	}
	queued, _ := n.queued()
	return queued > o.queuedBefore
}

func (n *Node) queued() (length int, visible bool) {
	if !n.loopback.IsValid() {
		return 0, false
	}
	return acceptQueue(n.loopback)
}

func (n *Node) tooSlow() error { return fmt.Errorf("%s is %w", n.address, ErrNoTime) }

// nodeConn calls accepted when the node has sent something.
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
	if ctx.Err() != nil {
		return true
	}
	deadline, hasDeadline := ctx.Deadline()
	return hasDeadline && !time.Now().Before(deadline)
}
