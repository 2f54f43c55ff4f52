package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/beacon/beacon/qmail"
)

var errPowerCut = errors.New("power cut")

// memDisk is a directory whose power can be cut before any change.
type memDisk struct {
	mu      sync.Mutex
	names   map[string][]byte
	durable map[string][]byte // The names at the latest sync.
	changes int
	cutAt   int // The change that fails, with all after it; 0 for none.
}

func newDisk() *memDisk { return &memDisk{names: map[string][]byte{}, durable: map[string][]byte{}} }

func (d *memDisk) change(apply func()) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.changes++
	if d.cutAt > 0 && d.changes >= d.cutAt {
		return errPowerCut
	}
	apply()
	return nil
}

func (d *memDisk) Write(name string, contents []byte) error {
	return d.change(func() { d.names[name] = bytes.Clone(contents) })
}

func (d *memDisk) Rename(from, to string) error {
	return d.change(func() { d.names[to] = d.names[from]; delete(d.names, from) })
}

func (d *memDisk) Remove(name string) error { return d.change(func() { delete(d.names, name) }) }
func (d *memDisk) Sync() error              { return d.change(func() { d.durable = maps.Clone(d.names) }) }
func (d *memDisk) list() ([]string, error)  { return slices.Sorted(maps.Keys(d.names)), nil }

func (d *memDisk) read(name string, _ int64) ([]byte, error) {
	if contents, ok := d.names[name]; ok {
		return bytes.Clone(contents), nil
	}
	return nil, fs.ErrNotExist
}

// reboot keeps what was synced, and each other name with the given chance.
func (d *memDisk) reboot(random *rand.Rand, chance float64) {
	for _, name := range slices.Sorted(maps.Keys(d.names)) {
		if random.Float64() < chance {
			d.durable[name] = d.names[name]
		}
	}
	d.names = maps.Clone(d.durable)
}

// rig is one device: a listener, its disk, and all that it has reported over its runs.
type rig struct {
	Listener
	t    *testing.T
	disk *memDisk

	mu     sync.Mutex
	got    []Tell
	events []Event
}

func newRig(t *testing.T, beacons ...*fakeBeacon) *rig {
	r := &rig{t: t, disk: newDisk()}
	r.Device = new(qmail.Device(7)) // So that it acks.
	r.Fallback = true               // A pipe is not loopback.
	for _, b := range beacons {
		r.Beacons = append(r.Beacons, b.client(t))
	}
	r.OnTell = func(tell Tell) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if _, ok := r.disk.durable[fileOf(tell.Record)]; !ok {
			t.Errorf("%v was delivered before it was durable", tell.Record)
		}
		r.got = append(r.got, tell)
		return nil
	}
	r.OnEvent = func(event Event) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.events = append(r.events, event)
	}
	return r
}

// open reads the inbox from the disk, as a new process would.
func (r *rig) open() error {
	inbox := &Inbox{dir: "inbox", disk: r.disk, lock: io.NopCloser(nil)}
	r.Store = inbox
	return inbox.load(me)
}

func (r *rig) tryCatchUp() error {
	if err := r.open(); err != nil {
		return err
	}
	return r.CatchUp(r.t.Context())
}

func (r *rig) catchUp() {
	r.t.Helper()
	if err := r.tryCatchUp(); err != nil {
		r.t.Fatal(err)
	}
}

// listen runs until the end of the test, which must be in a bubble.
func (r *rig) listen() {
	if err := r.open(); err != nil {
		r.t.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- r.Listen(r.t.Context()) }()
	r.t.Cleanup(func() {
		if err := <-done; !errors.Is(err, context.Canceled) {
			r.t.Errorf("the listener ended with %v", err)
		}
	})
	synctest.Wait()
}

// pass lets fake time go by, and everything that is due happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) delivered() (list []qmail.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, tell := range r.got {
		list = append(list, tell.Record)
	}
	return list
}

func (r *rig) wantDelivered(want ...[]qmail.Record) {
	r.t.Helper()
	wantRecords(r.t, "delivered", r.delivered(), slices.Concat(want...))
}

func wantRecords(t *testing.T, what string, got, want []qmail.Record) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b qmail.Record) bool { return bytes.Equal(a, b) }) {
		t.Fatalf("%s %d: %v\nwant %d: %v", what, len(got), got[:min(len(got), 9)], len(want), want[:min(len(want), 9)])
	}
}

func holds(list []qmail.Record, record qmail.Record) bool {
	return slices.ContainsFunc(list, func(r qmail.Record) bool { return bytes.Equal(r, record) })
}

func (r *rig) wantEvents(kind EventKind, want int) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := slices.DeleteFunc(slices.Clone(r.events), func(e Event) bool { return e.Kind != kind }); len(got) != want {
		r.t.Fatalf("%d %s events, want %d: %v", len(got), kind, want, got)
	}
}
