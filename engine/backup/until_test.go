package backup_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/backup"
	"github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
)

func (w *world) keep(d time.Duration) backup.Report {
	w.Helper()
	report, err := w.tryUpdate(backup.Options{FS: w.fs, Keep: &d})
	w.must(err)
	return report
}

// moment returns a time with a second to spare on each side.
func (w *world) moment() backup.Moment {
	w.now += 2 * time.Second
	return backup.Moment{Time: w.Wall().Add(-time.Second)}
}

// goBack replaces the store with a restore.
func (w *world) goBack(until backup.Moment) *backup.Rewind {
	w.Helper()
	return w.replaceStore("backup", backup.Options{Until: &until}).Rewind
}

func (w *world) wantHolds(want []qmail.GUID) {
	w.Helper()
	tells := enginetest.Held(w, w.engine, bob)
	if !slices.EqualFunc(tells, want, func(t engine.HeldTell, guid qmail.GUID) bool { return t.Record.GUID() == guid }) {
		w.Fatalf("the store holds %d Tells, not the %d wanted", len(tells), len(want))
	}
	v, err := w.engine.Verify(w.Context(), nil)
	w.must(err)
	if !v.Sound() {
		w.Fatalf("the store is not sound: %+v", v)
	}
}

func (w *world) wantRefused(until backup.Moment, text string) {
	w.Helper()
	_, err := backup.Restore(w.Context(), "backup", "refused", backup.Options{FS: w.fs, Until: &until})
	if !errors.Is(err, backup.ErrMoment) || !strings.Contains(err.Error(), text) {
		w.Fatalf("going back to %s: %v, want %q", until, err, text)
	}
	if _, err := w.fs.Stat("refused"); err == nil {
		w.Fatal("a refused restore made the directory")
	}
}

func (w *world) newestCursor() qmail.Cursor {
	status, err := w.engine.Status(bob, 0)
	w.must(err)
	return status.Newest
}

func (w *world) cursorExpired(c qmail.Cursor) bool {
	var p engine.Page
	w.must(w.engine.Read(engine.Query{Mailbox: bob, After: c}, &p))
	return p.CursorExpired
}

func TestGoingBackUndoesAPurgeAndKeepsTheNewestKeys(t *testing.T) {
	for _, age := range []time.Duration{0, 2 * engine.DefaultCompressAfter} {
		for _, byOffset := range []bool{false, true} {
			w := newWorld(t)
			w.send(2 * tellsPerSegment)
			older, later := engine.Block{Sender: qmail.Mailbox{Serial: 8}}, engine.Block{Sender: qmail.Mailbox{Serial: 9}, To: &bob}
			_, err := w.engine.Block(older)
			w.must(err)
			want, earlierCursor, until := slices.Clone(w.sent), w.newestCursor(), w.moment()
			if byOffset {
				until = backup.Moment{Offset: w.engine.Stats().End}
			}
			_, purgeErr := w.engine.Purge(t.Context(), engine.Purge{Mailbox: bob}, nil)
			_, blockErr := w.engine.Block(later)
			_, unblockErr := w.engine.Unblock(older)
			w.must(errors.Join(purgeErr, blockErr, unblockErr))
			w.send(1)
			laterCursor := w.newestCursor()
			w.send(tellsPerSegment)
			w.write(page, []byte("newer"))
			w.pass(age)
			w.update()

			dry, err := backup.Check(t.Context(), "backup", backup.Options{FS: w.fs, Until: &until})
			w.must(err)
			for _, r := range []*backup.Rewind{dry.Rewind, w.goBack(until)} {
				var undone []string
				for _, u := range r.Undone {
					undone = append(undone, fmt.Sprint(u.Kind, u.Tells, u.Blocks))
				}
				got := fmt.Sprint(undone, r.Deliveries, r.Partial)
				if want := "[purge 300 [] block 0 [9@bit for 2@bit] unblock 0 [8@bit for every recipient]] 151 false"; got != want {
					t.Fatalf("undone: %s, want %s", got, want)
				}
			}
			w.wantHolds(want)
			w.send(20) // These take the offsets that were undone.
			if !w.cursorExpired(earlierCursor) || !w.cursorExpired(laterCursor) {
				t.Fatal("both cursors should have expired")
			}
			if blocks := w.engine.Blocks(); !slices.Equal(blocks, []engine.Block{older}) || string(w.read(page)) != "newer" {
				t.Fatalf("blocks %v, keys %q", blocks, w.read(page))
			}
		}
	}
}

