package engine

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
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
			v, err := b.Verify(t.Context())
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
		must(t, os.WriteFile(dir+".txt", b.contents(), 0o600))
	})
}
