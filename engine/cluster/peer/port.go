package peer

// A peer's port
//
// NATS wants one port for its routes and another for its clients, and opens both itself. A peer keeps
// those on loopback, where they too ask for the cluster's certificate, and has one port of its own for
// all that comes from other machines. The first byte of a connection says what it is:
//
//	0x16   a route, which begins with a TLS handshake. Its bytes are passed on as they are.
//	'c'    a client. A TLS handshake follows, and then NATS's protocol, which goes to the server in process.
//	'a'    another peer. A TLS handshake follows, and then each tells the addresses that it knows (moves.go).

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"syscall"
	"time"
)

const (
	firstOfRoute     = 0x16
	firstOfClient    = 'c'
	firstOfAddresses = 'a'

	handshakeTimeout = 5 * time.Second
	dialTimeout      = 2 * time.Second
	acceptPause      = 100 * time.Millisecond
	// maxStrangers bounds the connections that have not shown yet that they belong to the cluster.
	maxStrangers = 128
)

// Wrapper makes the socket over which TLS runs from a TCP connection.
type Wrapper func(net.Conn) net.Conn

func unwrapped(conn net.Conn) net.Conn { return conn }

// Dial connects to the peer at an address as a client of its NATS server.
func (f *File) Dial(ctx context.Context, address string, wrap Wrapper) (net.Conn, error) {
	return f.dial(ctx, address, firstOfClient, wrap)
}

func (f *File) dial(ctx context.Context, address string, first byte, wrap Wrapper) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, withoutAddresses(err)
	}
	raw = wrap(raw)
	conn := tls.Client(raw, f.tls)
	_, err = raw.Write([]byte{first})
	if err == nil {
		err = conn.HandshakeContext(ctx)
	}
	if err == nil {
		return conn, nil
	}
	_ = raw.Close()
	if _, isForeign := errors.AsType[*tls.CertificateVerificationError](err); isForeign {
		return nil, errors.New("it has the file of another cluster")
	}
	return nil, fmt.Errorf("it does not answer as a peer does: %w", withoutAddresses(err))
}

// withoutAddresses gives the same failure the same words, which a new port each time would not.
func withoutAddresses(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

// Probe returns nil if a peer of this cluster answers at an address.
func (f *File) Probe(ctx context.Context, address string) error {
	conn, err := f.Dial(ctx, address, unwrapped)
	if err != nil {
		return fmt.Errorf("%s: %w", address, err)
	}
	_ = conn.Close() // The handshake was the answer.
	return nil
}

// listen opens a peer's port at bind, or else at its address. A name may mean loopback on its own
// machine, so a peer that has one listens on every interface.
func listen(ctx context.Context, address, bind string) (net.Listener, error) {
	host, port, _ := net.SplitHostPort(address) // It has been parsed.
	isName := net.ParseIP(host) == nil && !isLoopback(address)
	if bind == "" && isName {
		if isAnotherMachine(ctx, host) {
			return nil, notThisMachine(address)
		}
		bind = ":" + port
	}
	bind = cmp.Or(bind, address)
	listener, err := net.Listen("tcp", bind)
	switch {
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return nil, notThisMachine(bind)
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("the peer's address %s is in use: each node needs its own --node, which is not its --listen or --admin", bind)
	case err != nil:
		return nil, fmt.Errorf("cannot open the peer's port: %w", err)
	}
	return listener, nil
}

func notThisMachine(address string) error {
	return fmt.Errorf("%s is not an address of this machine: give its own as --node, or behind NAT add --node-listen", address)
}

// isAnotherMachine is false for a name that cannot be looked up, as it may not be just after a boot.
func isAnotherMachine(ctx context.Context, name string) bool {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	hosts, err := net.DefaultResolver.LookupHost(ctx, name)
	return err == nil && !slices.ContainsFunc(hosts, isOwnAddress)
}

func isOwnAddress(ip string) bool {
	trial, err := net.ListenPacket("udp", net.JoinHostPort(ip, "0"))
	if err == nil {
		_ = trial.Close()
	}
	return !errors.Is(err, syscall.EADDRNOTAVAIL)
}

// accept serves the port until it is closed.
func (s *Server) accept() {
	var strangers lobby
	for {
		conn, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptPause) // It is out of descriptors.
			continue
		}
		admit := strangers.add(conn)
		s.jobs.Go(func() { s.serve(conn, admit) })
	}
}

// serve calls admit once the other end has shown that it belongs to the cluster, or has gone.
func (s *Server) serve(conn net.Conn, admit func()) {
	defer admit()
	defer conn.Close()
	stopWatching := context.AfterFunc(s.open, func() { _ = conn.Close() })
	defer stopWatching()

	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout)) // It fails only on a closed connection, as the read then does.
	var first [1]byte
	if _, err := io.ReadFull(conn, first[:]); err != nil {
		return
	}
	switch first[0] {
	case firstOfRoute:
		s.serveRoute(conn, admit)
	case firstOfClient:
		s.serveOverTLS(conn, admit, s.serveClient)
	case firstOfAddresses:
		s.serveOverTLS(conn, admit, s.swapAddresses)
	default:
		s.log.warn("closed a connection to the peers' port that is not from a node; clients belong on the --listen port", "from", conn.RemoteAddr().String())
	}
}

// serveRoute leaves the handshake to NATS, which ends the connection if that fails or takes too long.
// So a route that outlasts that time is one of the cluster's.
func (s *Server) serveRoute(conn net.Conn, admit func()) {
	inner, err := s.nats.Load().connectRoute()
	if err != nil {
		return // The server is between two runs. The other peer tries again.
	}
	defer inner.Close()
	if _, err := inner.Write([]byte{firstOfRoute}); err != nil {
		return
	}
	outlasted := time.AfterFunc(handshakeTimeout+time.Second, admit)
	defer outlasted.Stop()
	relay(conn, inner)
}

func (s *Server) serveOverTLS(raw net.Conn, admit func(), serve func(net.Conn)) {
	conn := tls.Server(raw, s.file.tls)
	if err := conn.Handshake(); err != nil {
		s.log.warn("refused a connection that lacks this cluster's file", "from", raw.RemoteAddr().String(), "error", err)
		return
	}
	admit()
	serve(conn)
}

func (s *Server) serveClient(conn net.Conn) {
	inner, err := s.Connect()
	if err != nil {
		return // As for a route.
	}
	defer inner.Close()
	relay(conn, inner)
}

// relay copies both ways until either end closes.
func relay(outer, inner net.Conn) {
	_ = outer.SetDeadline(time.Time{})
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.Copy(inner, outer)
		_ = inner.Close()
	}()
	_, _ = io.Copy(outer, inner)
	_ = outer.Close()
	<-done
}