func TestKeptSegmentsUndoAMistakenRetention(t *testing.T) {
	w := newWorld(t)
	w.must(w.engine.SetRetention(90 * day))
	w.send(2 * tellsPerSegment)
	w.pass(40 * day)
	w.keep(week)
	until := w.moment() // After the last update that saw these Tells, but nothing has changed since.
	w.must(w.engine.SetRetention(time.Hour))
	w.pass(6 * day)
	w.wantHolds(nil)
	if r := w.update(); r.ExpiredBytes == 0 || r.KeepSeconds != int64(week.Seconds()) || len(r.Warnings) > 0 {
		t.Fatalf("a run without the option: %+v", r)
	}
	w.wantRestores("backup", nil)

	if r := w.goBack(until); r.Retention != 90*day {
		t.Fatalf("the retention was %s", r.Retention)
	}
	w.pass(49 * day)
	w.wantHolds(w.sent)
	w.wantWarning(w.update(), "earlier-2")
	w.wantRestores("backup", w.sent)
	w.pass(2 * day)
	w.wantHolds(nil)
}

func TestRetentionIsListedAsUndoneWhetherOrNotItsEventWasCopied(t *testing.T) {
	for _, copied := range []bool{true, false} {
		w := newWorld(t)
		w.must(w.engine.SetRetention(90 * day))
		w.send(1)
		w.keep(week)
		until := w.moment()
		w.must(w.engine.SetRetention(time.Hour))
		if copied {
			w.update()
		}
		w.pass(day)
		w.update()

		dry, err := backup.Check(t.Context(), "backup", backup.Options{FS: w.fs, Until: &until})
		w.must(err)
		undone := dry.Rewind.Undone
		if len(undone) != 1 || undone[0].Kind != engine.RetentionEvent || undone[0].Retention != time.Hour || undone[0].Time.Before(until.Time) {
			t.Fatalf("copied %t: undone are %+v", copied, undone)
		}
		if r := w.goBack(backup.Moment{Offset: undone[0].Offset}); r.Retention != 90*day {
			t.Fatalf("copied %t: before the listed offset the retention was %s", copied, r.Retention)
		}
		w.wantHolds(w.sent)
	}
}

func TestExpiredSegmentsAreKeptThatMuchLongerAndNoMore(t *testing.T) {
	w := newWorld(t)
	w.send(tellsPerSegment)
	until := w.moment()
	w.keep(week)
	w.pass(engine.DefaultRetention + day)
	kept := w.update().ExpiredBytes
	w.pass(week - time.Second)
	if r := w.update(); kept == 0 || r.ExpiredBytes != kept {
		t.Fatalf("it kept %d bytes, then %d", kept, r.ExpiredBytes)
	}
	_, err := backup.Check(t.Context(), "backup", backup.Options{FS: w.fs, Until: &until})
	w.must(err)
	w.pass(time.Second)
	if r := w.update(); r.ExpiredBytes != 0 || r.PrunedFiles == 0 {
		t.Fatalf("after a week: %+v", r)
	}
	w.wantRefused(until, "lacks the segments of that time; it is whole from 1970")
}

func TestKeepOfZeroPrunesAtOnce(t *testing.T) {
	w := newWorld(t)
	w.send(1)
	w.keep(week)
	w.pass(2 * engine.DefaultRetention)
	if kept, pruned := w.update(), w.keep(0); kept.ExpiredBytes == 0 || pruned.ExpiredBytes != 0 || w.update().KeepSeconds != 0 {
		t.Fatalf("%+v, then %+v", kept, pruned)
	}
}

