package engine_test

import (
	"context"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/beacon/beacon/engine"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

// syncHook is the real file system, which calls beforeSync ahead of each sync of a batch. An error
// from that fails the sync.
type syncHook struct{ beforeSync func() error }

func (h *syncHook) open(t *testing.T) *Beacon {
	files := errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		// The hook is read last, since Pebble's goroutines come here while a test changes it.
		if op.Kind != errorfs.OpFileSyncData || !strings.Contains(op.Path, ".seg") || h.beforeSync == nil {
			return nil
		}
		return h.beforeSync()
	}))
	return OpenIn(t, t.TempDir(), engine.Options{FS: files, ManualUpkeep: true})
}

// lastInFiles is the last event that ReadFeed passes on.
func lastInFiles(b *Beacon) (last engine.Event) {
	b.T.Helper()
	Must(b.T, engine.ReadFeed(b.T.Context(), b.Dir, engine.Feed{}, func(ev *engine.Event) error {
		last = *ev
		return nil
	}))
	return last
}

func TestFeedOfTheFilesPassesOnNoEventBeforeItsSync(t *testing.T) {
	var hook syncHook
	b := hook.open(t)
	syncs := 0
	hook.beforeSync = func() error {
		syncs++
		// Once it has opened, the engine refuses a position past its durable end.
		if last := lastInFiles(b); last.Offset >= b.Parts().Log.End() {
			t.Errorf("the %s at offset %d was passed on while the log ended at %d", last.Kind, last.Offset, b.Parts().Log.End())
		}
		return nil
	}
	b.Send(Bob, 2)
	Equal(t, "the last event beside an idle engine", lastInFiles(b).Position, b.EventsOf(engine.PublicationEvent)[1].Position)
	Must(t, b.Close())
	Equal(t, "the syncs of two Tells, the clock and the close", syncs, 4)

	stopped := lastInFiles(b)
	hook.beforeSync = func() error {
		syncs++
		Equal(t, "the last event during a start", lastInFiles(b).Position, stopped.Position)
		return nil
	}
	b.Open()
	hook.beforeSync = nil
	Equal(t, "the syncs with those of the old tail and the new clock", syncs, 6)
}

func TestFeedOfTheFilesPassesOnNoRefusedEvent(t *testing.T) {
	var hook syncHook
	b := hook.open(t)
	b.Send(Bob, 1)
	accepted := lastInFiles(b)
	hook.beforeSync = func() error { return syscall.EIO }
	_, err := b.Publish(engine.Publication{Record: NewRecord(Alice), To: []qmail.Mailbox{Bob}})
	hook.beforeSync = nil
	WantErr(t, err, engine.ErrDisk)
	Equal(t, "the last event", lastInFiles(b).Position, accepted.Position)
}

// A sync changes neither the file's size nor its time.
func TestFollowerOfTheFilesNoticesASync(t *testing.T) {
	var hook syncHook
	b := hook.open(t)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	following := make(chan struct{}, 2)
	ended := make(chan error)
	hook.beforeSync = func() error {
		go func() {
			ended <- engine.ReadFeed(ctx, b.Dir, engine.Feed{Follow: true}, func(*engine.Event) error {
				following <- struct{}{}
				return nil
			})
		}()
		<-following
		return nil
	}
	b.Send(Bob, 1)
	hook.beforeSync = nil
	Must(t, <-ended)
}
