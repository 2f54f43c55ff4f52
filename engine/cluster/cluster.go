// Package cluster lets several engines be one beacon, with a NATS JetStream stream as their
// replicated journal. Init founds a journal from a store. Open then makes a directory a member:
//
//	c, err := cluster.Connect(ctx, cluster.Options{URLs: "nats://a,nats://b,nats://c", Name: "raida11"})
//	...
//	e, keys, err := c.Open(ctx, dir, engine.Options{}, cluster.Node{Name: "one", KeysDir: coinsDir})
//
// Close the engine before the Cluster. docs/cluster.md says what is promised.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	requestTimeout = 2 * time.Second
	retryPause     = 200 * time.Millisecond
	// patience outlasts the replacement of a JetStream leader.
	patience = 20 * time.Second
)

// Options say how to reach a cluster's NATS servers.
type Options struct {
	URLs string // Separated by commas. They may hold a user and a password, or a token.
	Name string // Of the cluster: 1 to 32 letters, digits, "-" and "_".

	User, Password, Token string

	// Each of these is a regular file of at most 1 MiB.
	CredentialsFile   string // A NATS .creds file.
	NKeyFile          string // An NKey seed.
	CAFile            string // The authorities to trust. It makes TLS required.
	CertFile, KeyFile string // This client's certificate.

	// Wait has Connect and Open wait for servers that cannot be reached, for as long as their context lasts.
	Wait   bool
	Logger *slog.Logger // Nil logs nothing. No secret is ever logged.
}

// Cluster is a connection to a cluster's NATS servers.
type Cluster struct {
	name   string
	wait   bool
	logger *slog.Logger
	conn   *nats.Conn
	js     jetstream.JetStream

	life    context.Context // Ends with Close.
	end     func()
	workers *sync.WaitGroup
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,32}$`)

// Check finds what is wrong with the name or the URLs. Its error never shows a secret.
func (o *Options) Check() error {
	if !namePattern.MatchString(o.Name) {
		return fmt.Errorf(`a cluster's name is 1 to 32 letters, digits, "-" and "_", not %q`, o.Name)
	}
	if (o.CertFile == "") != (o.KeyFile == "") {
		return errors.New("a client certificate for NATS needs both its file and its key's")
	}
	_, err := o.hosts()
	return err
}

// hosts is the URLs without their secrets.
func (o *Options) hosts() (string, error) {
	var hosts []string
	for i, text := range strings.Split(o.URLs, ",") {
		if text = strings.TrimSpace(text); text == "" {
			continue
		} else if !strings.Contains(text, "://") {
			text = "nats://" + text
		}
		u, err := url.Parse(text)
		// A password with a comma or a slash in it falls apart into what looks like hosts and paths.
		if err != nil || u.Hostname() == "" || u.Scheme != "nats" && u.Scheme != "tls" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
			return "", fmt.Errorf("NATS URL %d is not like nats://HOST:4222 or tls://HOST:4222; in a password, write , / ? # @ and %% as %%XX", i+1)
		}
		hosts = append(hosts, u.Host)
	}
	if len(hosts) == 0 {
		return "", errors.New("no NATS URL is given")
	}
	return strings.Join(hosts, ", "), nil
}

// Connect reaches the NATS servers, and from then on reconnects by itself.
func Connect(ctx context.Context, o Options) (*Cluster, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	c := &Cluster{name: o.Name, wait: o.Wait, logger: cmp.Or(o.Logger, slog.New(slog.DiscardHandler))}
	options, err := c.natsOptions(o)
	if err != nil {
		return nil, err
	}
	hosts, _ := o.hosts()
	for complained := (time.Time{}); ; {
		if c.conn, err = nats.Connect(o.URLs, options...); err == nil {
			break
		}
		_, network := errors.AsType[net.Error](err)
		if !o.Wait || !network && !errors.Is(err, nats.ErrNoServers) || strings.Contains(err.Error(), "tls") {
			return nil, fmt.Errorf("cannot connect to NATS at %s: %w", hosts, err)
		}
		if time.Since(complained) >= time.Minute {
			complained = time.Now()
			c.logger.Warn("waiting for NATS", "servers", hosts, "error", err)
		}
		if !pause(ctx) {
			return nil, ctx.Err()
		}
	}
	if c.js, err = jetstream.New(c.conn, jetstream.WithPublishAsyncTimeout(2*requestTimeout)); err != nil {
		c.conn.Close()
		return nil, err
	}
	c.life, c.end = context.WithCancel(context.Background())
	c.workers = new(sync.WaitGroup)
	return c, nil
}

