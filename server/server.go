// Package server answers a beacon's clients over TCP from an engine.
//
// A few loops share one epoll set. A loop reads and answers whatever is ready, submits the Tells
// and acks among it, and then leads their commit itself, while the other loops go on serving every
// connection. Replies to writes and to parked polls are sent by the goroutine that committed.
// So a request costs one read, one write and no hand-off, and a parked poll holds neither a
// goroutine nor a buffer.
//
// A server starts in two steps, because an upstream's clients cannot wait for a replay:
//
//	s, err := server.Listen(options) // binds and relays; touches no file
//	err = s.Open(ctx)                // opens the store, then answers
//	err = s.Close()
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/qmail/wire"
	"github.com/beacon/beacon/server/internal/limit"
	"github.com/beacon/beacon/server/internal/monitor"
	"github.com/beacon/beacon/server/internal/poller"
	"github.com/beacon/beacon/server/internal/upstream"
)

// Server is a beacon on the network. It needs Linux.
type Server struct {
	options Options
	wire    wire.Server
	started time.Time

	// Open sets these two before ready; nothing reads them until then.
	engine *engine.Engine
	coins  *coins.Folder
	ready  atomic.Bool

	closing, stopping atomic.Bool // Close has been called; it has stopped serving.

	poller   *poller.Poller
	loops    loops
	listener listener
	admin    *monitor.Server
	relay    *upstream.Relay // Nil without an upstream, like gate.
	gate     *gate
	conns    connTable
	sweeps   atomic.Uint32 // The clock of connection deadlines.

	descriptors              descriptors
	sockets                  limit.Budget
	replyBytes, requestBytes limit.Budget
	replyShares              *replyShares
	scans                    scanMemory
	peers                    limit.Peers
	qmailRate, beaconRate    *limit.Rate
	share                    *limit.Share
	allowance                *limit.Allowance
	ackLimit                 *limit.Acks

	log           limit.Log
	metrics       *metricSet
	nonDeliveries nonDeliveryRing
	coinFailure   atomic.Pointer[coinFailure]

	lastRelays                      lastRelays
	stopSweeping                    chan struct{}
	openConns, openRelays, routines sync.WaitGroup
}

// EmbeddedCoins returns the coin folder inside a data directory.
func EmbeddedCoins(data string) string { return filepath.Join(data, "coins") }

// Listen binds the server's ports and changes nothing on disk. It relays at once; the beacon's own
// commands wait for Open. The caller must Close the server, whatever Open returns.
func Listen(o Options) (*Server, error) {
	s, err := newServer(o)
	if err != nil {
		return nil, err
	}
	if err := s.bind(); err != nil {
		return nil, err
	}
	s.start()
	return s, nil
}

func newServer(o Options) (*Server, error) {
	o.fillDefaults()
	s := &Server{options: o, started: time.Now(), stopSweeping: make(chan struct{}), lastRelays: newLastRelays()}
	s.wire = wire.Server{RAIDA: o.RAIDA, RefuseLegacy: o.Legacy == LegacyOff, ContinueLegacyCounter: o.ContinueLegacyCounter}
	openFiles, err := poller.DescriptorLimit()
	if err != nil {
		return nil, err
	}
	if s.descriptors, err = shareDescriptors(openFiles, o.Upstream != ""); err != nil {
		return nil, err
	}
	if o.Coins != "" {
		if s.coins, err = coins.OpenFolder(o.Coins); err == nil {
			err = s.coins.Check()
		}
		if err != nil {
			return nil, fmt.Errorf("%w; check --coins", err)
		}
	}
	if o.Upstream != "" {
		node := upstream.NewNode(o.Upstream)
		s.relay, s.gate = upstream.NewRelay(node), newGate(node, s.descriptors.gate)
		if o.RateLimit > 0 {
			s.gate.maxPerSender = maxGatedTellsPerSender
		}
	}
	s.conns = newConnTable(s.descriptors.limit)
	s.sockets.Max, s.peers.Max = s.descriptors.sockets, o.MaxConnectionsPerAddress
	if o.MemoryLimit > 0 {
		s.keepWithin(o.MemoryLimit)
	}
	s.replyBytes.Max, s.requestBytes.Max = int(o.BufferSize), int(o.BufferSize)
	s.replyShares = newReplyShares(&o)
	s.peers.MaxRequestBytes = o.requestShare()
	s.qmailRate, s.beaconRate = limit.NewRate(o.RateLimit), limit.NewRate(o.RateLimit)
	if o.RateLimit > 0 {
		s.share = limit.NewShare(s.now)
	}
	s.allowance = newAllowance(&o)
	s.ackLimit = newAckLimit(&o)
	s.log.Logger = o.Logger
	s.metrics = newMetricSet()
	return s, nil
}

