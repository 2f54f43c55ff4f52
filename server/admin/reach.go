package admin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/beacon/beacon/engine"
)

// A beacon that is starting or stopping has the store's lock and no socket, mostly for a moment.
const (
	lockTimeout = 3 * time.Second
	lockRetry   = 50 * time.Millisecond
)

// Reach returns the store through the beacon that is running on it, or else opens it with opts.
func Reach(ctx context.Context, dir string, opts engine.Options) (Store, error) {
	store, err := backoff.Retry(ctx, func() (Store, error) {
		store, err := reachOnce(ctx, dir, opts)
		if errors.Is(err, engine.ErrLocked) {
			return nil, err
		}
		return store, backoff.Permanent(err)
	}, backoff.WithBackOff(backoff.NewConstantBackOff(lockRetry)), backoff.WithMaxElapsedTime(lockTimeout))
	if errors.Is(err, engine.ErrLocked) {
		return nil, fmt.Errorf("%s is in use by another command, or by a beacon that is not ready yet: try again when that is done", dir)
	}
	return store, err
}

func reachOnce(ctx context.Context, dir string, opts engine.Options) (Store, error) {
	client, err := Dial(dir)
	if errors.Is(err, ErrNotRunning) {
		return Open(ctx, dir, opts)
	}
	return client, err
}

// ExternalCoins returns the folder from which a running beacon takes its keys, if that is not the
// embedded key store and the beacon answers in time.
func ExternalCoins(ctx context.Context, dir string) (folder string, running bool) {
	ctx, cancel := context.WithTimeout(ctx, lockTimeout) // Keys can be changed beside a beacon that hangs.
	defer cancel()
	folder, err := call[string](ctx, &Client{dir: dir}, request{Operation: opCoins}, nil)
	return folder, !errors.Is(err, ErrNotRunning)
}

// KeyStoreInUse returns the folder of the embedded key store, unless there is none or a running
// beacon has another.
func KeyStoreInUse(ctx context.Context, dir string) string {
	external, _ := ExternalCoins(ctx, dir)
	if external != "" {
		return ""
	}
	return embeddedCoins(dir)
}

// embeddedCoins returns the folder of the embedded key store, or "" if there is none.
func embeddedCoins(dir string) string {
	folder := engine.CoinsDir(dir)
	if _, err := os.Stat(folder); err != nil {
		return ""
	}
	return folder
}
