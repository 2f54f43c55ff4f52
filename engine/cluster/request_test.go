package cluster

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/beacon/beacon/internal/bubble"
)

// answersAfter is a request that nobody answers for a while.
func answersAfter(d time.Duration) func(context.Context) (string, error) {
	start := time.Now()
	return func(context.Context) (string, error) {
		if time.Since(start) < d {
			return "", nats.ErrNoResponders
		}
		return "answer", nil
	}
}

func TestRequestOutlastsAnElectionAndThenGivesUp(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := &Cluster{onWait: func(error) {}}
		_, err := request(t.Context(), c, answersAfter(electionTimeout-time.Second))
		must(t, err)
		_, err = request(t.Context(), c, answersAfter(electionTimeout+time.Second))
		refused(t, err, "JetStream does not answer")
	})
}

func TestRequestThatIsRefusedIsNotRepeated(t *testing.T) {
	attempts := 0
	_, err := request(t.Context(), &Cluster{onWait: func(error) {}}, func(context.Context) (string, error) {
		attempts++
		return "", nats.ErrAuthorization
	})
	if !errors.Is(err, nats.ErrAuthorization) || attempts != 1 {
		t.Fatalf("got %v after %d attempts, want %v after one", err, attempts, nats.ErrAuthorization)
	}
}

func TestWaitingClusterWarnsOnceAndWaitsUntilItsContextEnds(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var logged strings.Builder
		c := &Cluster{wait: true, onWait: func(error) {}, logger: slog.New(slog.NewTextHandler(&logged, nil))}
		_, err := request(t.Context(), c, answersAfter(time.Hour))
		must(t, err)
		if warnings := strings.Count(logged.String(), "waiting for JetStream"); warnings != 1 {
			t.Fatalf("it warned %d times, want once", warnings)
		}

		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(time.Minute, func() { cancel(errors.New("a signal")) })
		if _, err := request(ctx, c, answersAfter(time.Hour)); !errors.Is(err, context.Canceled) {
			t.Fatalf("the error is %v, want %v", err, context.Canceled)
		}
	})
}
