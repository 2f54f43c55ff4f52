package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// address is where one NATS server is reached.
type address struct {
	url url.URL // It may hold a secret, so show only its Host.
	// tlsName is the name in the server's certificate, if that is not the URL's.
	tlsName string
}

// session is one connection to one server. Once it has ended, its calls fail at once.
type session struct {
	address address
	conn    *nats.Conn
	js      jetstream.JetStream
	ended   chan struct{}
}

// openSession connects and logs in, with what the login's files hold now.
func openSession(ctx context.Context, o *Options, to address) (*session, error) {
	login, err := loginOptions(*o)
	if err != nil {
		return nil, err
	}
	s := &session{address: to, ended: make(chan struct{})}
	dialer := &dialer{ctx: ctx, options: o, to: to}
	defer dialer.release()
	options := append(s.connectionOptions(o, dialer), login...)

	s.conn, err = nats.Connect(to.url.String(), options...)
	if errors.Is(err, nats.ErrNoServers) && dialer.failure != nil {
		err = dialer.failure // The library hides a refused connection.
	}
	if err != nil {
		return nil, plainCause(err)
	}
	s.js, err = jetstream.New(s.conn, jetstream.WithPublishAsyncTimeout(2*requestTimeout))
	if err != nil {
		s.conn.Close()
		return nil, err
	}
	return s, nil
}

func (s *session) connectionOptions(o *Options, dialer *dialer) []nats.Option {
	options := []nats.Option{
		nats.Name("beacon " + o.Name),
		nats.Timeout(requestTimeout),
		nats.SetCustomDialer(dialer),
		nats.SkipHostLookup(),
		nats.NoReconnect(), // See link.go.

		// A server that is cut off or paused closes no socket, so notice its silence.
		nats.PingInterval(time.Second),
		nats.MaxPingsOutstanding(2),

		nats.ClosedHandler(func(*nats.Conn) { close(s.ended) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			// An account need not be allowed the questions of survey.go.
			mayBeDenied := errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), systemPrefix)
			if !mayBeDenied {
				o.Logger.Warn("NATS reports an error", "server", s.address.url.Host, "error", err)
			}
		}),
	}
	if s.address.tlsName != "" {
		options = append(options, nats.Secure(&tls.Config{ServerName: s.address.tlsName, MinVersion: tls.VersionTLS12}))
	}
	return options
}

// discovered returns the other servers that this one has told of. They get the same login.
func (s *session) discovered() []address {
	_, err := s.conn.TLSConnectionState()
	isSecure := !errors.Is(err, nats.ErrConnectionNotTLS)

	var found []address
	for _, text := range s.conn.DiscoveredServers() {
		told, ok := parseURL(text)
		if !ok {
			continue
		}
		other := s.address
		other.url.Host = told.Host
		// Servers tell of each other by IP address, which a certificate seldom has.
		if !isIP(told.Hostname()) {
			other.tlsName = ""
		} else if isSecure && !isIP(s.address.url.Hostname()) {
			other.tlsName = s.address.url.Hostname()
		}
		found = append(found, other)
	}
	return found
}

func isIP(host string) bool { return net.ParseIP(host) != nil }

// plainCause words a connection's failure for the operator. The same failure gives the same words.
func plainCause(err error) error {
	op, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, nats.ErrAuthorization):
		return fmt.Errorf("the server refuses this login: %w", err)
	case errors.Is(err, nats.ErrStaleConnection):
		return errors.New("the server has stopped answering")
	case errors.Is(err, nats.ErrNoInfoReceived):
		return errors.New("what answers there is not a NATS server's port for clients")
	case errors.Is(err, nats.ErrSecureConnWanted):
		return errors.New("TLS is required here, and the server offers no TLS")
	case isNetwork && op.Timeout():
		return fmt.Errorf("no answer within %v", requestTimeout)
	case errors.Is(err, nats.ErrTLS) && isNetwork:
		return fmt.Errorf("TLS failed; the server may not accept this client's certificate: %w", op.Err)
	case errors.Is(err, nats.ErrTLS):
		return err
	case errors.Is(err, io.EOF):
		return errors.New("the other end closed the connection")
	case isNetwork:
		return op.Err // Without the addresses, of which one is new each time.
	default:
		return err
	}
}

// dialer makes the socket of one session, and lets a context interrupt the login.
type dialer struct {
	ctx     context.Context
	options *Options
	to      address

	failure error
	stops   []func() bool
}

// Dial implements nats.CustomDialer. It ignores the library's choice of a server.
func (d *dialer) Dial(_, _ string) (net.Conn, error) {
	conn, err := d.connect()
	if err != nil {
		d.failure = err
		return nil, err
	}
	d.stops = append(d.stops, context.AfterFunc(d.ctx, func() { _ = conn.Close() }))
	return conn, nil
}

// connect puts the socket under any TLS, for which a write that has timed out is the last.
func (d *dialer) connect() (net.Conn, error) {
	dial := d.dialServer
	switch {
	case d.options.InProcess != nil:
		dial = d.options.InProcess
	case d.options.builtIn != nil:
		return d.options.builtIn.file.Dial(d.ctx, d.to.url.Host, func(conn net.Conn) net.Conn { return newSocket(conn) })
	}
	conn, err := dial()
	if err != nil {
		return nil, err
	}
	return newSocket(conn), nil
}

// dialServer tries a name's addresses in a random order, since each may be another server.
func (d *dialer) dialServer() (net.Conn, error) {
	lookup, cancel := context.WithTimeout(d.ctx, requestTimeout)
	defer cancel()
	hosts, err := net.DefaultResolver.LookupHost(lookup, d.to.url.Hostname())
	if err != nil {
		return nil, err
	}
	tcp := net.Dialer{Timeout: requestTimeout / time.Duration(len(hosts))}
	var conn net.Conn
	for _, i := range rand.Perm(len(hosts)) {
		conn, err = tcp.DialContext(d.ctx, "tcp", net.JoinHostPort(hosts[i], d.to.url.Port()))
		if err == nil {
			break
		}
	}
	return conn, err
}

// release lets the socket outlive the context.
func (d *dialer) release() {
	for _, stop := range d.stops {
		stop()
	}
}
