package backup_test

import (
	"slices"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/backup"
	"github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

// device is a reader of bob's mailbox that keeps its cursor.
type device struct {
	cursor qmail.Cursor
	seen   []qmail.GUID
}

func (w *world) readPage(d *device, tells int) {
	var p engine.Page
	w.must(w.engine.Read(engine.Query{Mailbox: bob, After: d.cursor, Limit: engine.Limit{Tells: tells}}, &p))
	d.cursor = p.Next
	for _, tell := range p.Tells {
		d.seen = append(d.seen, tell.Record.GUID())
	}
}

// replaceStore puts a restore in the store's place.
func (w *world) replaceStore(from string, opts backup.Options) (report backup.Report) {
	w.Helper()
	opts.FS = w.fs
	dry, err := backup.Check(w.Context(), from, opts)
	w.must(err)
	w.whileStopped(func() {
		w.must(w.fs.RemoveAll("data"))
		report, err = backup.Restore(w.Context(), from, "data", opts)
		w.must(err)
	})
	if dry.Cursors != report.Cursors {
		w.Fatalf("the dry run has the cursors' fate %d, and the restore %d", dry.Cursors, report.Cursors)
	}
	return report
}

// wantFirstTellAfterRestore has a new device read past the first Tell, which must be out of sight.
// The restore brings it back.
func (w *world) wantFirstTellAfterRestore(from string, opts backup.Options) {
	w.Helper()
	var d device
	w.readPage(&d, 1)
	if len(d.seen) != 1 || d.seen[0] == w.sent[0] {
		w.Fatalf("the device did not read past the first Tell: it has %v", d.seen)
	}
	w.replaceStore(from, opts)
	w.readPage(&d, 1)
	if !slices.Contains(d.seen, w.sent[0]) {
		w.Fatal("the device misses the Tell that came back")
	}
}

func (w *world) purgeFirst() {
	_, err := w.engine.Purge(w.Context(), engine.Purge{Mailbox: bob, GUID: &w.sent[0]}, nil)
	w.must(err)
}

// newAgedWorld has a backup of two Tells, of which the first is 20 days older.
func newAgedWorld(t *testing.T) *world {
	w := newWorld(t)
	w.send(1)
	w.pass(20 * day)
	w.send(1)
	w.keep(week)
	return w
}

// removals take the first Tell of an aged world out of a new device's sight.
var removals = map[string]func(*world){
	"a purge":           (*world).purgeFirst,
	"an expiry":         func(w *world) { w.pass(11 * day) },
	"a short retention": func(w *world) { w.must(w.engine.SetRetention(week)); w.pass(time.Hour) },
	"an edit": func(w *world) {
		_, err := w.engine.Publish(engine.Publication{Record: qmail.SampleRecord(w.sent[0], bob, 2), To: []qmail.Mailbox{bob}})
		w.must(err)
	},
	"a repair": func(w *world) {
		w.rotFirst()
		v, err := w.engine.Verify(w.Context(), nil)
		w.must(err)
		w.whileStopped(func() { w.must(engine.Repair(w.Context(), "data", engine.Options{FS: w.fs, Clock: w}, v.Damage)) })
	},
}

func (w *world) rotFirst() {
	tells := enginetest.Held(w, w.engine, bob)
	w.whileStopped(func() { w.rot(firstSegment, int64(tells[0].Offset)+20) })
}

func TestNoDeviceMissesATellThatWentAfterTheLastUpdate(t *testing.T) {
	for name, remove := range removals {
		t.Run(name, func(t *testing.T) {
			for _, goesBack := range []bool{false, true} {
				w := newAgedWorld(t)
				var opts backup.Options
				if goesBack {
					opts.Until = &backup.Moment{Offset: w.engine.Stats().End}
				}
				remove(w)
				w.wantFirstTellAfterRestore("backup", opts)
			}
		})
	}
}

func TestNoDeviceMissesATellThatGoingBackBringsBack(t *testing.T) {
	for name, remove := range removals {
		t.Run(name, func(t *testing.T) {
			for _, keep := range []bool{false, true} {
				w := newAgedWorld(t)
				until := w.moment()
				remove(w)
				w.update()
				w.wantFirstTellAfterRestore("backup", backup.Options{Until: &until, KeepCursors: keep})
			}
		})
	}
}

func TestNoDeviceMissesATellWhoseDamageTheBackupNeverSaw(t *testing.T) {
	w := newAgedWorld(t)
	w.rotFirst()
	w.update()
	w.wantFirstTellAfterRestore("backup", backup.Options{})
}

func TestCursorsAreNotKeptIfTheBackupHasWhatTheStoreLost(t *testing.T) {
	for name, lose := range map[string]func(*world){
		"rot that was compressed": func(w *world) { w.rotFirst(); w.pass(2 * engine.DefaultCompressAfter) },
		"a segment":               func(w *world) { w.whileStopped(func() { w.must(w.fs.Remove(firstSegment)) }) },
		"a repair":                removals["a repair"],
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.send(2 * tellsPerSegment)
			w.update()
			lose(w)
			w.update()
			w.wantFirstTellAfterRestore("backup", backup.Options{KeepCursors: true})
		})
	}
}

