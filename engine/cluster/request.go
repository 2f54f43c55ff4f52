package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	requestTimeout = 2 * time.Second
	retryPause     = 200 * time.Millisecond
	// electionTimeout outlasts the replacement of a JetStream leader.
	electionTimeout = 20 * time.Second

	noTimeLimit time.Duration = 0
)

// errBehind marks an answer that is worth asking for again, since another replica may give it.
var errBehind = errors.New("the replica that answered is behind")

// retry repeats an attempt until it succeeds, fails with a backoff.Permanent error, or has been
// tried for the time limit.
func retry[T any](ctx context.Context, limit time.Duration, attempt func() (T, error)) (T, error) {
	result, err := backoff.Retry(ctx, attempt, backoff.WithBackOff(backoff.NewConstantBackOff(retryPause)), backoff.WithMaxElapsedTime(limit))
	if err != nil && ctx.Err() != nil {
		return result, ctx.Err() // Callers look for this, and the library returns the context's cause.
	}
	return result, err
}

// request repeats a request of JetStream's API while JetStream has no leader to answer it. After
// electionTimeout it gives up, unless the cluster was told to wait.
func request[T any](ctx context.Context, c *Cluster, do func(context.Context) (T, error)) (T, error) {
	attempt := func() (T, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		result, err := do(ctx)
		err = c.link.explain(err)
		if err == nil {
			return result, nil
		}
		if !isTransient(err) {
			return result, backoff.Permanent(err)
		}
		err = whyUnanswered(err)
		c.onWait(err)
		return result, err
	}
	defer c.onWait(nil)
	result, err := retry(ctx, electionTimeout, attempt)
	if !isTransient(err) || ctx.Err() != nil {
		return result, err
	}
	if !c.wait {
		return result, err
	}
	c.logger.Warn("waiting for JetStream", "error", err)
	return retry(ctx, noTimeLimit, attempt)
}

func whyUnanswered(err error) error {
	if isDisconnected(err) {
		return err
	}
	return fmt.Errorf("JetStream does not answer; it must be enabled for this account, and have most of its servers up: %w", err)
}

// JetStream's error codes.
const (
	codeNoPeers       jetstream.ErrorCode = 10005
	codeUnavailable   jetstream.ErrorCode = 10008
	codeOverlap       jetstream.ErrorCode = 10065
	codeWrongSequence jetstream.ErrorCode = 10071
	codeNotClustered  jetstream.ErrorCode = 10074
	codeOffline       jetstream.ErrorCode = 10118
	codeInFlight      jetstream.ErrorCode = 10164
)

// codeOf is zero for an error that is not from JetStream's API.
func codeOf(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	return 0
}

var transientErrors = []error{
	context.DeadlineExceeded,
	nats.ErrNoResponders,
	nats.ErrTimeout,
	nats.ErrDisconnected,
	jetstream.ErrNoStreamResponse,
	jetstream.ErrAsyncPublishTimeout,
	errBehind,
	errNoQuorum,
}

// isTransient reports whether the same request may succeed in a moment. It is false for nil.
func isTransient(err error) bool {
	switch codeOf(err) {
	case codeUnavailable, codeOffline, codeInFlight:
		return true
	default:
		return isDisconnected(err) || slices.ContainsFunc(transientErrors, func(transient error) bool { return errors.Is(err, transient) })
	}
}

// streamInfo asks once. A stream without a leader is described by any replica, which may be behind.
func (c *Cluster) streamInfo(ctx context.Context, name string) (*jetstream.StreamInfo, error) {
	found, err := c.js().Stream(ctx, name)
	if err != nil {
		return nil, c.link.explain(err)
	}
	return found.CachedInfo(), nil
}

func lacksLeader(info *jetstream.StreamInfo) bool {
	return info.Cluster != nil && info.Cluster.Leader == ""
}
