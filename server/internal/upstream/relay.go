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

	// A relay starts with small buffers, since a relayed Ping idles for minutes.
	firstBufferSize, fullBufferSize = 1 << 10, 32 << 10
)

// Relay passes connections to the upstream byte for byte. It is safe for concurrent use.
type Relay struct {
	// Silence ends a relay in which neither side sends anything. After Drain, DrainSilence does,
	// and DrainTimeout ends them all.
	Silence, DrainSilence, DrainTimeout time.Duration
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
	r.Silence = 20 * time.Minute // raidax holds a Ping for up to 16.
	r.draining, r.drain = context.WithCancel(context.Background())
	return r
}

// Drain lets the relays finish, within bounds.
func (r *Relay) Drain() { r.drain() }

// Run sends the bytes already received from the client, then copies in both directions until the
// upstream closes. It fails only if the upstream cannot be reached, and then has touched nothing.
func (r *Relay) Run(client *net.TCPConn, received []byte) error {
	dialing, cancel := context.WithTimeout(context.Background(), dialTimeout)
	server, err := r.node.dial(dialing, new(net.Dialer), r.AcceptTime)
	cancel()
	if err != nil {
		return err
	}
	defer server.Close()
	idle := r.watch(func() { client.Close(); server.Close() })
	defer idle.stop()

	var sending sync.WaitGroup
	sending.Go(func() {
		switch readErr, writeErr := pump(server, io.MultiReader(bytes.NewReader(received), client), idle); {
		case writeErr != nil: // The upstream has stopped reading, but its reply may be on the way.
			_, _ = io.Copy(io.Discard, client)
		case errors.Is(readErr, io.EOF):
			_ = server.CloseWrite()
		default:
			server.Close()
		}
	})
	_, _ = pump(client, server, idle)
	server.Close()
	beginLinger(client)
	sending.Wait()
	return nil
}

// pump copies with one bounded buffer, so a slow reader slows the writer at the other end.
// io.Copy would splice, at two more descriptors for each direction.
func pump(to io.Writer, from io.Reader, idle *idleTimer) (readErr, writeErr error) {
	buffer := make([]byte, firstBufferSize)
	for readErr == nil && writeErr == nil {
		var n int
		if n, readErr = from.Read(buffer); n > 0 {
			idle.restart()
			_, writeErr = to.Write(buffer[:n])
		}
		if n == firstBufferSize && len(buffer) == n {
			buffer = make([]byte, fullBufferSize)
		}
	}
	return readErr, writeErr
}

// beginLinger gives the client time to read its reply. Closing with input unread would reset it.
func beginLinger(client *net.TCPConn) {
	_ = client.CloseWrite()
	_ = client.SetReadDeadline(time.Now().Add(lingerTimeout))
}

// Refuse answers a request that could not be relayed with status 253.
func Refuse(client *net.TCPConn, received []byte, as wire.Server) {
	_ = client.SetDeadline(time.Now().Add(lingerTimeout))
	var header [wire.HeaderSize]byte
	if _, err := io.ReadFull(io.MultiReader(bytes.NewReader(received), client), header[:]); err != nil {
		return
	}
	request, _ := as.ParseHeader(header[:])
	_, _ = client.Write(request.AppendStatus(nil, wire.StatusUpstreamDown, 0))
	beginLinger(client)
	_, _ = io.Copy(io.Discard, client)
}

// idleTimer ends a relay that has gone silent or outlasts the drain.
type idleTimer struct {
	relay        *Relay
	stopWatching func() bool

	mu      sync.Mutex
	timer   *time.Timer // Nil once stopped.
	lastEnd time.Time   // Zero until the drain.
}

func (r *Relay) watch(end func()) *idleTimer {
	w := &idleTimer{relay: r, timer: time.AfterFunc(r.Silence, end)}
	w.stopWatching = context.AfterFunc(r.draining, w.restart)
	return w
}

func (w *idleTimer) restart() {
	w.mu.Lock()
	defer w.mu.Unlock()
	patience := w.relay.Silence
	if w.relay.draining.Err() != nil {
		if w.lastEnd.IsZero() {
			w.lastEnd = time.Now().Add(w.relay.DrainTimeout)
		}
		patience = min(w.relay.DrainSilence, time.Until(w.lastEnd))
	}
	if w.timer != nil {
		w.timer.Reset(patience)
	}
}

func (w *idleTimer) stop() {
	w.stopWatching()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.timer = nil
}
