package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/beacon/beacon/qmail/wire"
)

// ErrFallbackNotAllowed is wrapped by a Listener's error about a beacon beyond loopback that
// refuses group 22, unless Listener.Fallback or Listener.NoFallback is set.
var ErrFallbackNotAllowed = errors.New("not falling back to Ping and Peek")

// isUnknownCommand reports whether err says that the server lacks a command. Such a refusal is
// never signed, so anybody on the way can forge it.
func isUnknownCommand(err error) bool {
	return hasStatus(err, wire.StatusUnknownGroup, wire.StatusUnknownCommand)
}

// checkFallback answers a refusal of group 22. It returns nil if Ping and Peek may be sent, and
// else the error that ends the session.
func (f *follower) checkFallback(ctx context.Context, refusal *StatusError) error {
	if f.NoFallback {
		return refusal
	}
	if !f.Fallback && !f.beacon.current.Load().lastOnLoopback.Load() {
		return &fallbackError{refusal: refusal, spokeGroup22: f.spokeGroup22}
	}
	if !f.spokeGroup22 {
		return nil
	}
	// A beacon that was rolled back refuses again, so one stray refusal does not give the key away.
	_, err := f.health(ctx)
	if isUnknownCommand(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return refusal
}

// fallbackError is a refusal of group 22 that the listener may not answer with Ping and Peek.
type fallbackError struct {
	refusal      *StatusError
	spokeGroup22 bool
}

func (e *fallbackError) Unwrap() []error { return []error{ErrFallbackNotAllowed, e.refusal} }

func (e *fallbackError) Error() string {
	advice := "If its operator confirms that it is an older server"
	if e.spokeGroup22 {
		advice = "It has answered these commands before. If its operator confirms that it was rolled back"
	}
	return fmt.Sprintf("%s refused %s with status %d; %v, since they give the key to anybody who sees them on the network, and the refusal is unsigned and may be forged. "+
		"%s, reach it through an encrypted tunnel, or accept the risk with --fallback (in Go, Listener.Fallback)",
		e.refusal.Server, e.refusal.Command, e.refusal.Status, ErrFallbackNotAllowed, advice)
}
