// Package peer is the NATS server inside a beacon, and the cluster file from which all its settings
// follow. It knows nothing of what the journal holds.
//
// # Invariants
//
//   - Only the peers that the file names run a server, so the voters never change. Each keeps its name
//     for good, and a replica is only ever run under the name that made it (replica.go).
//   - A peer that hears that it has moved runs no server at its old address (moves.go).
//   - No byte of NATS's protocol is exchanged with anybody who lacks the file (credentials.go, port.go).
//   - A replica syncs every write, and is touched only under its data directory's lock.
//   - Only the store that beacon cluster init marked can found the journal, and only once. The mark is
//     in no backup and in no copy of the file, so a wiped machine never has it.
package peer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	checkInterval = 250 * time.Millisecond
	// The pause before a failed server is started again doubles between these.
	firstPause   = time.Second
	longestPause = 8 * time.Second
)

// Server is a running peer: its port, and the NATS server behind it. It starts that again whenever
// it fails, as it does on a full disk.
type Server struct {
	file      *File
	self      Peer
	dir       string
	logger    *slog.Logger
	log       *throttledLog // For the port. NATS has one of its own, so that strangers cannot drown it out.
	natsLog   *throttledLog
	listener  net.Listener
	addresses addressBook
	nats      atomic.Pointer[natsServer] // Nil between two runs.

	open      context.Context // The port's connections last as long as this.
	closePort context.CancelFunc
	jobs      sync.WaitGroup

	stopSupervising context.CancelFunc
	supervisor      sync.WaitGroup
}

// Start runs a peer on its replica in a data directory. It listens at bind, if that is not empty.
func Start(ctx context.Context, d *Dir, self Peer, bind string, logger *slog.Logger) (*Server, error) {
	listener, err := listen(ctx, self.Address, bind)
	if err != nil {
		return nil, err
	}
	dir, err := d.claimReplica(self)
	if err != nil {
		_ = listener.Close()
		return nil, err
	}
	s := &Server{
		file: d.file, self: self, dir: dir, listener: listener,
		logger: logger, log: newThrottledLog(logger), natsLog: newThrottledLog(logger),
	}
	s.addresses.peers = slices.Clone(d.file.Peers)
	s.open, s.closePort = context.WithCancel(context.Background())
	s.jobs.Go(s.accept)
	supervising, stop := context.WithCancel(context.Background())
	s.stopSupervising = stop

	s.compareAddresses(ctx)
	if err := s.checkNotMoved(); err != nil {
		s.Close()
		return nil, err
	}
	// A failure here is treated like a later one, since the disk may be full now as well.
	failure := s.startNATS()
	s.supervisor.Go(func() { s.supervise(supervising, failure) })
	s.jobs.Go(func() { s.keepComparing(supervising) })
	return s, nil
}

// Connect returns a client's connection to the server, which does not leave the process.
func (s *Server) Connect() (net.Conn, error) { return s.nats.Load().connectClient() }

// Close hands JetStream's leaderships over to the other peers, and stops the server.
func (s *Server) Close() {
	s.stopSupervising()
	s.supervisor.Wait()
	_ = s.listener.Close()
	if running := s.nats.Swap(nil); running != nil {
		running.handOver()
		running.stop()
	}
	s.closePort()
	s.jobs.Wait()
	if err := giveToOwner(s.dir); err != nil {
		s.logger.Warn("cannot give the replica's files to the owner of the data directory", "error", err)
	}
}

func (s *Server) startNATS() error {
	if err := s.checkNotMoved(); err != nil {
		return err
	}
	started, err := startNATS(s.file, s.self, s.dir, s.natsLog)
	if err != nil {
		return fmt.Errorf("it cannot start: %w", err)
	}
	s.nats.Store(started)
	return nil
}

// supervise starts the server again after each failure, until ctx ends. failure is that of the first start.
func (s *Server) supervise(ctx context.Context, failure error) {
	pause := firstPause
	for {
		began := time.Now()
		if failure == nil {
			failure = s.awaitFault(ctx)
		}
		if ctx.Err() != nil {
			return
		}
		if failed := s.nats.Swap(nil); failed != nil {
			failed.stop()
		}
		if errors.Is(failure, errMoved) {
			s.logger.Error("the built-in NATS server has stopped for good", "cause", failure)
			return
		}
		if time.Since(began) > time.Minute {
			pause = firstPause
		}
		s.logger.Error("the built-in NATS server has failed, and will be started again", "cause", failure, "replica", s.dir, "pause", pause)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		pause = min(2*pause, longestPause)
		failure = s.startNATS()
	}
}

// awaitFault returns nil only when ctx ends.
func (s *Server) awaitFault(ctx context.Context) error {
	ticks := time.NewTicker(checkInterval)
	defer ticks.Stop()
	for {
		select {
		case <-ticks.C:
		case <-ctx.Done():
			return nil
		}
		if fault := cmp.Or(s.checkNotMoved(), s.nats.Load().fault()); fault != nil {
			return fault
		}
	}
}
