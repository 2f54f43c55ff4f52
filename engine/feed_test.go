package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/internal/datadir"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

// resume lists the offsets of a feed's events, from the open engine and from its files alike.
func resume(b *Beacon, f engine.Feed) (offsets []engine.Offset, err error) {
	b.T.Helper()
	var fromFiles []engine.Offset
	err = b.Feed(b.T.Context(), f, func(ev *engine.Event) error { offsets = append(offsets, ev.Offset); return nil })
	f.FS = b.Opts.FS
	filesErr := engine.ReadFeed(b.T.Context(), b.Dir, f, func(ev *engine.Event) error { fromFiles = append(fromFiles, ev.Offset); return nil })
	Equal(b.T, "the feed from the files", fmt.Sprint(fromFiles, filesErr), fmt.Sprint(offsets, err))
	return offsets, err
}

func TestFeedResumesJustAfterEachPosition(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	b.Send(Bob, 3)
	b.MustBlock(engine.Block{Sender: Carol})
	b.MustPurge(engine.Purge{Mailbox: Bob})
	b.Send(Bob, 1)
	events := b.EventsOf(engine.PublicationEvent, engine.BlockEvent, engine.BlockListEvent, engine.PurgeEvent)
	Must(t, b.Close())
	Must(t, engine.Rebuild(t.Context(), b.Dir, b.Opts, false)) // It expires cursors, but no position.
	b.Open()
	b.Pass(2 * engine.DefaultCompressAfter)
	all, err := resume(b, engine.Feed{})
	Must(t, err)
	for i, ev := range events {
		var after engine.Position
		Must(t, after.UnmarshalText(fmt.Appendf(nil, "\ufeff%q\r\n", strings.ToUpper(ev.Position.String()))))
		rest, err := resume(b, engine.Feed{After: after})
		Must(t, err)
		Equal(t, "the rest", fmt.Sprint(rest), fmt.Sprint(all[i+2:]))
	}
}

func TestMistypedPositionIsRefused(t *testing.T) {
	good := OpenStill(t, engine.Options{}).EventsOf(engine.ClockEvent)[0].Position.String()
	for _, text := range []string{"null", "8192", good[1:], good + "0", "1" + good[1:], strings.Repeat("0", len(good))} {
		if err := new(engine.Position).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q was taken for a position", text)
		}
	}
}

func TestFeedFailsOnlyIfMoreThanHousekeepingWasTrimmed(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	sent := b.Send(Bob, 1)
	b.WantAck(qmail.Acked, Phone, sent[0], 1)
	events := b.EventsOf(engine.PublicationEvent, engine.AckEvent)
	for range 2 {
		b.Restart()
		b.Pass(2 * engine.DefaultRetention)
	}
	if rest, err := resume(b, engine.Feed{After: events[0].Position}); !errors.Is(err, engine.ErrTrimmed) || len(rest) > 0 {
		t.Fatalf("with an ack missed: %v, %v", rest, err)
	}
	b.Send(Bob, 1)
	rest, err := resume(b, engine.Feed{After: events[1].Position})
	Must(t, err)
	Equal(t, "the events after the ack, an expiry and a publication", len(rest), 2)
}

func TestFeedFromAnOffsetWarnsWhereItCanTell(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	b.Send(Bob, 1)
	trimmed := b.EventsOf(engine.PublicationEvent)[0].Offset
	b.Pass(2 * engine.DefaultRetention)
	for from, want := range map[engine.Offset]bool{0: false, trimmed: true, b.Stats().End: false, b.Stats().End + 1: true} {
		warned := false
		_, err := resume(b, engine.Feed{From: from, OnWarning: func(error) { warned = true }})
		Must(t, err)
		Equal(t, fmt.Sprint("a warning from offset ", from), warned, want)
	}
}

func TestSlowFollowerLearnsThatItWasOvertaken(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	b.Send(Bob, 400)
	err := b.Feed(t.Context(), engine.Feed{Follow: true}, func(ev *engine.Event) error {
		if ev.Kind == engine.ExpiryEvent {
			return errors.New("it went on past the gap")
		}
		b.Pass(2 * engine.DefaultRetention)
		return nil
	})
	if !errors.Is(err, engine.ErrTrimmed) {
		t.Fatal(err)
	}
}

func TestFeedStopsAtDamageUnlessSomebodyIsTold(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	b.Send(Bob, 3)
	lost := b.EventsOf(engine.PublicationEvent)[1].Offset
	b.Rot(lost)
	before, err := resume(b, engine.Feed{})
	if d, ok := errors.AsType[*engine.Damage](err); !ok || d.From != lost || len(before) != 2 {
		t.Fatalf("%v, %v", before, err)
	}
	var told engine.Offset
	all, err := resume(b, engine.Feed{OnDamage: func(d *engine.Damage) { told = d.From }})
	Must(t, err)
	if told != lost || len(all) <= len(before) {
		t.Fatalf("%v, with damage at %d", all, told)
	}
}

func TestFollowerIsWokenByTheCommitAndCanReadItsTell(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		b := OpenStill(t, engine.Options{})
		start, retained, ended := time.Now(), make(chan int, 1), make(chan error)
		go func() {
			ended <- b.Feed(context.Background(), engine.Feed{Follow: true}, func(ev *engine.Event) error {
				if ev.Kind == engine.PublicationEvent {
					retained <- b.BobsStatus().Retained
				}
				return nil
			})
		}()
		for n := 1; n <= 3; n++ {
			synctest.Wait()
			b.Send(Bob, 1)
			Equal(t, "the Tells that the follower sees", <-retained, n)
		}
		Equal(t, "the time that it took", time.Since(start), 0)
		Must(t, b.Close())
		Equal(t, "the feed's end", <-ended, engine.ErrClosed)
	})
}

func TestEventThatAFeedReadAfterAKillSurvivesAPowerLoss(t *testing.T) {
	disk := vfs.NewCrashableMem()
	killed := false
	dying := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if killed && op.Kind == errorfs.OpFileSyncData {
			return errorfs.ErrInjected
		}
		return nil
	}))
	b := OpenIn(t, "data", engine.Options{FS: dying, ManualUpkeep: true})
	killed = true
	_, err := b.Publish(engine.Publication{Record: NewRecord(Alice), To: []qmail.Mailbox{Bob}})
	killed = false
	WantErr(t, err, engine.ErrDisk) // The Tell is written but not synced.

	var last engine.Event
	Must(t, engine.ReadFeed(t.Context(), "data", engine.Feed{FS: disk}, func(ev *engine.Event) error {
		last = *ev
		return nil
	}))
	Equal(t, "the last event", last.Kind, engine.PublicationEvent)
	afterPowerLoss := engine.Feed{FS: disk.CrashClone(vfs.CrashCloneCfg{}), After: last.Position}
	Must(t, engine.ReadFeed(t.Context(), "data", afterPowerLoss, func(*engine.Event) error { return nil }))
}

func TestFeedRefusesAnUnfinishedRestore(t *testing.T) {
	b := OpenStill(t, engine.Options{})
	marker, err := b.Opts.FS.Create("data/"+datadir.RestoreMarker, vfs.WriteCategoryUnspecified)
	Must(t, err)
	Must(t, marker.Close())
	err = engine.ReadFeed(t.Context(), b.Dir, engine.Feed{FS: b.Opts.FS}, func(*engine.Event) error { return errors.New("it passed on an event") })
	if err == nil || !strings.Contains(err.Error(), "is being restored") {
		t.Fatal(err)
	}
}
