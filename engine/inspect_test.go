package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/beacon/beacon/engine"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

func TestMailboxesAreListedWithTheirCountsAndTheFullestFirst(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	for serial, n := range []int{1, 4, 2, 5, 4, 1, 9} {
		b.Send(qmail.Mailbox{Serial: qmail.Serial(10 + serial)}, n)
	}
	b.MustPurge(engine.Purge{Mailbox: qmail.Mailbox{Serial: 16}})
	var all []engine.MailboxCount
	Must(t, b.Mailboxes(t.Context(), func(c engine.MailboxCount) error { all = append(all, c); return nil }))
	Equal(t, "the list", fmt.Sprint(all), "[{10@bit 1} {11@bit 4} {12@bit 2} {13@bit 5} {14@bit 4} {15@bit 1}]")
	fullest, err := b.FullestMailboxes(t.Context(), 2)
	Must(t, err)
	Equal(t, "the fullest", fmt.Sprint(fullest), "[{13@bit 5} {11@bit 4}]")
	_, err = b.FullestMailboxes(t.Context(), engine.MaxFullest+1)
	WantErrText(t, err, "from 1 to 100000")
}

// manyMailboxes is more than a listing reads ahead of its visitor.
const manyMailboxes = 5000

func eachItsOwn(i int) qmail.Mailbox { return qmail.Mailbox{Serial: qmail.Serial(100 + i)} }

func TestListingThatStallsDoesNotKeepAFailedIndexFromBeingMended(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		var failing atomic.Bool
		disk := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if failing.Load() && op.Kind == errorfs.OpCreate && strings.Contains(op.Path, "index") {
				return errorfs.ErrInjected
			}
			return nil
		}))
		b := OpenIn(t, "data", engine.Options{FS: disk, IndexRunSize: 16})
		b.SendMany(manyMailboxes, eachItsOwn)
		goOn := make(chan struct{})
		listed := make(chan error)
		go func() {
			listed <- b.Mailboxes(t.Context(), func(engine.MailboxCount) error {
				<-goOn
				return nil
			})
		}()
		synctest.Wait()

		failing.Store(true)
		b.Send(Bob, 20)
		synctest.Wait()
		failure := b.Parts().Projection.Failure()
		failing.Store(false)
		time.Sleep(time.Minute)
		stillFailed := b.Parts().Projection.Failure()
		close(goOn)
		listErr := <-listed

		WantErr(t, failure, errorfs.ErrInjected)
		Must(t, stillFailed)
		WantErr(t, listErr, engine.ErrInterrupted)
		b.Send(Bob, 200)
	})
}

func TestLongReadStopsWithItsContextAndAtClose(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		b := OpenInMemory(t, engine.Options{})
		b.SendMany(manyMailboxes, eachItsOwn)
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		_, _, err := b.Count(ended)
		WantErr(t, err, context.Canceled)

		visited := 0
		err = b.Mailboxes(t.Context(), func(engine.MailboxCount) error {
			if visited == 0 {
				go b.Close()
				synctest.Wait()
			}
			visited++
			return nil
		})
		WantErr(t, err, engine.ErrClosed)
		Equal(t, "the number of mailboxes visited", visited, 1)
	})
}

func TestVerificationsRunOneAtATime(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		b := OpenInMemory(t, engine.Options{})
		b.Send(Bob, 1)
		var replaying atomic.Int32
		goOn := make(chan struct{})
		ended := make(chan error)
		for range 3 {
			go func() {
				_, err := b.Verify(t.Context(), func(_, _ int64) {
					replaying.Add(1)
					<-goOn
				})
				ended <- err
			}()
		}
		synctest.Wait()
		atOnce := replaying.Load()
		close(goOn)
		Must(t, errors.Join(<-ended, <-ended, <-ended))
		Equal(t, "the number of replays at once", atOnce, 1)
	})
}
