package client

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// The limits of the first pause before a listener reconnects, and of any pause.
const (
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 30 * time.Second
)

// newBackoff gives pauses under a limit that doubles from first to maxBackoff. Each is random,
// from half its limit to all of it, so that clients do not all return to a restarted beacon together.
func newBackoff(first time.Duration) *backoff.ExponentialBackOff {
	// Three quarters of a limit, give or take a third of that, is the upper half of the limit.
	return &backoff.ExponentialBackOff{
		InitialInterval:     first * 3 / 4,
		MaxInterval:         maxBackoff * 3 / 4,
		RandomizationFactor: 1.0 / 3,
		Multiplier:          2,
	}
}

// sleep returns ctx's error if that ends first.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
