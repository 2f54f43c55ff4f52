package server

import (
	"errors"
	"fmt"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail/coins"
)

// stats returns the store's figures, or nil until it is open.
func (s *Server) stats() *engine.Stats {
	if !s.ready.Load() {
		return nil
	}
	return new(s.engine.Stats())
}

// readiness says why clients should use another beacon for now, or returns nil.
func (s *Server) readiness() error { return s.readinessGiven(s.stats()) }

func (s *Server) readinessGiven(stats *engine.Stats) error {
	switch {
	case s.stopping.Load():
		return errors.New("shutting down")
	case stats == nil && s.options.OpenEngine != nil:
		return errors.New("catching up with the cluster")
	case stats == nil:
		return errors.New("replaying the log")
	case stats.Refusal != nil:
		return fmt.Errorf("refusing Tells: %w", stats.Refusal)
	}
	if err := s.retryFailedCoin(); err != nil {
		return err
	}
	return s.coins.Check()
}

// retryFailedCoin reads the coin page that failed last. That cannot be left to clients, since a balancer
// may have sent them all elsewhere, and the beacon would then never be ready again.
func (s *Server) retryFailedCoin() error {
	failure := s.coinFailure.Load()
	if failure == nil {
		return nil
	}
	_, err := s.coins.AN(failure.mailbox)
	if err != nil && !errors.Is(err, coins.ErrNotIssued) {
		return err
	}
	s.coinFailure.CompareAndSwap(failure, nil) // A failure that has come meanwhile stays.
	return nil
}
