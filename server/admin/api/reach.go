package api

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/member"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/server/admin"
)

// A beacon that is starting or stopping has the store's lock and no socket, mostly for a moment.
const (
	lockTimeout = 3 * time.Second
	lockRetry   = 50 * time.Millisecond
)

// Reach returns the store through the beacon that is running on it, or else opens it with opts.
func Reach(ctx context.Context, dir string, opts engine.Options) (admin.Store, error) {
	store, err := backoff.Retry(ctx, func() (admin.Store, error) {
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

func reachOnce(ctx context.Context, dir string, opts engine.Options) (admin.Store, error) {
	client, err := Dial(dir)
	if errors.Is(err, ErrNotRunning) {
		return admin.Open(ctx, dir, opts)
	}
	return client, err
}

// ExternalCoins returns the folder from which a running beacon takes its keys, if that is not the
// embedded key store and the beacon answers in time.
func ExternalCoins(ctx context.Context, dir string) (folder string, running bool) {
	ctx, cancel := context.WithTimeout(ctx, lockTimeout) // Keys can be changed beside a beacon that hangs.
	defer cancel()
	keys, err := ask(ctx, socketClient(dir), opKeyFolder, none{})
	return keys.External, !errors.Is(err, ErrNotRunning)
}

// ClusterKeys returns the way to change the keys of a cluster's member, which is through its
// running node, or nil if the store in dir is no member.
func ClusterKeys(dir string) (func(context.Context, []coins.Change) error, error) {
	membership, err := member.ReadMembership(dir)
	if errors.Is(err, engine.ErrNoStore) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if membership.Journal == "" {
		return nil, nil
	}
	client, err := Dial(dir)
	if errors.Is(err, ErrNotRunning) {
		return nil, fmt.Errorf("%s is %w %s, whose keys are changed through a running node: start this one, or use another. Nothing was changed",
			dir, member.ErrMember, membership.Name)
	}
	if err != nil {
		return nil, err
	}
	return client.changeKeys, nil
}
