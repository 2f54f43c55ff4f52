package admin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/server"
)

// A beacon that is starting or stopping has the store's lock and no socket, mostly for a moment.
const (
	lockPatience = 3 * time.Second
	lockRetry    = 50 * time.Millisecond
)

// Reach returns the store through the beacon that is running on it, or else opens it with opts.
func Reach(ctx context.Context, dir string, opts engine.Options) (Store, error) {
	for start := time.Now(); time.Since(start) < lockPatience && ctx.Err() == nil; time.Sleep(lockRetry) {
		if client, err := Dial(dir); !errors.Is(err, ErrNotRunning) {
			return client, err
		}
		if local, err := Open(ctx, dir, opts); !errors.Is(err, engine.ErrLocked) {
			return local, err
		}
	}
	return nil, fmt.Errorf("%s is in use by another command, or by a beacon that is not ready yet: try again when that is done", dir)
}

// ExternalCoins returns the folder from which a running beacon takes its keys, if that is not the
// embedded key store and the beacon will say so.
func ExternalCoins(ctx context.Context, dir string) (folder string, running bool) {
	ctx, cancel := context.WithTimeout(ctx, lockPatience) // Keys can be changed beside a beacon that hangs.
	defer cancel()
	folder, err := call[string](ctx, &Client{dir}, request{Operation: opCoins}, nil)
	return folder, !errors.Is(err, ErrNotRunning)
}

// KeyStoreInUse returns the folder of the embedded key store, unless there is none or a running
// beacon has another.
func KeyStoreInUse(ctx context.Context, dir string) string {
	external, _ := ExternalCoins(ctx, dir)
	if _, err := os.Stat(server.EmbeddedCoins(dir)); err != nil || external != "" {
		return ""
	}
	return server.EmbeddedCoins(dir)
}