func TestCursorsAreNotKeptByABackupThatWasSetAside(t *testing.T) {
	w := newWorld(t)
	w.send(2)
	until := w.moment()
	w.send(1)
	w.update()
	w.replaceStore("backup", backup.Options{Until: &until, KeepCursors: true})
	w.purgeFirst()
	w.wantWarning(w.update(), "earlier-1")
	w.wantFirstTellAfterRestore("backup/earlier-1", backup.Options{KeepCursors: true})
}

func TestGoingBackRevivesNoCursorThatARebuildExpired(t *testing.T) {
	w := newWorld(t)
	w.send(1)
	cursor := w.newestCursor()
	until := w.moment()
	w.whileStopped(func() { w.must(engine.Rebuild(t.Context(), "data", engine.Options{FS: w.fs, Clock: w}, false)) })
	w.update()
	w.replaceStore("backup", backup.Options{Until: &until, KeepCursors: true})
	if !w.cursorExpired(cursor) {
		t.Fatal("the cursor is valid again")
	}
}

func TestOlderCursorsAreKeptOnRequestWhereNoTellComesBack(t *testing.T) {
	for _, goesBack := range []bool{false, true} {
		w := newWorld(t)
		w.send(2)
		older := w.newestCursor()
		opts := backup.Options{KeepCursors: true}
		if goesBack {
			opts.Until = new(w.moment())
		}
		_, err := w.engine.Block(engine.Block{Sender: qmail.Mailbox{Serial: 8}})
		w.must(err)
		w.send(1)
		later := w.newestCursor()
		w.pass(day) // The horizon moves up to the first Tell.
		w.update()

		report := w.replaceStore("backup", opts)
		w.send(20) // These take the offsets that were undone.
		if report.Cursors != backup.CursorsKept || w.cursorExpired(older) || w.cursorExpired(later) != goesBack {
			t.Fatalf("going back %t: the fate is %d, and expired are the older %t and the later %t",
				goesBack, report.Cursors, w.cursorExpired(older), w.cursorExpired(later))
		}
	}
}

func TestRestoresResetCostsNoStateAndTheBackupGoesOn(t *testing.T) {
	w := newWorld(t)
	block := engine.Block{Sender: qmail.Mailbox{Serial: 8}}
	_, err := w.engine.Block(block)
	w.must(err)
	w.must(w.engine.SetRetention(week))
	w.send(1)
	w.pass(6 * day)
	w.update()

	w.replaceStore("backup", backup.Options{})
	w.wantHolds(w.sent)
	if w.engine.Retention() != week || !slices.Equal(w.engine.Blocks(), []engine.Block{block}) {
		t.Fatalf("the retention is %s, and the blocks are %v", w.engine.Retention(), w.engine.Blocks())
	}
	if warnings := w.update().Warnings; len(warnings) > 0 {
		t.Fatalf("the next update warns: %q", warnings)
	}
	w.pass(2 * day)
	w.wantHolds(nil)
}
