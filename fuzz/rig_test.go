package fuzz

import (
	"bytes"
	"log/slog"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/fuzz/internal/disk"
	"github.com/beacon/beacon/qmail"
)

// rig is an engine on a simulated disk, for tests of one fault each. Alice sends bob numbered Tells.
type rig struct {
	*engine.Engine
	t       testing.TB
	disk    *disk.Disk
	clock   *clock
	opts    engine.Options
	logged  journal
	records []qmail.Record // Those that were accepted.
}

func newRig(t testing.TB, changes ...func(*engine.Options)) *rig {
	r := &rig{t: t, disk: disk.New(1), clock: newClock()}
	r.opts = engine.Options{
		RAIDA: new(raida), Clock: r.clock, ManualUpkeep: true, Logger: slog.New(slog.NewTextHandler(&r.logged, nil)),
		Retention: retention, CompressAfter: -1, SegmentSize: engine.MinSegmentSize, IndexCache: 1,
	}
	for _, change := range changes {
		change(&r.opts)
	}
	r.start()
	t.Cleanup(func() { r.stop() })
	return r
}

func (r *rig) options() engine.Options {
	r.opts.FS = r.disk.Start()
	return r.opts
}

func (r *rig) start() {
	r.t.Helper()
	e, err := engine.Open(r.t.Context(), dataDir, r.options())
	must(r.t, err)
	r.Engine = e
}

func (r *rig) stop()    { must(r.t, r.Close()) }
func (r *rig) restart() { r.stop(); r.start() }

func (r *rig) crash(how disk.Fault) {
	r.disk.Crash(how)
	r.stop()
}

func (r *rig) send(record qmail.Record) error {
	_, err := r.Publish(engine.Publication{Record: record, To: []qmail.Mailbox{bob}})
	return err
}

func (r *rig) tryPublish() error {
	record := qmail.SampleRecord(guid(len(r.records)), alice, 0)
	err := r.send(record)
	if err == nil {
		r.records = append(r.records, record)
	}
	return err
}

func (r *rig) publish(n int) {
	r.t.Helper()
	for range n {
		must(r.t, r.tryPublish())
	}
}

func (r *rig) read(after qmail.Cursor) *engine.Page {
	r.t.Helper()
	var p engine.Page
	must(r.t, r.Read(engine.Query{Mailbox: bob, After: after}, &p))
	return &p
}

// lost lists the accepted Tells that are not served. All that is served must be exact and in order.
func (r *rig) lost() (lost []int) {
	r.t.Helper()
	p := r.read(qmail.Cursor{})
	if p.Total != len(p.Tells) {
		r.t.Fatalf("the page counts %d Tells and lists %d", p.Total, len(p.Tells))
	}
	for n, record := range r.records {
		if len(p.Tells) > 0 && bytes.Equal(p.Tells[0].Record, record) {
			p.Tells = p.Tells[1:]
		} else {
			lost = append(lost, n)
		}
	}
	if len(p.Tells) > 0 {
		r.t.Fatalf("%v is served, but was not accepted with those bytes or in that place", p.Tells[0].Record)
	}
	return lost
}

func (r *rig) wantLost(want ...int) {
	r.t.Helper()
	if got := r.lost(); !slices.Equal(got, want) {
		r.t.Fatalf("Tells %v are not served, want %v\n%s", got, want, r.logged.String())
	}
}

func upTo(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i)
	}
	return numbers
}

func (r *rig) wantLogged(texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.logged.String(), text) {
			r.t.Fatalf("%q was not logged:\n%s", text, r.logged.String())
		}
	}
}

func (r *rig) wantSound() {
	r.t.Helper()
	must(r.t, indexEqualsReplay(r.t.Context(), r.Engine))
}

// verifyStopped does what "beacon verify" does to a store that is not open.
func (r *rig) verifyStopped() engine.Verification {
	r.t.Helper()
	opts := r.options()
	opts.ReadOnly = true
	e, err := engine.Open(r.t.Context(), dataDir, opts)
	must(r.t, err)
	defer e.Close()
	v, err := e.Verify(r.t.Context(), nil)
	must(r.t, err)
	return v
}

// files lists what a folder of the store holds, in order.
func (r *rig) files(folder string) []string {
	names := slices.Sorted(maps.Keys(r.disk.Image()))
	return slices.DeleteFunc(names, func(name string) bool { return path.Dir(name) != path.Join(dataDir, folder) })
}

// locate finds an accepted record in the raw segments.
func (r *rig) locate(n int) (segment string, position int) {
	r.t.Helper()
	image := r.disk.Image()
	for _, name := range r.files("log") {
		position = bytes.Index(image[name], r.records[n])
		if position >= 0 {
			return name, position
		}
	}
	r.t.Fatalf("no segment holds Tell %d", n)
	return "", 0
}

// within lists the Tells that a raw segment holds.
func (r *rig) within(segment string) []int {
	contents := r.disk.Image()[segment]
	return slices.DeleteFunc(upTo(len(r.records)), func(n int) bool { return !bytes.Contains(contents, r.records[n]) })
}

func (r *rig) alter(name string, change func([]byte) []byte) {
	r.disk.Put(name, change(r.disk.Image()[name]))
}

func (r *rig) flip(name string, position int) {
	r.alter(name, func(b []byte) []byte { b[position] ^= 0x10; return b })
}

func (r *rig) dropIndex() { r.disk.Delete(dataDir + "/index") }

// fail makes every operation of a kind fail in a folder of the store, until the next Inject.
func (r *rig) fail(kind disk.Kind, folder string) {
	r.disk.Inject(func(op disk.Op) disk.Fault {
		if op.Kind == kind && strings.HasPrefix(op.Path, path.Join(dataDir, folder)) {
			return disk.IOError
		}
		return disk.None
	})
}

// age lets running time pass, and then has upkeep succeed.
func (r *rig) age(elapsed time.Duration) {
	r.t.Helper()
	r.clock.pass(elapsed)
	must(r.t, r.Upkeep())
}

func compressing(o *engine.Options) { o.CompressAfter = time.Second }

// withAndWithoutIndex meets a fault both ways: in a read through the index, and in a replay.
func withAndWithoutIndex(t *testing.T, test func(t *testing.T, start func(*rig))) {
	t.Run("read", func(t *testing.T) { test(t, (*rig).start) })
	t.Run("replayed", func(t *testing.T) { test(t, func(r *rig) { r.dropIndex(); r.start() }) })
}