func TestMomentWhoseSegmentsAreLackingIsRefused(t *testing.T) {
	w := newWorld(t)
	beforeAll := backup.Moment{Time: w.Wall().Add(-time.Second)}
	w.send(2 * tellsPerSegment)
	w.pass(20 * day)
	w.send(1)
	lacking := w.moment() // Its own segment stays, but not those of the Tells before it.
	w.pass(11 * day)
	w.update()
	w.wantRefused(beforeAll, "lacks the segments of that time")
	w.wantRefused(lacking, "lacks segments that had not expired then")
	w.wantRefused(w.moment(), "update it first")
	w.wantRefused(backup.Moment{Offset: w.engine.Stats().End + 1}, "update it first")
}

func TestMomentAmongEventsThatWereNeverCopiedIsRefused(t *testing.T) {
	w := newWorld(t)
	w.send(3)
	want, copied := slices.Clone(w.sent), w.moment()
	w.keep(week)
	w.now += time.Second
	w.send(3)
	uncopied := w.moment()
	w.pass(2 * engine.DefaultRetention)
	w.update()
	w.wantRefused(uncopied, "expired before it was updated")
	if !w.goBack(copied).Partial {
		t.Fatal("the list of what is undone claims to be whole")
	}
	w.wantHolds(want)
}

func TestTimeThatTheClockPassedTwiceIsRefused(t *testing.T) {
	w := newWorld(t)
	until := w.moment()
	w.send(1)
	w.whileStopped(func() { w.now = 0 })
	w.now = time.Hour
	w.update()
	w.wantRefused(until, "give an offset")
}

func TestBackupGoesOnAfterARewindToAnEmptyStore(t *testing.T) {
	w := newWorld(t)
	until := w.moment()
	w.send(2 * tellsPerSegment)
	w.update()
	w.goBack(until)
	w.pass(0) // With no Tell to keep, this trims every segment that the backup knows.
	w.wantWarning(w.update(), "earlier-1")
	w.wantRestores("backup", nil)
	w.wantRestores("backup/earlier-1", w.sent)
}

func TestInterruptedRewindIsNeverServedUncut(t *testing.T) {
	w := newWorld(t)
	w.send(5)
	want, until := slices.Clone(w.sent), w.moment()
	w.send(tellsPerSegment)
	w.pass(2 * engine.DefaultCompressAfter)
	w.update()
	w.interruptRestores(&until, want)
}

func TestFeedOfABackupResumesFromTheStoresPositions(t *testing.T) {
	w := newWorld(t)
	w.send(2)
	var after engine.Position
	w.must(w.engine.Feed(t.Context(), engine.Feed{}, func(ev *engine.Event) error { after = ev.Position; return nil }))
	w.send(tellsPerSegment)
	w.pass(2 * engine.DefaultCompressAfter)
	w.keep(week)
	w.pass(engine.DefaultRetention)
	w.send(1)
	w.update()
	var got []qmail.GUID
	read := func() error {
		return backup.ReadFeed(t.Context(), "backup", engine.Feed{FS: w.fs, After: after}, func(ev *engine.Event) error {
			if ev.Kind == engine.PublicationEvent {
				got = append(got, ev.Record.GUID())
			}
			return nil
		})
	}
	w.must(read())
	if !slices.Equal(got, w.sent[2:]) {
		t.Fatalf("it read %d of %d Tells", len(got), len(w.sent)-2)
	}
	w.keep(0)
	if !errors.Is(read(), engine.ErrTrimmed) {
		t.Fatalf("after pruning: %v", read())
	}
}

func TestPositionThatARestoreUndidIsRefused(t *testing.T) {
	w := newWorld(t)
	last := func() (p engine.Position) {
		w.must(w.engine.Feed(t.Context(), engine.Feed{}, func(ev *engine.Event) error { p = ev.Position; return nil }))
		return p
	}
	resume := func(after engine.Position) error {
		return w.engine.Feed(t.Context(), engine.Feed{After: after}, func(*engine.Event) error { return nil })
	}
	w.send(1)
	kept, until := last(), w.moment()
	w.send(40)
	undone := last()
	w.update()
	w.goBack(until)
	for range 2 { // Past the log's end, and then within it.
		w.must(resume(kept))
		if !errors.Is(resume(undone), engine.ErrOtherHistory) {
			t.Fatalf("resuming after an undone event: %v", resume(undone))
		}
		w.send(50)
	}
}
