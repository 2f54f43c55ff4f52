package peer

// Moves
//
// A machine that was given up for dead may come back, with the file from before its peer was moved.
// Two servers would then vote under one name, and NATS lets that happen. So the peers tell each other
// the latest address that they know of each, and one that hears of a later one for itself runs no server.
//
// A peer asks before it starts its server, and then often for as long as it misses a route, as one
// that is cut off does. One that has moved also tells its old address.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// The peers compare addresses at the first interval while a route is missing, and else at the second.
	hastyComparison  = 500 * time.Millisecond
	steadyComparison = time.Minute
)

var errMoved = errors.New("this peer has moved")

// addressBook has the latest that a peer has heard of where each is.
type addressBook struct {
	mu    sync.Mutex
	peers []Peer
}

func (b *addressBook) list() []Peer {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.peers)
}

func (b *addressBook) learn(heard []Peer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range heard {
		for i, known := range b.peers {
			if p.Name == known.Name && p.MovedAt > known.MovedAt {
				b.peers[i] = p
			}
		}
	}
}

// checkNotMoved wraps errMoved if the peer belongs at another address now.
func (s *Server) checkNotMoved() error {
	for _, p := range s.addresses.list() {
		if p.Name == s.self.Name && p.Address != s.self.Address {
			return fmt.Errorf("%w from %s to %s, and must not run at both: stop this node for good, or move the peer back with beacon cluster move on the current cluster file",
				errMoved, s.self.Address, p.Address)
		}
	}
	return nil
}

// keepComparing lasts until ctx ends.
func (s *Server) keepComparing(ctx context.Context) {
	ticks := time.NewTicker(hastyComparison)
	defer ticks.Stop()
	last := time.Now()
	for {
		select {
		case <-ticks.C:
		case <-ctx.Done():
			return
		}
		missesRoute := s.nats.Load().peersReached() < len(s.file.Peers)-1
		if missesRoute || time.Since(last) >= steadyComparison {
			s.compareAddresses(ctx)
			last = time.Now()
		}
	}
}

// compareAddresses passes over a peer that does not answer.
func (s *Server) compareAddresses(ctx context.Context) {
	var calls sync.WaitGroup
	for _, address := range append(s.file.Addresses(), s.self.MovedFrom) {
		if address == "" || address == s.self.Address {
			continue
		}
		calls.Go(func() {
			conn, err := s.file.dial(ctx, address, firstOfAddresses, unwrapped)
			if err != nil {
				return
			}
			defer conn.Close()
			s.swapAddresses(conn)
		})
	}
	calls.Wait()
}

// swapAddresses is the same at both ends.
func (s *Server) swapAddresses(conn net.Conn) {
	_ = conn.SetDeadline(time.Now().Add(dialTimeout))
	if err := json.NewEncoder(conn).Encode(s.addresses.list()); err != nil {
		return
	}
	var heard []Peer
	if err := json.NewDecoder(io.LimitReader(conn, maxFileSize)).Decode(&heard); err != nil {
		return
	}
	s.addresses.learn(heard)
}
