package monitor

// TLS and plain HTTP on one port
//
// A balancer and a scraper need no secret, so they go on in plain HTTP when the port gets a certificate. A client's
// first byte says which of the two it speaks.

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	handshakeRecord = 0x16 // No method of HTTP begins with it.
	reloadInterval  = time.Second
)

// Certificate is a pair of files in PEM. It is read again while in use, so a renewal needs no restart.
type Certificate struct {
	certFile, keyFile string
	log               *slog.Logger
	current           atomic.Pointer[tls.Certificate]
	reloads           rate.Sometimes
	lastFailure       string // Guarded by reloads.
}

// LoadCertificate fails unless the files are good now.
func LoadCertificate(certFile, keyFile string, log *slog.Logger) (*Certificate, error) {
	c := &Certificate{certFile: certFile, keyFile: keyFile, log: log, reloads: rate.Sometimes{Interval: reloadInterval}}
	return c, c.load()
}

func (c *Certificate) load() error {
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return fmt.Errorf("cannot use the certificate %s with the key %s: %w", c.certFile, c.keyFile, err)
	}
	c.current.Store(&pair)
	return nil
}

// get keeps the last good pair, since a renewal replaces the files one after the other.
func (c *Certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.reloads.Do(func() {
		err := c.load()
		if err != nil && err.Error() != c.lastFailure {
			c.log.Warn("the admin port keeps its former certificate", "error", err)
		}
		c.lastFailure = fmt.Sprint(err)
	})
	return c.current.Load(), nil
}

// dualListener accepts dualConns.
type dualListener struct {
	net.Listener
	config *tls.Config
}

func newDualListener(l net.Listener, c *Certificate) dualListener {
	return dualListener{Listener: l, config: &tls.Config{GetCertificate: c.get, MinVersion: tls.VersionTLS12}}
}

func (l dualListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &dualConn{bufferedConn: bufferedConn{Conn: conn, reader: bufio.NewReader(conn)}, config: l.config}, nil
}

// dualConn becomes a TLS connection at its first read, if the client asks for that.
type dualConn struct {
	bufferedConn
	config *tls.Config
	sniff  sync.Once
	secure atomic.Pointer[tls.Conn]
}

func (c *dualConn) Read(b []byte) (int, error) {
	c.sniff.Do(func() {
		first, err := c.reader.Peek(1) // An error comes again at the read.
		if err == nil && first[0] == handshakeRecord {
			c.secure.Store(tls.Server(c.bufferedConn, c.config))
		}
	})
	return c.inner().Read(b)
}

func (c *dualConn) Write(b []byte) (int, error) { return c.inner().Write(b) }

func (c *dualConn) Close() error { return c.inner().Close() }

func (c *dualConn) inner() net.Conn {
	if secure := c.secure.Load(); secure != nil {
		return secure
	}
	return c.bufferedConn
}

type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(b []byte) (int, error) { return c.reader.Read(b) }
