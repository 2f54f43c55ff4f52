package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// Options configure a Server.
type Options struct {
	// Data is the data directory.
	Data string
	// Coins is a coin folder, which must exist. Empty means the one in the data directory.
	Coins string
	// CoinCache is the memory for ANs in bytes. Zero means coins.DefaultCacheSize.
	CoinCache int64
	// CoinsBehind, which may be nil, reports whether the folder may lack coins that are issued. One
	// that it lacks then gets a status that is worth a retry. It must not block.
	CoinsBehind func() bool
	RAIDA       qmail.RAIDA
	// Listen and Admin are TCP addresses, in which port 0 picks a free one. An empty Admin turns
	// the HTTP endpoints off.
	Listen, Admin string
	// Listener takes the place of Listen, and the server closes it. It is for a socket that another
	// process keeps open across restarts, as systemd does.
	Listener *net.TCPListener
	// Upstream is the address of the RAIDA server that gets all other commands and admits Tells.
	Upstream string

	// MaxHold is the longest that a poll stays parked. Zero means 15 minutes.
	MaxHold time.Duration
	// RateLimit is the requests a second that each mailbox may make in each command group.
	// With it goes a share of the server's time, beyond which they queue, and a share of the
	// buffers for replies. Zero means none of these limits.
	RateLimit int
	// DailyAllowance is the deliveries that each sender may make in a day, with 1,000 bytes of log
	// for each. Zero means DefaultDailyAllowance. There is no limit if it is negative, or RateLimit is zero.
	// A mailbox that has sent ten times as many acks in a day may send more from only 16 devices.
	DailyAllowance int
	// MaxConnectionsPerAddress does not apply to loopback. With it goes a share of the buffers for
	// requests. Zero means neither limit.
	MaxConnectionsPerAddress int
	// ProxyFrom lists the load balancers. Their connections, and no others, may begin with a header
	// of the PROXY protocol, which names the client.
	ProxyFrom []netip.Prefix
	// MemoryLimit is all that the process may use, in bytes, or zero. It bounds the connections, what
	// their sockets hold, and the reads at a time. The caches and buffers have sizes of their own.
	MemoryLimit int64
	// BufferSize is the memory in bytes for replies that clients have not taken, in sockets too, and
	// again for large or pipelined requests. Zero means DefaultBufferSize.
	BufferSize int64
	// Legacy is LegacyAuto if empty.
	Legacy Legacy
	// ContinueLegacyCounter is explained in package wire.
	ContinueLegacyCounter bool

	// Engine configures the store. The server sets its RAIDA, Logger, MaxOpenFiles and OnCommit.
	Engine engine.Options
	// OpenEngine, if it is not nil, takes the place of engine.Open, as it does to join a cluster.
	OpenEngine func(ctx context.Context, dir string, opts engine.Options) (*engine.Engine, error)
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
	// Version and DroppedLogLines, which may be nil, are only shown in the metrics.
	Version         string
	DroppedLogLines func() uint64
}

// DefaultBufferSize is that of Options.BufferSize.
const DefaultBufferSize = 64 << 20

func (o *Options) fillDefaults() {
	o.MaxHold = cmp.Or(o.MaxHold, 15*time.Minute)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.BufferSize = cmp.Or(o.BufferSize, DefaultBufferSize)
	o.DailyAllowance = cmp.Or(o.DailyAllowance, DefaultDailyAllowance)
	o.Version = cmp.Or(o.Version, "unknown")
	o.Engine.ReapInterval = cmp.Or(o.Engine.ReapInterval, engine.DefaultReapInterval)
	o.Engine.MaxTellsPerMailbox = cmp.Or(o.Engine.MaxTellsPerMailbox, engine.DefaultMaxTellsPerMailbox)
	o.Engine.MaxParkedPerMailbox = cmp.Or(o.Engine.MaxParkedPerMailbox, engine.DefaultMaxParkedPerMailbox)
}

// checkUpstream refuses an upstream to which a relay could never succeed.
func (o *Options) checkUpstream(bound netip.AddrPort) error {
	if o.Upstream == "" {
		if o.Legacy == LegacyUpstream {
			return errors.New("there is no upstream to relay Ping and Peek to; give its address with --upstream")
		}
		return nil
	}
	upstream, err := net.ResolveTCPAddr("tcp", o.Upstream)
	if err != nil {
		return fmt.Errorf("cannot use the upstream %s: %w", o.Upstream, err)
	}
	local := upstream.IP == nil || upstream.IP.IsUnspecified()
	same := local || upstream.AddrPort().Addr().Unmap() == bound.Addr().Unmap() ||
		bound.Addr().IsUnspecified() && isOwn(upstream.IP)
	if same && upstream.Port == int(bound.Port()) {
		return fmt.Errorf("the upstream %s is this beacon itself; give the RAIDA server's address", o.Upstream)
	}
	return nil
}

func isOwn(ip net.IP) bool {
	addrs, _ := net.InterfaceAddrs() // A sandbox may hide them, and then only loopback is known.
	return ip.IsLoopback() || slices.ContainsFunc(addrs, func(a net.Addr) bool {
		own, ok := a.(*net.IPNet)
		return ok && own.IP.Equal(ip)
	})
}

// The limits that have no option. docs/server.md states them.
const (
	maxGatedTells = 1024
	// The gate takes the Tells' questions in turn, so a sender's share of it is that of these places.
	// Questions that it refuses cost no allowance.
	maxGatedTellsPerSender = 64

	// stepsPerTurn and acceptsPerTurn keep one busy socket from holding a loop.
	stepsPerTurn   = 64
	acceptsPerTurn = 64
	acceptBackOff  = 50 * time.Millisecond

	// gatherFor is how long a loop whose writes must wait anyway lets more requests gather.
	gatherFor = 200 * time.Microsecond
)

// descriptors is how the process's limit is shared out, so that clients cannot starve the store.
type descriptors struct {
	limit   int
	store   int // The log and the index.
	gate    int // Questions to the upstream's gate.
	sockets int // Clients, and the upstream ends of relays.
	relays  int // The part of sockets that accepting leaves for relays.
}

func shareDescriptors(limit int, upstream bool) (descriptors, error) {
	const least, most = 64, 1 << 22
	if limit < least {
		return descriptors{}, fmt.Errorf("the process may open only %d files and needs %d; raise the limit (ulimit -n)", limit, least)
	}
	d := descriptors{limit: min(limit, most)}
	d.store = min(max(d.limit/8, 48), 2048)
	own := min(d.limit/8, 64) // Standard streams, listeners, coin pages, the admin and control ports.
	if upstream {
		d.gate, d.relays = min(d.limit/32, 64), d.limit/32
	}
	d.sockets = d.limit - d.store - own - d.gate
	return d, nil
}
