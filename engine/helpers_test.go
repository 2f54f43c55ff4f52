package engine

import (
	"bytes"
	"crypto/rand"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/internal/bubble"
	"github.com/beacon/beacon/qmail"
)

var alice, bob, carol = qmail.Mailbox{Serial: 1}, qmail.Mailbox{Serial: 2}, qmail.Mailbox{Serial: 3}

const phone, laptop qmail.Device = 0, 255

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

// beacon is an engine under test, in memory unless it is given a directory.
type beacon struct {
	*Engine
	t    testing.TB
	dir  string
	opts Options
}

func openInMemory(t testing.TB, opts Options) *beacon {
	t.Helper()
	opts.FS = vfs.NewMem()
	return openIn(t, "data", opts)
}

func openIn(t testing.TB, dir string, opts Options) *beacon {
	t.Helper()
	opts.RAIDA = new(qmail.RAIDA(11))
	b := &beacon{t: t, dir: dir, opts: opts}
	b.open()
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

func (b *beacon) open() {
	b.t.Helper()
	e, err := Open(b.t.Context(), b.dir, b.opts)
	must(b.t, err)
	b.Engine = e
}

func (b *beacon) restart() {
	b.t.Helper()
	must(b.t, b.Close())
	b.open()
}

func newRecord(from qmail.Mailbox) qmail.Record {
	var guid qmail.GUID
	_, _ = rand.Read(guid[:])
	return qmail.SampleRecord(guid, from, 1)
}

func edited(r qmail.Record) qmail.Record {
	return qmail.SampleRecord(r.GUID(), r.Sender(), r.Timestamp())
}

func (b *beacon) publish(want Outcome, r qmail.Record, to qmail.Mailbox) qmail.Record {
	b.t.Helper()
	outcomes, err := b.Publish(Publication{Record: r, To: []qmail.Mailbox{to}})
	must(b.t, err)
	equal(b.t, "the outcome", outcomes[0], want)
	return r
}

// send delivers n new Tells from alice.
func (b *beacon) send(to qmail.Mailbox, n int) (records []qmail.Record) {
	b.t.Helper()
	for range n {
		records = append(records, b.publish(Delivered, newRecord(alice), to))
	}
	return records
}

func acking(d qmail.Device, r qmail.Record, v qmail.Version) Acknowledgement {
	return Acknowledgement{bob, d, []qmail.Ack{{GUID: r.GUID(), Version: v}}}
}

func (b *beacon) ack(want qmail.AckResult, d qmail.Device, r qmail.Record, v qmail.Version) {
	b.t.Helper()
	results, err := b.Ack(acking(d, r, v))
	must(b.t, err)
	equal(b.t, "the ack's result", results[0], want)
}

// together commits writes as one batch.
func (b *beacon) together(writes ...*Write) {
	b.t.Helper()
	for _, w := range writes {
		w.Done = func(w *Write) { must(b.t, w.Err) }
		must(b.t, b.Submit(w))
	}
	b.Commit()
}

func tellTo(m qmail.Mailbox, r qmail.Record) *Write {
	return &Write{Publication: Publication{Record: r, To: []qmail.Mailbox{m}}}
}

// want reads a page and checks that it lists exactly the records.
func (b *beacon) want(q Query, records ...qmail.Record) Page {
	b.t.Helper()
	var p Page
	must(b.t, b.Read(q, &p))
	wantRecords(b.t, p, records...)
	return p
}

func wantRecords(t testing.TB, p Page, records ...qmail.Record) {
	t.Helper()
	if !slices.EqualFunc(p.Tells, records, func(t Tell, r qmail.Record) bool { return bytes.Equal(t.Record, r) }) {
		t.Fatalf("the page lists %v, want %v", p.Tells, records)
	}
}

func unackedBy(d qmail.Device) Query { return Query{Mailbox: bob, Device: d, HideAcked: true} }

func (b *beacon) status() MailboxStatus {
	b.t.Helper()
	s, err := b.Status(bob, phone)
	must(b.t, err)
	return s
}

const day = 24 * time.Hour

// inBubble runs a test on a fake clock. Pebble's table writer pools channels, which must not cross
// a bubble's wall, and two collections empty every pool.
func inBubble(t *testing.T, test func(*testing.T)) {
	emptyPools := func() { runtime.GC(); runtime.GC() }
	emptyPools()
	defer emptyPools()
	bubble.Test(t, test)
}
