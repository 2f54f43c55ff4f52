package api

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/beacon/beacon/engine/tokens"
)

const (
	dialTimeout = 10 * time.Second
	// silenceLimit is how long a beacon's port may say nothing. That is several heartbeats, and longer than the
	// slowest change in a cluster.
	silenceLimit = 45 * time.Second
	// scanSilenceLimit is for a reply that comes only when the whole index has been read.
	scanSilenceLimit = 30 * time.Minute
)

// Dial finds the beacon that is running on a data directory, or returns ErrNotRunning.
func Dial(dir string) (*Client, error) {
	conn, err := dialSocket(dir)
	if err != nil {
		return nil, err
	}
	return socketClient(dir), conn.Close()
}

func socketClient(dir string) *Client {
	return &Client{base: "http://beacon", dir: dir}
}

func dialSocket(dir string) (net.Conn, error) {
	var conn net.Conn
	err := withAddress(dir, func(address string) (err error) {
		conn, err = net.Dial("unix", address)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) { // A killed beacon leaves its socket.
		return nil, fmt.Errorf("%w on %s any more", ErrNotRunning, dir)
	}
	return conn, err
}

// httpClient is for one call. It follows no redirect, which could take a token elsewhere.
func (c *Client) httpClient(silence time.Duration) *http.Client {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		if c.dir != "" {
			return dialSocket(c.dir)
		}
		conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return impatientConn{Conn: conn, limit: silence}, nil
	}
	return &http.Client{
		Transport: &http.Transport{
			DialContext:         dial,
			TLSClientConfig:     &tls.Config{RootCAs: c.roots, MinVersion: tls.VersionTLS12},
			TLSHandshakeTimeout: dialTimeout,
			DisableKeepAlives:   true,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// impatientConn fails a read for which nothing comes.
type impatientConn struct {
	net.Conn
	limit time.Duration
}

func (c impatientConn) Read(b []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.limit)); err != nil {
		return 0, err
	}
	return c.Conn.Read(b)
}

// Remote says how to reach a beacon's admin port.
type Remote struct {
	URL        string
	Token      tokens.Secret
	Roots      *x509.CertPool // Nil means the system's.
	AllowPlain bool           // The token may cross a network without TLS.
}

// Connect checks the URL, and sends nothing yet. The client uses no proxy.
func Connect(r Remote) (*Client, error) {
	address, err := url.Parse(strings.TrimSpace(r.URL))
	if err != nil || (address.Scheme != "http" && address.Scheme != "https") || address.Hostname() == "" {
		return nil, errors.New("the URL must be like https://beacon.example:51011, with its scheme and the admin port")
	}
	if address.User != nil {
		return nil, errors.New("the URL cannot hold a name or a password; the token goes in --token-file")
	}
	if address.Scheme == "http" && !isLoopback(address.Hostname()) && !r.AllowPlain {
		return nil, errors.New("with http:// the token would cross the network unencrypted; use https://, or ssh -L, or choose that with --allow-plain")
	}
	path := strings.TrimSuffix(strings.TrimRight(address.EscapedPath(), "/"), prefix)
	return &Client{base: address.Scheme + "://" + address.Host + path, token: r.Token, roots: r.Roots, silenceLimit: silenceLimit}, nil
}

func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// unreachable explains why a request got no reply.
func (c *Client) unreachable(ctx context.Context, err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // The rest of it would repeat the address.
	}
	_, isUntrusted := errors.AsType[x509.UnknownAuthorityError](err)
	_, isBadCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	isNoHTTP := strings.Contains(err.Error(), "malformed HTTP")
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, ErrNotRunning):
		return err
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("cannot reach the beacon %s: %w", c.place(), err)
	case isNoHTTP && c.dir != "":
		return fmt.Errorf("the beacon that runs %s is older than this command: restart it", c.place())
	case isNoHTTP:
		return fmt.Errorf("what answers %s does not speak HTTP: give the beacon's admin port", c.place())
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("the beacon %s has no TLS: start it with --admin-cert and --admin-key", c.place())
	case isUntrusted:
		return fmt.Errorf("the certificate %s is not trusted: give it, or its authority's, with --ca-file", c.place())
	case isBadCertificate:
		return fmt.Errorf("the certificate %s is refused: %w", c.place(), err)
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%w %s: the connection was refused; check the address, and the beacon's --admin", ErrNotRunning, c.place())
	default:
		return c.brokenOff(ctx, err)
	}
}
