package engine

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

	"github.com/beacon/beacon/engine/internal/volume"
	"github.com/beacon/beacon/qmail"
)

// resume lists the offsets of a feed's events, from the open engine and from its files alike.
func (b *beacon) resume(f Feed) (offsets []Offset, err error) {
	b.t.Helper()
	var fromFiles []Offset
	err = b.Feed(b.t.Context(), f, func(ev *Event) error { offsets = append(offsets, ev.Offset); return nil })
	f.FS = b.opts.FS
	filesErr := ReadFeed(b.t.Context(), b.dir, f, func(ev *Event) error { fromFiles = append(fromFiles, ev.Offset); return nil })
	equal(b.t, "the feed from the files", fmt.Sprint(fromFiles, filesErr), fmt.Sprint(offsets, err))
	return offsets, err
}

func TestFeedResumesJustAfterEachPosition(t *testing.T) {
	b := openStill(t, Options{})
	b.send(bob, 3)
	b.block(Block{Sender: carol})
	b.purge(Purge{Mailbox: bob})
	b.send(bob, 1)
	events := b.eventsOf(PublicationEvent, BlockEvent, BlockListEvent, PurgeEvent)
	must(t, b.Close())
	must(t, Rebuild(t.Context(), b.dir, b.opts, false)) // It expires cursors, but no position.
	b.open()
	b.pass(2 * DefaultCompressAfter)
	all, err := b.resume(Feed{})
	must(t, err)
	for i, ev := range events {
		var after Position
		must(t, after.UnmarshalText(fmt.Appendf(nil, "\ufeff%q\r\n", strings.ToUpper(ev.Position.String()))))
		rest, err := b.resume(Feed{After: after})
		must(t, err)
		equal(t, "the rest", fmt.Sprint(rest), fmt.Sprint(all[i+2:]))
	}
}

func TestMistypedPositionIsRefused(t *testing.T) {
	good := openStill(t, Options{}).eventsOf(ClockEvent)[0].Position.String()
	for _, text := range []string{"null", "8192", good[1:], good + "0", "1" + good[1:], strings.Repeat("0", len(good))} {
		if err := new(Position).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q was taken for a position", text)
		}
	}
}

func TestFeedFailsOnlyIfMoreThanHousekeepingWasTrimmed(t *testing.T) {
	b := openStill(t, Options{})
	sent := b.send(bob, 1)
	b.ack(qmail.Acked, phone, sent[0], 1)
	events := b.eventsOf(PublicationEvent, AckEvent)
	for range 2 {
		b.restart()
		b.pass(2 * DefaultRetention)
	}
	if rest, err := b.resume(Feed{After: events[0].Position}); !errors.Is(err, ErrTrimmed) || len(rest) > 0 {
		t.Fatalf("with an ack missed: %v, %v", rest, err)
	}
	b.send(bob, 1)
	rest, err := b.resume(Feed{After: events[1].Position})
	must(t, err)
	equal(t, "the events after the ack, an expiry and a publication", len(rest), 2)
}

func TestFeedFromAnOffsetWarnsWhereItCanTell(t *testing.T) {
	b := openStill(t, Options{})
	b.send(bob, 1)
	trimmed := b.eventsOf(PublicationEvent)[0].Offset
	b.pass(2 * DefaultRetention)
	for from, want := range map[Offset]bool{0: false, trimmed: true, b.Stats().End: false, b.Stats().End + 1: true} {
		warned := false
		_, err := b.resume(Feed{From: from, OnWarning: func(error) { warned = true }})
		must(t, err)
		equal(t, fmt.Sprint("a warning from offset ", from), warned, want)
	}
}

func TestSlowFollowerLearnsThatItWasOvertaken(t *testing.T) {
	b := openStill(t, Options{})
	b.send(bob, 400)
	err := b.Feed(t.Context(), Feed{Follow: true}, func(ev *Event) error {
		if ev.Kind == ExpiryEvent {
			return errors.New("it went on past the gap")
		}
		b.pass(2 * DefaultRetention)
		return nil
	})
	if !errors.Is(err, ErrTrimmed) {
		t.Fatal(err)
	}
}

func TestFeedStopsAtDamageUnlessSomebodyIsTold(t *testing.T) {
	b := openStill(t, Options{})
	b.send(bob, 3)
	lost := b.eventsOf(PublicationEvent)[1].Offset
	b.rot(lost)
	before, err := b.resume(Feed{})
	if d, ok := errors.AsType[*Damage](err); !ok || d.From != lost || len(before) != 2 {
		t.Fatalf("%v, %v", before, err)
	}
	var told Offset
	all, err := b.resume(Feed{OnDamage: func(d *Damage) { told = d.From }})
	if must(t, err); told != lost || len(all) <= len(before) {
		t.Fatalf("%v, with damage at %d", all, told)
	}
}

func TestFollowerIsWokenByTheCommitAndCanReadItsTell(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := openStill(t, Options{})
		start, retained, ended := time.Now(), make(chan int, 1), make(chan error)
		go func() {
			ended <- b.Feed(context.Background(), Feed{Follow: true}, func(ev *Event) error {
				if ev.Kind == PublicationEvent {
					retained <- b.status().Retained
				}
				return nil
			})
		}()
		for n := 1; n <= 3; n++ {
			synctest.Wait()
			b.send(bob, 1)
			equal(t, "the Tells that the follower sees", <-retained, n)
		}
		equal(t, "the time that it took", time.Since(start), 0)
		must(t, b.Close())
		equal(t, "the feed's end", <-ended, ErrClosed)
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
	b := openIn(t, "data", Options{FS: dying, ManualUpkeep: true})
	killed = true
	_, err := b.Publish(Publication{Record: newRecord(alice), To: []qmail.Mailbox{bob}})
	killed = false
	equal(t, "the Tell is written but not synced", errors.Is(err, ErrDisk), true)

	var last Event
	must(t, ReadFeed(t.Context(), "data", Feed{FS: disk}, func(ev *Event) error {
		last = *ev
		return nil
	}))
	equal(t, "the last event", last.Kind, PublicationEvent)
	afterPowerLoss := Feed{FS: disk.CrashClone(vfs.CrashCloneCfg{}), After: last.Position}
	must(t, ReadFeed(t.Context(), "data", afterPowerLoss, func(*Event) error { return nil }))
}

func TestFeedRefusesAnUnfinishedRestore(t *testing.T) {
	b := openStill(t, Options{})
	marker, err := b.opts.FS.Create("data/"+volume.RestoreMarker, vfs.WriteCategoryUnspecified)
	must(t, err)
	must(t, marker.Close())
	err = ReadFeed(t.Context(), b.dir, Feed{FS: b.opts.FS}, func(*Event) error { return errors.New("it passed on an event") })
	if err == nil || !strings.Contains(err.Error(), "is being restored") {
		t.Fatal(err)
	}
}
