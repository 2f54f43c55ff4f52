package server

import (
	"errors"
	"fmt"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail/coins"
)

// stats returns the store's, or nil until it is open.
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
	// The page that failed is tried again here, since clients may have been sent elsewhere.
	if failure := s.coinFailure.Load(); failure != nil {
		if _, err := s.coins.AN(failure.mailbox); err != nil && !errors.Is(err, coins.ErrNotIssued) {
			return err
		}
		s.coinFailure.CompareAndSwap(failure, nil)
	}
	return s.coins.Check()
}