func (s *Server) bind() (err error) {
	if s.poller, err = poller.New(); err != nil {
		return err
	}
	if s.listener.socket, s.listener.addr, err = s.listen(); err != nil {
		s.poller.Close()
		return listenError("--listen", s.options.Listen, err)
	}
	err = errors.Join(s.options.checkUpstream(s.listener.addr), s.poller.Add(s.listener.socket, listenerTag))
	if err == nil && s.options.Admin != "" {
		if s.admin, err = monitor.Listen(s.options.Admin, s.writeMetrics, s.readiness); err != nil {
			err = listenError("--admin", s.options.Admin, err)
		}
	}
	if err != nil {
		s.listener.socket.Close()
		s.poller.Close()
	}
	return err
}

func (s *Server) listen() (poller.Socket, netip.AddrPort, error) {
	if s.options.Listener != nil {
		return poller.Adopt(s.options.Listener, s.options.socketUnsentBytes())
	}
	return poller.Listen(s.options.Listen, s.options.socketUnsentBytes())
}

func listenError(flag, address string, err error) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("cannot listen on %s: the port is in use; stop what holds it, or choose another with %s", address, flag)
	}
	if op := new(net.OpError); errors.As(err, &op) {
		err = op.Err
	}
	return fmt.Errorf("cannot listen on %s: %w; check %s", address, err, flag)
}

func (s *Server) start() {
	s.loops.start(s.poller, s.handle)
	s.routines.Go(s.sweepUntilStopped)
}

// handle serves one pass of a loop. All its writes share a commit.
func (s *Server) handle(events []poller.Event) {
	submitted := false
	for _, e := range events {
		if e.Tag == listenerTag {
			submitted = s.accept() || submitted
		} else if c := s.conns.get(e.Socket); c != nil && c.tag == e.Tag {
			news := socketReady
			if e.HungUp {
				news |= hungUp
			}
			submitted = c.signal(news) || submitted
		}
	}
	// Writes that queue behind a commit are in no hurry. Waking for each of them alone would cost a
	// switch of thread apiece, and take the processor from the commit that they wait for.
	if submitted && !s.engine.Commit() && len(events) < poller.FullPass {
		poller.Pause(gatherFor)
	}
}

// Open opens the store, replays it and starts to answer. It must return before Close is called.
func (s *Server) Open(ctx context.Context) error {
	o := s.options.Engine
	o.RAIDA, o.Logger, o.MaxOpenFiles, o.OnCommit = &s.options.RAIDA, s.options.Logger, s.descriptors.store, s.observeCommit
	open := s.options.OpenEngine
	if open == nil {
		open = engine.Open
	}
	e, err := open(ctx, s.options.Data, o)
	if err != nil {
		return err
	}
	if s.coins == nil {
		dir := EmbeddedCoins(s.options.Data)
		if err = os.MkdirAll(dir, 0o700); err == nil {
			s.coins, err = coins.OpenFolder(dir)
		}
		if err != nil {
			return errors.Join(err, e.Close())
		}
	}
	s.coins.SetCacheSize(cmp.Or(s.options.CoinCache, coins.DefaultCacheSize))
	s.engine = e
	s.ready.Store(true)
	for c := range s.conns.all {
		c.nudge(lookAgain)
	}
	return nil
}

// Engine returns the server's store once Open has succeeded. The server closes it.
func (s *Server) Engine() *engine.Engine { return s.engine }

// Addr is the address that clients connect to.
func (s *Server) Addr() netip.AddrPort { return s.listener.addr }

// AdminAddr is the address of the HTTP endpoints, or the zero value if they are off.
func (s *Server) AdminAddr() netip.AddrPort {
	if s.admin == nil {
		return netip.AddrPort{}
	}
	return s.admin.Addr()
}

// Close stops accepting, answers the parked polls, finishes the writes in flight and closes the
// store. Then, with ports and store free for a successor, it waits for the relays to finish.
//
// A server that was given its Listener waits for the relays first, and serves meanwhile.
func (s *Server) Close() (err error) {
	if s.closing.Swap(true) {
		return nil
	}
	if s.options.Listener != nil && s.relay != nil {
		s.serveUntilRelaysEnd()
	}
	s.stopping.Store(true)
	s.share.Stop()
	s.listener.close()
	if s.relay != nil {
		s.relay.Drain()
	}
	if s.ready.Load() {
		s.engine.EndWatches()
	}
	for c := range s.conns.all {
		c.nudge(lookAgain)
	}
	s.openConns.Wait()

	close(s.stopSweeping)
	s.loops.stop()
	s.routines.Wait()
	s.poller.Close()
	if s.admin != nil {
		s.admin.Close()
	}
	if s.ready.Load() {
		err = s.engine.Close()
	}
	s.openRelays.Wait()
	return err
}

// now is monotonic, and half the cost of time.Now.
func (s *Server) now() time.Duration { return time.Since(s.started) }
