package client

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// wantNoMailPassed checks that no durable cursor and no ack has got ahead of the durable records.
func wantNoMailPassed(t *testing.T, r *rig, b *fakeBeacon) {
	t.Helper()
	after := &Inbox{disk: &memDisk{names: r.disk.durable}}
	if _, err := after.readState(me); err != nil {
		t.Fatal(err)
	}
	cursor := after.state.Beacons[b.raida].Cursor
	for _, tell := range b.tells {
		passed := bytes.Compare(tell.cursor[:], cursor[:]) <= 0
		if _, stored := r.disk.durable[fileOf(tell.record)]; passed && !stored {
			t.Fatalf("the cursor has passed %v, which is not stored", tell.record)
		}
		if len(tell.acks) > 0 && !passed {
			t.Fatalf("%v was acked before its cursor was saved", tell.record)
		}
	}
}

// The listener is stopped before each change to its disk in turn, which covers every point between
// receiving, storing, saving the cursor, delivering and acking. It is then stopped again while it
// recovers, this time always by a power cut.
func TestStoppingAtAnyStepLosesNothing(t *testing.T) {
	mail := records(1, 5)
	for name, survival := range map[string]float64{"kill": -1, "power cut": 0, "power cut that keeps some": 0.5} {
		t.Run(name, func(t *testing.T) {
			random, steps := rand.New(rand.NewPCG(1, 2)), 0
			for first := 1; steps == 0; first++ {
				for second := 1; second <= 12; second++ {
					if !stopTwice(t, mail, first, second, random, survival) {
						steps = first
					}
				}
			}
			if steps < 30 {
				t.Errorf("a whole catch-up took only %d steps", steps)
			}
		})
	}
}

// stopTwice reports whether the first stop came before the catch-up was over.
func stopTwice(t *testing.T, mail []qmail.Record, first, second int, random *rand.Rand, survival float64) bool {
	b := newBeacon(11, mail...)
	b.pageSize = 2
	r := newRig(t, b)
	defer r.Beacons[0].Close()
	r.Device = new(qmail.Device(7)) // With hide_acked, an early ack would lose mail too.

	r.disk.cutAt = first
	stopped := errors.Is(r.tryCatchUp(), errPowerCut)
	if survival >= 0 {
		r.disk.reboot(random, survival)
	}
	wantNoMailPassed(t, r, b)
	r.disk.cutAt = r.disk.changes + second
	_ = r.tryCatchUp()
	r.disk.reboot(random, max(survival, 0))
	wantNoMailPassed(t, r, b)

	r.disk.cutAt = 0
	r.catchUp()
	for _, record := range mail {
		if !holds(r.delivered(), record) || !bytes.Equal(r.disk.durable[fileOf(record)], record) {
			t.Fatalf("stopped at steps %d and %d, %v was lost", first, second, record)
		}
	}
	wantRecords(t, "acked", b.acked(), mail)
	if repeats := len(r.got) - len(mail); repeats > 2*b.pageSize {
		t.Fatalf("two stops repeated %d Tells, more than a page each", repeats)
	}
	return stopped
}

func TestLosingTheConnectionAtAnyReplyLosesAndRepeatsNothing(t *testing.T) {
	mail := records(1, 5)
	for lost := 1; lost <= 7; lost++ { // A status, and three pages with their acks.
		b, replies := newBeacon(11, mail...), 0
		b.pageSize = 2
		b.garble = func(_ wire.Command, reply []byte) []byte {
			replies++
			if replies >= lost {
				return reply[:len(reply)/2]
			}
			return reply
		}
		r := newRig(t, b)
		if err := r.tryCatchUp(); !errors.Is(err, ErrUnreachable) {
			t.Fatalf("losing reply %d gave %v", lost, err)
		}
		wantNoMailPassed(t, r, b)
		b.with(func() { b.garble = nil })
		r.catchUp()
		r.wantDelivered(mail)
		wantRecords(t, "acked", b.acked(), mail)
	}
}

// brokenStore fails one kind of write.
type brokenStore struct {
	Store
	failing string
}

func (s brokenStore) Add(tells []Tell) ([]Tell, error) {
	if s.failing == "records" {
		return nil, errPowerCut
	}
	return s.Store.Add(tells)
}

func (s brokenStore) SetPosition(beacon qmail.RAIDA, p Position) error {
	if s.failing == "cursor" {
		return errPowerCut
	}
	return s.Store.SetPosition(beacon, p)
}

func TestFailingStoreMeansNoCallbackNoAckAndNoCursor(t *testing.T) {
	for _, failing := range []string{"records", "cursor"} {
		mail := records(1, 2)
		primary, secondary := newBeacon(11, mail...), newBeacon(14, mail...)
		r := newRig(t, primary, secondary)
		if err := r.open(); err != nil {
			t.Fatal(err)
		}
		r.Store = brokenStore{r.Store, failing}
		if err := r.Listen(t.Context()); !errors.Is(err, errPowerCut) {
			t.Fatalf("with failing %s the listener ended with %v", failing, err)
		}
		r.wantDelivered()
		wantRecords(t, "acked", slices.Concat(primary.acked(), secondary.acked()), nil)
		if position, _, _ := r.Store.Position(11); !position.Cursor.IsZero() {
			t.Errorf("with failing %s the cursor moved", failing)
		}
		r.catchUp()
		r.wantDelivered(mail)
	}
}

func TestTellThatTheCallbackRefusedComesFirstNextTime(t *testing.T) {
	mail := records(1, 3)
	b := newBeacon(11, mail...)
	r := newRig(t, b)
	accept, refusal := r.OnTell, errors.New("the pipe is closed")
	r.OnTell = func(tell Tell) error {
		if len(r.got) == 1 {
			return refusal
		}
		return accept(tell)
	}
	if err := r.tryCatchUp(); !errors.Is(err, refusal) {
		t.Fatal(err)
	}
	b.with(func() { b.down = true })
	r.OnTell = accept
	if err := r.tryCatchUp(); !errors.Is(err, ErrUnreachable) {
		t.Fatal(err)
	}
	r.wantDelivered(mail)
	if last := r.got[2]; last.Beacon != 11 || last.Version != 1 || last.Published.IsZero() {
		t.Errorf("it came back as %+v", last)
	}
}

func TestLyingBeaconMovesNoCursor(t *testing.T) {
	mail := records(1, 2)
	for what, at := range map[string]int{"signature": 20, "count": 32 + 72 + 3, "next cursor": 32 + 72 + 23, "size": 9} {
		b := newBeacon(11, mail...)
		b.garble = func(command wire.Command, reply []byte) []byte {
			if command == wire.CommandWait {
				reply[at] ^= 0x81
			}
			return reply
		}
		r := newRig(t, b)
		if err := r.tryCatchUp(); !errors.Is(err, wire.ErrReply) {
			t.Errorf("a wrong %s gave %v", what, err)
		}
		if _, found, _ := r.Store.Position(11); found || len(r.got) > 0 {
			t.Errorf("a wrong %s was believed", what)
		}
	}
}
