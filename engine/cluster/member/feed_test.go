package member

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/journal"
	. "github.com/beacon/beacon/engine/internal/enginetest"
)

// tellCounter is a feed's visitor.
type tellCounter struct {
	tells int
	last  engine.Position
}

func (c *tellCounter) visit(ev *engine.Event) error {
	c.tells += len(ev.Deliveries)
	c.last = ev.Position
	return nil
}

func TestFeedToTheEndCatchesUpOrSaysThatItIsBehind(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, _ *testCluster, a, b, _ *node) {
		b.Send(Bob, 1)
		b.link.Cut.Store(true)
		a.Send(Bob, 3)
		var cutOff, back tellCounter
		WantErr(t, b.Feed(t.Context(), engine.Feed{}, cutOff.visit), engine.ErrBehind)
		Above(t, "the Tells of the node that is cut off", cutOff.tells, 0)

		b.link.Cut.Store(false)
		Must(t, b.Feed(t.Context(), engine.Feed{}, back.visit))
		Equal(t, "the Tells", back.tells, 4)
	})
}

func TestFollowerIsToldWhenItsNodeIsOutOfTouchAndWhenThatIsOver(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, _ *testCluster, a, b, _ *node) {
		ctx, stop := context.WithTimeout(t.Context(), 4*journal.LeaseDuration)
		defer stop()
		var seen tellCounter
		var warnings []error
		warned := engine.Feed{Follow: true, OnWarning: func(err error) { warnings = append(warnings, err) }}
		ended := make(chan error, 1)
		go func() { ended <- b.Feed(ctx, warned, seen.visit) }()

		b.link.Cut.Store(true)
		a.Send(Bob, 3)
		WantErr(t, b.Feed(ctx, engine.Feed{Follow: true}, new(tellCounter).visit), engine.ErrBehind)
		time.Sleep(5 * time.Second)
		b.link.Cut.Store(false)
		WantErr(t, <-ended, context.DeadlineExceeded)
		Equal(t, "the Tells", seen.tells, 3)
		if len(warnings) != 2 || !errors.Is(warnings[0], engine.ErrBehind) || errors.Is(warnings[1], engine.ErrBehind) {
			t.Fatalf("the warnings are %q", warnings)
		}
	})
}

func TestFeedOfAStoppedMemberDoesNotTakeALaterPositionForAnotherHistorys(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, _ *testCluster, a, b, _ *node) {
		b.Send(Bob, 1)
		Must(t, b.Close())
		a.Send(Bob, 1)
		var seen tellCounter
		Must(t, a.Feed(t.Context(), engine.Feed{}, seen.visit))

		var warning error
		feed := engine.Feed{FS: b.Opts.FS, OnWarning: func(err error) { warning = err }}
		Must(t, engine.ReadFeed(t.Context(), "data", feed, new(tellCounter).visit))
		WantErr(t, warning, engine.ErrBehind)

		feed.After = seen.last
		WantErr(t, engine.ReadFeed(t.Context(), "data", feed, seen.visit), engine.ErrBehind)
		feed.Follow = true
		ctx, stop := context.WithTimeout(t.Context(), time.Second)
		defer stop()
		WantErr(t, engine.ReadFeed(ctx, "data", feed, seen.visit), context.DeadlineExceeded)
	})
}
