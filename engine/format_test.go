package engine

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/beacon/beacon/qmail"
)

var saveFormat = flag.Bool("save-format", false, "add a store of the current format to testdata")

// TestStoreOfEveryFormatOpensWhole opens the stores in testdata, which are never rewritten, with
// their index and without, and compares what they serve with what they served when they were saved.
func TestStoreOfEveryFormatOpensWhole(t *testing.T) {
	if *saveFormat {
		saveStore(t, fmt.Sprintf("testdata/format-%d", storeFormat))
	}
	for format := 1; format <= storeFormat; format++ {
		saved := fmt.Sprintf("testdata/format-%d", format)
		want, err := os.ReadFile(saved + ".txt")
		must(t, err)
		for _, removed := range []string{"nothing", indexDir} {
			dir := t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS(saved)))
			must(t, os.RemoveAll(filepath.Join(dir, removed)))
			b := openIn(t, dir, Options{})
			equal(t, fmt.Sprintf("format %d without %s", format, removed), string(b.contents()), string(want))
			v, err := b.Verify(t.Context(), nil)
			must(t, err)
			equal(t, "sound", v.Sound(), true)
			b.send(bob, 1)
		}
	}
}

// contents lists every Tell as a client sees it.
func (b *beacon) contents() []byte {
	var out bytes.Buffer
	for _, m := range []qmail.Mailbox{bob, carol} {
		tells, err := b.Inspect(m)
		must(b.t, err)
		for _, t := range tells {
			var p Page
			must(b.t, b.Read(Query{Mailbox: m, After: t.Cursor}, &p))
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
	inBubble(t, func(t *testing.T) {
		b := openIn(t, dir, Options{Retention: time.Hour, CompressAfter: time.Minute})
		b.send(bob, 2)
		b.block(Block{carol, &alice}, Block{Sender: carol})
		b.unblock(Block{Sender: carol})
		time.Sleep(2 * time.Hour)
		sent := b.send(bob, 3)
		b.ack(qmail.Acked, phone, sent[0], 1)
		b.ack(qmail.Acked, laptop, sent[0], 1)
		must(t, b.Close())
		must(t, Rebuild(t.Context(), dir, b.opts, false))
		b.open()
		time.Sleep(3 * time.Minute)
		b.publish(Repeated, sent[0], bob)
		b.publish(Edited, edited(sent[1]), bob)
		_, err := b.Publish(Publication{Record: newRecord(carol), To: []qmail.Mailbox{bob, carol}, FileTime: time.Unix(1, 2)})
		must(t, err)
		_, err = b.Retire(bob, laptop)
		must(t, err)
		b.purge(Purge{Mailbox: bob, GUID: new(b.send(bob, 1)[0].GUID())})
		b.block(Block{Sender: bob}, Block{carol, &carol})
		b.unblock(Block{carol, &carol})
		must(t, os.WriteFile(dir+".txt", b.contents(), 0o600))
	})
}

func TestStoreOfFormat1KnowsItsLogBeforeAndAfterTheUpgrade(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/format-1")))
	logPath := filepath.Join(dir, logDir)
	for range 2 {
		must(t, os.RemoveAll(logPath))
		must(t, os.Mkdir(logPath, 0o700))
		if _, err := Open(t.Context(), dir, Options{}); err == nil || !strings.Contains(err.Error(), "had a log") {
			t.Fatalf("Open with an empty log: %v", err)
		}
		// The second time this is a log put back to before the upgrade.
		must(t, os.CopyFS(logPath, os.DirFS("testdata/format-1/log")))
		b := openIn(t, dir, Options{})
		equal(t, "the Tells held", b.status().Retained, 4)
		equal(t, "the format", b.Engine.dir.stored.Format, storeFormat)
		must(t, b.Close())
	}
}

func TestStoreThatTookItsIDFromAnUpgradedLogKnowsThatLogsOlderPart(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/format-1")))
	b := openIn(t, dir, Options{})
	// A node that joins a cluster has the same: the log, and no identity yet.
	must(t, errors.Join(b.Close(), os.Remove(filepath.Join(dir, identityFile))))
	b.open()
	logPath := filepath.Join(dir, logDir)
	must(t, errors.Join(b.Close(), os.RemoveAll(logPath), os.CopyFS(logPath, os.DirFS("testdata/format-1/log"))))
	b.open()
	equal(t, "the Tells held", b.status().Retained, 4)
}
