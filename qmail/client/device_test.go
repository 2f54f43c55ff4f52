package client

import (
	"os"
	"testing"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

func TestRandomDeviceHidesNothingFromOneThatChoseItsID(t *testing.T) {
	mail := records(1, 3)
	b := newBeacon(11, mail...)
	drawn := newRig(t, b)
	drawn.Device = nil
	drawn.catchUp()
	drawn.wantDelivered(mail)

	chosen := newRig(t, b)
	chosen.Device = new(must(drawn.Store.Device()))
	chosen.catchUp()
	chosen.wantDelivered(mail)
}

func TestInboxOfFormat1SendsNoOwedAckUnderItsRandomID(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/inbox-format-1")); err != nil {
		t.Fatal(err)
	}
	inbox := must(OpenInbox(dir, me))
	defer inbox.Close()
	before, _, _ := inbox.Position(11)
	b := newBeacon(11)
	b.history = before.Cursor[2] // An expired cursor would drop the acks anyway.

	listener := Listener{Beacons: []*Client{b.client(t)}, Store: inbox}
	if err := listener.CatchUp(t.Context()); err != nil {
		t.Fatal(err)
	}
	after, _, _ := inbox.Position(11)
	if sent := b.count(wire.CommandAck); sent > 0 || len(after.Acks) > 0 || after.Cursor != before.Cursor {
		t.Errorf("%d acks were sent, and the position went from %+v to %+v", sent, before, after)
	}
}

func TestRandomDeviceGetsWhatAChosenOneAckedUnderItsID(t *testing.T) {
	mail := records(1, 2)
	b := newBeacon(11, mail...)
	for device := range 256 {
		b.tells[0].acks[qmail.Device(device)] = true
	}
	r := newRig(t, b)
	r.Device = nil
	r.catchUp()
	r.wantDelivered(mail)
}

func TestCatchUpAfterExpiryTellsAnotherDevicesAcksFromItsOwn(t *testing.T) {
	for held, warnings := range map[int]int{1: 1, 2: 0} {
		mail := records(1, 2)
		b := newBeacon(11, mail[:held]...)
		r := newRig(t, b)
		r.catchUp()
		b.restore(mail...)
		for i := range b.tells {
			b.tells[i].acks[*r.Device] = true
		}
		r.catchUp()
		r.wantDelivered(mail)
		r.wantEvents(EventSharedDevice, warnings)
	}
}

func TestChosenDeviceHidesWhatItHasAcked(t *testing.T) {
	mail := records(1, 2)
	b := newBeacon(11, mail...)
	r := newRig(t, b)
	b.tells[0].acks[*r.Device] = true
	r.catchUp()
	r.wantDelivered(mail[1:])
}
