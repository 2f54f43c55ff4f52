package engine

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/beacon/beacon/qmail"
)

// syncHook is the real file system, which calls beforeSync ahead of each sync of a batch. An error
// from that fails the sync.
type syncHook struct{ beforeSync func() error }

func (h *syncHook) open(t *testing.T) *beacon {
	files := errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		// The hook is read last, since Pebble's goroutines come here while a test changes it.
		if op.Kind != errorfs.OpFileSyncData || !strings.Contains(op.Path, ".seg") || h.beforeSync == nil {
			return nil
		}
		return h.beforeSync()
	}))
	return openIn(t, t.TempDir(), Options{FS: files, ManualUpkeep: true})
}

// lastInFiles is the last event that ReadFeed passes on.
func (b *beacon) lastInFiles() (last Event) {
	b.t.Helper()
	must(b.t, ReadFeed(b.t.Context(), b.dir, Feed{}, func(ev *Event) error {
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
		if last := b.lastInFiles(); last.Offset >= b.events.End() {
			t.Errorf("the %s at offset %d was passed on while the log ended at %d", last.Kind, last.Offset, b.events.End())
		}
		return nil
	}
	b.send(bob, 2)
	equal(t, "the last event beside an idle engine", b.lastInFiles().Position, b.eventsOf(PublicationEvent)[1].Position)
	must(t, b.Close())
	equal(t, "the syncs of two Tells, the clock and the close", syncs, 4)

	stopped := b.lastInFiles()
	hook.beforeSync = func() error {
		syncs++
		equal(t, "the last event during a start", b.lastInFiles().Position, stopped.Position)
		return nil
	}
	b.open()
	hook.beforeSync = nil
	equal(t, "the syncs with those of the old tail and the new clock", syncs, 6)
}

func TestFeedOfTheFilesPassesOnNoRefusedEvent(t *testing.T) {
	var hook syncHook
	b := hook.open(t)
	b.send(bob, 1)
	accepted := b.lastInFiles()
	hook.beforeSync = func() error { return syscall.EIO }
	_, err := b.Publish(Publication{Record: newRecord(alice), To: []qmail.Mailbox{bob}})
	hook.beforeSync = nil
	equal(t, "the Tell is refused", errors.Is(err, ErrDisk), true)
	equal(t, "the last event", b.lastInFiles().Position, accepted.Position)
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
			ended <- ReadFeed(ctx, b.dir, Feed{Follow: true}, func(*Event) error {
				following <- struct{}{}
				return nil
			})
		}()
		<-following
		return nil
	}
	b.send(bob, 1)
	hook.beforeSync = nil
	must(t, <-ended)
}
