package backup_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/backup"
	"github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

// The first release made this backup of a running beacon, in two runs, and the .txt beside it is
// what that beacon held. It has a compressed and a raw segment, two coin pages, edits, acks and a
// retirement. Neither is ever rewritten.
const firstFormat = "../testdata/backup-format-1"

func TestBackupOfTheFirstFormatRestoresWholeAndCanBeUpdated(t *testing.T) {
	w, from := &world{T: t}, t.TempDir()
	w.must(os.CopyFS(from, os.DirFS(firstFormat)))
	saved, err := os.ReadFile(firstFormat + ".txt")
	w.must(err)
	restore := func(want string) (*engine.Engine, string) {
		dir := filepath.Join(t.TempDir(), "data")
		_, err := backup.Restore(t.Context(), from, dir, backup.Options{KeepCursors: true})
		w.must(err)
		e, err := engine.Open(t.Context(), dir, engine.Options{ManualUpkeep: true})
		w.must(err)
		t.Cleanup(func() { w.must(e.Close()) })
		v, err := e.Verify(t.Context(), nil)
		if got := w.listing(e, dir); err != nil || !v.Sound() || got != want {
			t.Fatalf("verified as %+v (%v), it holds\n%s\nwant\n%s", v, err, got, want)
		}
		return e, dir
	}
	e, dir := restore(string(saved))

	_, err = e.Publish(engine.Publication{Record: qmail.SampleRecord(qmail.GUID{1}, bob, 1), To: []qmail.Mailbox{bob}})
	w.must(err)
	source, release, err := backup.Pin(e)
	w.must(err)
	defer release()
	report, err := backup.Update(t.Context(), dir, source, from, backup.Options{})
	w.must(err)
	if len(report.Warnings) > 0 || report.CopiedBytes > report.Bytes/2 {
		t.Fatalf("the update did not continue the backup: %+v", report)
	}
	restore(w.listing(e, dir))
}

func TestBackupOfTheFirstFormatTakesAReset(t *testing.T) {
	w := &world{T: t}
	from := t.TempDir()
	w.must(os.CopyFS(from, os.DirFS(firstFormat)))
	dir := filepath.Join(t.TempDir(), "data")
	_, err := backup.Restore(t.Context(), from, dir, backup.Options{})
	w.must(err)
	saved, err := os.ReadFile(firstFormat + ".txt")
	w.must(err)
	tag := regexp.MustCompile(` at 010b\w{12}`)
	for range 2 { // The first start raises the format.
		e, err := engine.Open(t.Context(), dir, engine.Options{ManualUpkeep: true})
		w.must(err)
		got := w.listing(e, dir)
		w.must(e.Close())
		if got == string(saved) || tag.ReplaceAllString(got, "") != tag.ReplaceAllString(string(saved), "") {
			t.Fatalf("only the cursors' tags should differ:\n%s\nfrom\n%s", got, saved)
		}
	}
}

// listing shows each mailbox's key and Tells, and fails if a Tell's cursor is not valid.
func (w *world) listing(e *engine.Engine, dir string) string {
	folder, err := coins.OpenFolder(filepath.Join(dir, "coins"))
	w.must(err)
	var out strings.Builder
	for _, m := range []qmail.Mailbox{bob, {Serial: 3}, {Serial: 1025}} {
		an, err := folder.AN(m)
		w.must(err)
		fmt.Fprintf(&out, "%s has the AN %x\n", m, an[:])
		for _, t := range enginetest.Held(w, e, m) {
			var p engine.Page
			w.must(e.Read(engine.Query{Mailbox: m, After: t.Cursor}, &p))
			if p.CursorExpired {
				w.Fatalf("the cursor %s has expired", t.Cursor)
			}
			fmt.Fprintf(&out, "%s v%d from %s at %s acked %d\n", t.Record.GUID(), t.Version, t.Record.Sender(), t.Cursor, t.AckedBy)
		}
	}
	return out.String()
}

func TestSegmentThatWasCompressedAgainInALaterFormatIsNotTakenForDamaged(t *testing.T) {
	const segment = "log/0000000000004051.seg"
	w, from, dir := &world{T: t}, t.TempDir(), filepath.Join(t.TempDir(), "data")
	w.must(os.CopyFS(from, os.DirFS(firstFormat)))
	_, err := backup.Restore(t.Context(), from, dir, backup.Options{})
	w.must(err)
	l, err := log.Open(filepath.Join(dir, "log"), log.Options{})
	w.must(err)
	compressed, err := os.ReadFile(filepath.Join(dir, segment+"z"))
	w.must(err)
	const headers = 8192 // Both forms begin with the same.
	first, raw := l.Segments()[0], bytes.NewBuffer(compressed[:headers])
	w.must(errors.Join(l.CopyRaw(raw, first.Base+headers, first.End), l.Close()))
	w.must(errors.Join(os.Remove(filepath.Join(dir, segment+"z")), os.WriteFile(filepath.Join(dir, segment), raw.Bytes(), 0o600)))

	e, err := engine.Open(t.Context(), dir, engine.Options{ManualUpkeep: true, CompressAfter: time.Nanosecond})
	w.must(err)
	defer e.Close()
	w.must(e.Upkeep())
	again, err := os.Stat(filepath.Join(dir, segment+"z"))
	w.must(err)
	if again.Size() >= first.Size {
		t.Fatalf("the segment has %d bytes, and had %d: it must shrink to look cut short", again.Size(), first.Size)
	}
	source, release, err := backup.Pin(e)
	w.must(err)
	defer release()
	report, err := backup.Update(t.Context(), dir, source, from, backup.Options{})
	w.must(err)
	if len(report.Warnings) > 0 {
		t.Fatalf("warnings: %q", report.Warnings)
	}
	_, err = backup.Check(t.Context(), from, backup.Options{})
	w.must(err)
}