func (c *Cluster) natsOptions(o Options) ([]nats.Option, error) {
	options := []nats.Option{
		nats.Name("beacon " + o.Name), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(retryPause / 2), nats.ReconnectJitter(retryPause/2, retryPause/2), nats.Timeout(requestTimeout),
		// A server that is cut off or paused closes no socket.
		nats.PingInterval(time.Second), nats.MaxPingsOutstanding(2), nats.FlusherTimeout(requestTimeout), nats.ReconnectOnFlusherError(),
		nats.ReconnectBufSize(-1), // What cannot be sent now must fail now, and not arrive later.
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { c.logger.Warn("lost the connection to NATS", "error", err) }),
		nats.ReconnectHandler(func(conn *nats.Conn) { c.logger.Info("connected to NATS again", "server", conn.ConnectedAddr()) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			c.logger.Warn("NATS reports an error", "error", err)
		}),
		nats.UserInfo(o.User, o.Password), nats.Token(o.Token),
	}
	login, err := loginFileOptions(o)
	return append(options, login...), err
}

// Close sends what is waiting, if it can, and disconnects.
func (c *Cluster) Close() {
	c.end()
	c.workers.Wait()
	_ = c.conn.FlushTimeout(retryPause)
	c.conn.Close()
}

func pause(ctx context.Context) bool {
	select {
	case <-time.After(retryPause):
		return true
	case <-ctx.Done():
		return false
	}
}

// request repeats a request of JetStream's API for as long as JetStream has no leader to answer it.
func (c *Cluster) request(ctx context.Context, do func(context.Context) error) error {
	for start, complained := time.Now(), false; ; {
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		err := do(attempt)
		cancel()
		if err == nil || !isTransient(err) {
			return err
		}
		late := time.Since(start) >= patience
		if late && !c.wait {
			return fmt.Errorf("JetStream does not answer; it must be enabled for this account, and have most of its servers up: %w", err)
		} else if late && !complained {
			complained = true
			c.logger.Warn("waiting for JetStream; it must be enabled for this account, and have most of its servers up", "error", err)
		}
		if !pause(ctx) {
			return ctx.Err()
		}
	}
}

// JetStream's error codes.
const (
	codeNoPeers       jetstream.ErrorCode = 10005
	codeUnavailable   jetstream.ErrorCode = 10008
	codeOverlap       jetstream.ErrorCode = 10065
	codeWrongSequence jetstream.ErrorCode = 10071
	codeNotClustered  jetstream.ErrorCode = 10074
	codeOffline       jetstream.ErrorCode = 10118
	codeInFlight      jetstream.ErrorCode = 10164
)

func codeOf(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	return 0
}

func isTransient(err error) bool {
	for _, transient := range []error{
		context.DeadlineExceeded, nats.ErrNoResponders, nats.ErrTimeout, nats.ErrReconnectBufExceeded, nats.ErrDisconnected,
		jetstream.ErrNoStreamResponse, jetstream.ErrAsyncPublishTimeout, errBehind,
	} {
		if errors.Is(err, transient) {
			return true
		}
	}
	code := codeOf(err)
	return code == codeUnavailable || code == codeOffline || code == codeInFlight
}

// every runs a job at each tick and each nudge, until Close.
func (c *Cluster) every(interval time.Duration, nudges <-chan struct{}, job func(context.Context)) {
	c.workers.Go(func() {
		ticks := time.NewTicker(interval)
		defer ticks.Stop()
		for {
			select {
			case <-ticks.C:
			case <-nudges:
			case <-c.life.Done():
				return
			}
			job(c.life)
		}
	})
}
