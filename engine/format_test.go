package engine_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/internal/datadir"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

var saveFormat = flag.Bool("save-format", false, "add a store of the current format to testdata")

// TestStoreOfEveryFormatOpensWhole opens the stores in testdata, which are never rewritten, with
// their index and without, and compares what they serve with what they served when they were saved.
func TestStoreOfEveryFormatOpensWhole(t *testing.T) {
	if *saveFormat {
		saveStore(t, fmt.Sprintf("testdata/format-%d", datadir.Format))
	}
	for format := 1; format <= datadir.Format; format++ {
		saved := fmt.Sprintf("testdata/format-%d", format)
		want, err := os.ReadFile(saved + ".txt")
		Must(t, err)
		for _, removed := range []string{"nothing", datadir.IndexDir} {
			dir := t.TempDir()
			Must(t, os.CopyFS(dir, os.DirFS(saved)))
			Must(t, os.RemoveAll(filepath.Join(dir, removed)))
			b := OpenIn(t, dir, engine.Options{})
			Equal(t, fmt.Sprintf("format %d without %s", format, removed), string(contents(b)), string(want))
			v, err := b.Verify(t.Context(), nil)
			Must(t, err)
			if !v.Sound() {
				t.Fatalf("the verification found %+v", v)
			}
			b.Send(Bob, 1)
		}
	}
}

// contents lists every Tell as a client sees it.
func contents(b *Beacon) []byte {
	var out bytes.Buffer
	for _, m := range []qmail.Mailbox{Bob, Carol} {
		for _, t := range Held(b.T, b.Engine, m) {
			var p engine.Page
			Must(b.T, b.Read(engine.Query{Mailbox: m, After: t.Cursor}, &p))
			fmt.Fprintf(&out, "%v %v v%d %d acked %v, %d follow, expired %v: %x\n",
				m, t.Cursor, t.Version, t.Published.UnixMilli(), t.AckedBy, p.Total, p.CursorExpired, []byte(t.Record))
		}
	}
	for _, block := range b.Blocks() {
		fmt.Fprintln(&out, "blocked:", block)
	}
	return out.Bytes()
}

// saveStore makes a store with every kind of event, and with trimmed, compressed and raw segments.
func saveStore(t *testing.T, dir string) {
	if _, err := os.Stat(dir); err == nil {
		t.Fatalf("%s exists, and a saved store must never change", dir)
	}
	InBubble(t, func(t *testing.T) {
		b := OpenIn(t, dir, engine.Options{Retention: time.Hour, CompressAfter: time.Minute})
		b.Send(Bob, 2)
		b.MustBlock(engine.Block{Sender: Carol, To: &Alice}, engine.Block{Sender: Carol})
		b.MustUnblock(engine.Block{Sender: Carol})
		time.Sleep(2 * time.Hour)
		sent := b.Send(Bob, 3)
		b.WantAck(qmail.Acked, Phone, sent[0], 1)
		b.WantAck(qmail.Acked, Laptop, sent[0], 1)
		Must(t, b.Close())
		Must(t, engine.Rebuild(t.Context(), dir, b.Opts, false))
		b.Open()
		time.Sleep(3 * time.Minute)
		b.WantPublish(engine.Repeated, sent[0], Bob)
		b.WantPublish(engine.Edited, EditOf(sent[1]), Bob)
		_, err := b.Publish(engine.Publication{Record: NewRecord(Carol), To: []qmail.Mailbox{Bob, Carol}, FileTime: time.Unix(1, 2)})
		Must(t, err)
		_, err = b.Retire(Bob, Laptop)
		Must(t, err)
		b.MustPurge(engine.Purge{Mailbox: Bob, GUID: new(b.Send(Bob, 1)[0].GUID())})
		b.MustBlock(engine.Block{Sender: Bob}, engine.Block{Sender: Carol, To: &Carol})
		b.MustUnblock(engine.Block{Sender: Carol, To: &Carol})
		Must(t, os.WriteFile(dir+".txt", contents(b), 0o600))
	})
}

func TestStoreOfFormat1KnowsItsLogBeforeAndAfterTheUpgrade(t *testing.T) {
	dir := t.TempDir()
	Must(t, os.CopyFS(dir, os.DirFS("testdata/format-1")))
	logPath := filepath.Join(dir, datadir.LogDir)
	for range 2 {
		Must(t, os.RemoveAll(logPath))
		Must(t, os.Mkdir(logPath, 0o700))
		if _, err := engine.Open(t.Context(), dir, engine.Options{}); err == nil || !strings.Contains(err.Error(), "had a log") {
			t.Fatalf("Open with an empty log: %v", err)
		}
		// The second time this is a log put back to before the upgrade.
		Must(t, os.CopyFS(logPath, os.DirFS("testdata/format-1/log")))
		b := OpenIn(t, dir, engine.Options{})
		Equal(t, "the Tells held", b.BobsStatus().Retained, 4)
		identity, err := os.ReadFile(filepath.Join(dir, datadir.IdentityFile))
		Must(t, err)
		var stored struct{ Format int }
		Must(t, json.Unmarshal(identity, &stored))
		Equal(t, "the format", stored.Format, datadir.Format)
		Must(t, b.Close())
	}
}

func TestStoreThatTookItsIDFromAnUpgradedLogKnowsThatLogsOlderPart(t *testing.T) {
	dir := t.TempDir()
	Must(t, os.CopyFS(dir, os.DirFS("testdata/format-1")))
	b := OpenIn(t, dir, engine.Options{})
	// A node that joins a cluster has the same: the log, and no identity yet.
	Must(t, errors.Join(b.Close(), os.Remove(filepath.Join(dir, datadir.IdentityFile))))
	b.Open()
	logPath := filepath.Join(dir, datadir.LogDir)
	Must(t, errors.Join(b.Close(), os.RemoveAll(logPath), os.CopyFS(logPath, os.DirFS("testdata/format-1/log"))))
	b.Open()
	Equal(t, "the Tells held", b.BobsStatus().Retained, 4)
}
