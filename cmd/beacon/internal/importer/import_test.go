package importer

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/admin"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t *testing.T, quota int) *admin.Local {
	store, err := admin.Open(t.Context(), "data", engine.Options{RAIDA: new(qmail.RAIDA(11)), FS: vfs.NewMem(), MaxTellsPerMailbox: quota})
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func put(t *testing.T, root, name string, contents []byte, modified int) {
	path := filepath.Join(root, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, contents, 0o600))
	must(t, os.Chtimes(path, time.Time{}, time.Unix(int64(modified), 0)))
}

var recordsMade atomic.Uint32

// record gives each a timestamp of its own, by which wantHeld knows it.
func record(guid, sender int) qmail.Record {
	sent := qmail.Timestamp(recordsMade.Add(1))
	return qmail.SampleRecord(qmail.GUID{byte(guid >> 8), byte(guid)}, qmail.Mailbox{Serial: qmail.Serial(sender)}, sent)
}

func importAll(t *testing.T, root string, target Target, preview bool) Report {
	t.Helper()
	tree, err := Scan(root)
	must(t, err)
	report, err := tree.Import(t.Context(), target, preview, func(int64, int64) {})
	must(t, err)
	return report
}

func wantHeld(t *testing.T, store admin.Store, m qmail.Mailbox, want ...qmail.Record) {
	t.Helper()
	var held []qmail.Timestamp
	_, err := store.Mailbox(t.Context(), m, func(tell admin.Tell) error {
		held = append(held, tell.Timestamp)
		return nil
	})
	must(t, err)
	if !slices.EqualFunc(held, want, func(sent qmail.Timestamp, r qmail.Record) bool { return sent == r.Timestamp() }) {
		t.Fatalf("%s holds %d Tells, which are not the %d wanted in their order", m, len(held), len(want))
	}
}

// Few GUIDs, senders, contents and times, and a small quota, make every kind of clash common.
func TestPreviewAgreesWithApplyAndRepeatingChangesNothing(t *testing.T) {
	const quota = 4
	var records []qmail.Record
	for i := range 18 {
		records = append(records, record(i%6, i/12))
	}
	reasons := map[string]bool{}
	for seed := range uint64(10) {
		random, root, store := rand.New(rand.NewPCG(seed, 0)), t.TempDir(), openStore(t, quota)
		for round := range 3 {
			for range 15 {
				name := fmt.Sprintf("00/%d/inbox/%d.tell", random.IntN(3), random.IntN(12))
				put(t, root, name, records[random.IntN(len(records))], random.IntN(6))
			}
			var target Target = store
			if round == 0 {
				target = EmptyStore{quota}
			}
			if round == 2 {
				_, err := store.Block(t.Context(), []engine.Block{{Sender: qmail.Mailbox{Serial: 1}, To: &qmail.Mailbox{}}})
				must(t, err)
			}
			preview, applied := importAll(t, root, target, true), importAll(t, root, store, false)
			if !reflect.DeepEqual(preview, applied) {
				t.Fatalf("seed %d, round %d:\npreview %+v\napplied %+v", seed, round, preview, applied)
			}
			if again := importAll(t, root, store, false); again.New+again.Replaced > 0 {
				t.Fatalf("seed %d, round %d: repeating did %+v", seed, round, again)
			}
			for _, s := range applied.Skipped {
				reasons[s.Reason] = true
			}
		}
	}
	if len(reasons) != len(refusals) {
		t.Fatalf("only these refusals occurred: %v", reasons)
	}
}

// cutOff interrupts an import after its first batch.
type cutOff struct {
	Target
	cancel func()
}

func (c cutOff) Import(ctx context.Context, tells []admin.ImportedTell, preview bool) ([]admin.Verdict, error) {
	defer c.cancel()
	return c.Target.Import(ctx, tells, preview)
}

func TestInterruptedImportIsFinishedInOrder(t *testing.T) {
	const mailboxes, each = groupSize*groupsAhead + 1, 3
	root, store := t.TempDir(), openStore(t, 0)
	records := [each]qmail.Record{record(1, 1), record(2, 1), record(3, 1)}
	for m := range mailboxes {
		for i, r := range records {
			put(t, root, fmt.Sprintf("00/%d/inbox/%d.tell", m, each-i), r, i)
		}
	}
	tree, err := Scan(root)
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := tree.Import(ctx, cutOff{store, cancel}, false, func(int64, int64) {}); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	if r := importAll(t, root, store, false); r.Held != batchSize || r.New != mailboxes*each-batchSize {
		t.Fatalf("%+v", r)
	}
	for m := range mailboxes {
		wantHeld(t, store, qmail.Mailbox{Serial: qmail.Serial(m)}, records[:]...)
	}
}

func TestOldRecordsAndOtherSpellingsAreTaken(t *testing.T) {
	old := func(guid int) qmail.Record {
		r := record(guid, 1)[:qmail.RecordHeaderSize+8*qmail.ServerEntrySize]
		clear(r[51:56])
		return r
	}
	plain, footed, current := old(1), append(append(old(2), 0x50, 0x10), make([]byte, 16)...), record(3, 1)
	root, store := t.TempDir(), openStore(t, 0)
	put(t, root, "ff/7/inbox/a.tell", plain, 1)
	put(t, root, "FF/007/Inbox/b.TELL2", footed, 2)
	put(t, root, "ff/7/inbox/c.tell", current, 3)
	if r := importAll(t, root, store, false); r.Mailboxes != 1 || len(r.Skipped) > 0 {
		t.Fatalf("%+v", r)
	}
	wantHeld(t, store, qmail.Mailbox{Denomination: -1, Serial: 7}, plain, footed, current)
}

func TestEachSkipIsNamedWithItsReason(t *testing.T) {
	root, good := t.TempDir(), record(1, 1)
	want := []Skip{{Path: "00/1/inbox/dangling.tell", Reason: unreadable}}
	for _, f := range []struct {
		name, reason string
		contents     []byte
	}{
		{"00/1/inbox/empty.tell", malformed, nil},
		{"00/1/inbox/folder.tell/", notATell, good},
		{"00/1/inbox/huge.tell", malformed, make([]byte, 1<<20)},
		{"00/1/inbox/mail.tell.tmp", notATell, good},
		{"00/1/inbox/newline.tell", malformed, append(slices.Clone(good), '\n')},
		{"00/1/inbox/twice.tell", malformed, slices.Concat(good, good)},
		{"00/1/stray.tell", misplaced, good},
		{"00/4294967296/", misplaced, good},
		{"00/bob/", misplaced, good},
		{"07/", misplaced, good},
	} {
		want = append(want, Skip{Path: f.name, Reason: f.reason})
		if dir, base := filepath.Split(f.name); base == "" {
			f.name = dir + "inbox/a.tell"
		}
		put(t, root, f.name, f.contents, 1)
	}
	must(t, os.Symlink("nowhere", filepath.Join(root, want[0].Path)))
	r := importAll(t, root, EmptyStore{1}, true)
	same := func(got, want Skip) bool {
		return got.Path == filepath.Join(root, want.Path) && got.Reason == want.Reason
	}
	if !slices.EqualFunc(r.Skipped, want, same) || r.Tells != 0 || r.Recoverable() != 1 {
		t.Fatalf("%+v", r)
	}
}
