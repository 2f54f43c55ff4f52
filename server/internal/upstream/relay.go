package upstream

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/beacon/beacon/qmail/wire"
)

const (
	dialTimeout   = 5 * time.Second
	lingerTimeout = 2 * time.Second

	// silenceTimeout ends a relay in which neither side sends anything. raidax holds a Ping for up to 16 minutes.
	silenceTimeout = 20 * time.Minute

	// A relay starts with small buffers, since a relayed Ping idles for minutes.
	firstBufferSize = 1 << 10
	fullBufferSize  = 32 << 10
)

// Relay passes connections to the upstream byte for byte. It is safe for concurrent use.
type Relay struct {
	// After Drain, a relay ends when neither side has sent anything for DrainSilence, and after
	// DrainTimeout in any case.
	DrainSilence time.Duration
	DrainTimeout time.Duration
	// AcceptTime is the least that an unanswered relay keeps the next connection waiting. It is shorter
	// than the gate's, since every parked Ping uses it up.
	AcceptTime time.Duration

	node     *Node
	draining context.Context
	drain    context.CancelFunc
}

// NewRelay returns a relay to node.
func NewRelay(node *Node) *Relay {
	r := &Relay{node: node, AcceptTime: 2 * time.Millisecond, DrainSilence: 8 * time.Second, DrainTimeout: time.Minute}
	r.draining, r.drain = context.WithCancel(context.Background())
	return r
}

// Drain lets the relays finish, within bounds.
func (r *Relay) Drain() { r.drain() }

// Run sends the bytes already received from the client, then copies in both directions until the
// upstream closes. It fails only if the upstream cannot be reached, and then has not used the client's connection.
func (r *Relay) Run(client *net.TCPConn, received []byte) error {
	server, err := r.dial()
	if err != nil {
		return err
	}
	defer server.Close()
	idle := r.newIdleTimer(func() {
		client.Close()
		server.Close()
	})
	defer idle.stop()

	var forwarding sync.WaitGroup
	forwarding.Go(func() { forwardRequest(server, client, received, idle) })
	_, _ = pump(client, server, idle) // However it ends, the client gets no more.
	server.Close()
	beginLinger(client)
	forwarding.Wait()
	return nil
}

func (r *Relay) dial() (*nodeConn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	return r.node.dial(ctx, new(net.Dialer), r.AcceptTime)
}

// forwardRequest copies from the client to the upstream, and passes on how the client ended.
func forwardRequest(server *nodeConn, client *net.TCPConn, received []byte, idle *idleTimer) {
	readErr, writeErr := pump(server, io.MultiReader(bytes.NewReader(received), client), idle)
	switch {
	case writeErr != nil: // The upstream has stopped reading, but its reply may be on the way.
		_, _ = io.Copy(io.Discard, client)
	case errors.Is(readErr, io.EOF):
		_ = server.CloseWrite()
	default:
		server.Close()
	}
}

// pump copies with one bounded buffer, so a slow reader slows the writer at the other end. It returns
// the error that ended it, by its side. io.Copy would splice, at two more descriptors for each direction.
func pump(to io.Writer, from io.Reader, idle *idleTimer) (readErr, writeErr error) {
	buffer := make([]byte, firstBufferSize)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			idle.restart()
			if _, err := to.Write(buffer[:n]); err != nil {
				return nil, err
			}
		}
		if err != nil {
			return err, nil
		}
		filledBuffer := n == len(buffer)
		if filledBuffer && len(buffer) < fullBufferSize {
			buffer = make([]byte, fullBufferSize)
		}
	}
}

// beginLinger gives the client time to read its reply. Closing with input unread would reset it.
func beginLinger(client *net.TCPConn) {
	_ = client.CloseWrite()
	_ = client.SetReadDeadline(time.Now().Add(lingerTimeout))
}

// Refuse answers a request that could not be relayed with wire.StatusUpstreamDown.
func Refuse(client *net.TCPConn, received []byte, as wire.Server) {
	_ = client.SetDeadline(time.Now().Add(lingerTimeout))
	var header [wire.HeaderSize]byte
	if _, err := io.ReadFull(io.MultiReader(bytes.NewReader(received), client), header[:]); err != nil {
		return
	}
	request, _ := as.ParseHeader(header[:]) // It is enough for a reply, even if the beacon would refuse it.
	_, _ = client.Write(request.AppendStatus(nil, wire.StatusUpstreamDown, 0))
	beginLinger(client)
	_, _ = io.Copy(io.Discard, client)
}

// idleTimer ends a relay that has gone silent or outlasts the drain.
type idleTimer struct {
	relay          *Relay
	ignoreDraining func() bool

	mu            sync.Mutex  // Guards what follows, since both directions and Drain restart the timer.
	timer         *time.Timer // Nil once stopped.
	drainDeadline time.Time   // Zero until the drain.
}

func (r *Relay) newIdleTimer(endRelay func()) *idleTimer {
	t := &idleTimer{relay: r, timer: time.AfterFunc(silenceTimeout, endRelay)}
	t.ignoreDraining = context.AfterFunc(r.draining, t.restart)
	return t
}

func (t *idleTimer) restart() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer == nil {
		return
	}
	if t.relay.draining.Err() == nil {
		t.timer.Reset(silenceTimeout)
		return
	}
	if t.drainDeadline.IsZero() {
		t.drainDeadline = time.Now().Add(t.relay.DrainTimeout)
	}
	t.timer.Reset(min(t.relay.DrainSilence, time.Until(t.drainDeadline)))
}

func (t *idleTimer) stop() {
	t.ignoreDraining()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.timer.Stop()
	t.timer = nil
}
