// Package enginetest has the words in which the tests of the engine and of a cluster's member are written.
package enginetest

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/internal/commit"
	"github.com/beacon/beacon/internal/bubble"
	"github.com/beacon/beacon/qmail"
)

// The mailboxes. Unless a helper is told otherwise, Alice sends and Bob receives.
var (
	Alice = qmail.Mailbox{Serial: 1}
	Bob   = qmail.Mailbox{Serial: 2}
	Carol = qmail.Mailbox{Serial: 3}
)

// The devices.
const (
	Phone  qmail.Device = 0
	Laptop qmail.Device = 255
)

// Must ends the test after an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal ends the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

// Beacon is an engine under test.
type Beacon struct {
	*engine.Engine
	T    testing.TB
	Dir  string
	Opts engine.Options
}

// OpenInMemory opens a new store in memory.
func OpenInMemory(t testing.TB, opts engine.Options) *Beacon {
	t.Helper()
	opts.FS = vfs.NewMem()
	return OpenIn(t, "data", opts)
}

// OpenIn opens a store of RAIDA 11, and closes it when the test ends.
func OpenIn(t testing.TB, dir string, opts engine.Options) *Beacon {
	t.Helper()
	opts.RAIDA = new(qmail.RAIDA(11))
	b := &Beacon{T: t, Dir: dir, Opts: opts}
	b.Open()
	t.Cleanup(func() { Must(t, b.Close()) })
	return b
}

// Open opens the store again, with Opts as they are now.
func (b *Beacon) Open() {
	b.T.Helper()
	e, err := engine.Open(b.T.Context(), b.Dir, b.Opts)
	Must(b.T, err)
	b.Engine = e
}

// Restart closes and opens.
func (b *Beacon) Restart() {
	b.T.Helper()
	Must(b.T, b.Close())
	b.Open()
}

// NewRecord has a random GUID.
func NewRecord(from qmail.Mailbox) qmail.Record {
	var guid qmail.GUID
	_, _ = rand.Read(guid[:])
	return qmail.SampleRecord(guid, from, 1)
}

// EditOf has the same GUID and sender, and other bytes.
func EditOf(r qmail.Record) qmail.Record {
	return qmail.SampleRecord(r.GUID(), r.Sender(), r.Timestamp())
}

// WantPublish publishes a record to one mailbox, and returns the record.
func (b *Beacon) WantPublish(want engine.Outcome, r qmail.Record, to qmail.Mailbox) qmail.Record {
	b.T.Helper()
	outcomes, err := b.Publish(engine.Publication{Record: r, To: []qmail.Mailbox{to}})
	Must(b.T, err)
	Equal(b.T, "the outcome", outcomes[0], want)
	return r
}

// Send delivers n new Tells from Alice, one by one.
func (b *Beacon) Send(to qmail.Mailbox, n int) (records []qmail.Record) {
	b.T.Helper()
	for range n {
		records = append(records, b.WantPublish(engine.Delivered, NewRecord(Alice), to))
	}
	return records
}

// SendMany delivers n new Tells from Alice, in few commits.
func (b *Beacon) SendMany(n int, to func(i int) qmail.Mailbox) {
	b.T.Helper()
	writes := make([]*engine.Write, n)
	for i := range writes {
		writes[i] = TellTo(to(i), NewRecord(Alice))
	}
	for batch := range slices.Chunk(writes, commit.MaxQueuedWrites) {
		b.Together(batch...)
	}
}

// Acking is an ack of Bob's.
func Acking(d qmail.Device, r qmail.Record, v qmail.Version) engine.Acknowledgement {
	return engine.Acknowledgement{Mailbox: Bob, Device: d, Acks: []qmail.Ack{{GUID: r.GUID(), Version: v}}}
}

// WantAck sends an ack of Bob's.
func (b *Beacon) WantAck(want qmail.AckResult, d qmail.Device, r qmail.Record, v qmail.Version) {
	b.T.Helper()
	results, err := b.Ack(Acking(d, r, v))
	Must(b.T, err)
	Equal(b.T, "the ack's result", results[0], want)
}

// Together commits writes as one batch.
func (b *Beacon) Together(writes ...*engine.Write) {
	b.T.Helper()
	for _, w := range writes {
		w.Done = func(w *engine.Write) { Must(b.T, w.Err) }
		Must(b.T, b.Submit(w))
	}
	b.Lead()
}

// TellTo is a write of a record to one mailbox.
func TellTo(m qmail.Mailbox, r qmail.Record) *engine.Write {
	return &engine.Write{Publication: engine.Publication{Record: r, To: []qmail.Mailbox{m}}}
}

// Want reads a page, and checks that it lists exactly the records.
func (b *Beacon) Want(q engine.Query, records ...qmail.Record) engine.Page {
	b.T.Helper()
	var p engine.Page
	Must(b.T, b.Read(q, &p))
	WantRecords(b.T, p, records...)
	return p
}

// WantRecords checks that a page lists exactly the records.
func WantRecords(t testing.TB, p engine.Page, records ...qmail.Record) {
	t.Helper()
	if !slices.EqualFunc(p.Tells, records, func(t engine.Tell, r qmail.Record) bool { return bytes.Equal(t.Record, r) }) {
		t.Fatalf("the page lists %v, want %v", p.Tells, records)
	}
}

// UnackedBy asks for what a device of Bob's has not acked.
func UnackedBy(d qmail.Device) engine.Query {
	return engine.Query{Mailbox: Bob, Device: d, HideAcked: true}
}

// BobsStatus is as his phone sees it.
func (b *Beacon) BobsStatus() engine.MailboxStatus {
	b.T.Helper()
	s, err := b.Status(Bob, Phone)
	Must(b.T, err)
	return s
}

// Day is 24 hours.
const Day = 24 * time.Hour

// InBubble runs a test on a fake clock. Pebble's table writer pools channels, which must not cross
// a bubble's wall, and two collections empty every pool.
func InBubble(t *testing.T, test func(*testing.T)) {
	emptyPools := func() { runtime.GC(); runtime.GC() }
	emptyPools()
	defer emptyPools()
	bubble.Test(t, test)
}

// Below ends the test unless got is less than bound.
func Below[T cmp.Ordered](t testing.TB, what string, got, bound T) {
	t.Helper()
	if got >= bound {
		t.Fatalf("%s is %v, want less than %v", what, got, bound)
	}
}

// Above ends the test unless got is more than bound.
func Above[T cmp.Ordered](t testing.TB, what string, got, bound T) {
	t.Helper()
	if got <= bound {
		t.Fatalf("%s is %v, want more than %v", what, got, bound)
	}
}

// WantErrText ends the test unless the error has the words.
func WantErrText(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("the error is %v, want one with %q", err, words)
	}
}

// WantErr ends the test unless the error wraps want.
func WantErr(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("the error is %v, want %v", got, want)
	}
}

// ToBob is the publication of a record to him.
func ToBob(r qmail.Record) engine.Publication {
	return engine.Publication{Record: r, To: []qmail.Mailbox{Bob}}
}

// OfBob asks for all his Tells.
var OfBob = engine.Query{Mailbox: Bob}
