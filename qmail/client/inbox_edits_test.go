package client

import (
	"testing"

	"github.com/beacon/beacon/qmail"
)

// editRig catches up, as a new process, after each publication.
func editRig(t *testing.T) (r *rig, primary, secondary *fakeBeacon, publish func(*fakeBeacon, ...[]qmail.Record)) {
	primary, secondary = newBeacon(11), newBeacon(14)
	r = newRig(t, primary, secondary)
	return r, primary, secondary, func(b *fakeBeacon, forms ...[]qmail.Record) {
		for _, form := range forms {
			b.publish(form...)
			r.catchUp()
		}
	}
}

func TestEditBackToEarlierBytesIsDeliveredOnce(t *testing.T) {
	a, b := records(1, 1), records(1, 1)
	r, primary, secondary, publish := editRig(t)
	for _, form := range [][]qmail.Record{a, b, a, a, b} {
		publish(primary, form)
		publish(secondary, form)
	}
	r.wantDelivered(a, b, a, b)
	if !r.got[2].Edit || r.got[2].Version != 3 {
		t.Errorf("the edit back came as %+v", r.got[2])
	}
}

func TestEditBackCountsOnEitherBeacon(t *testing.T) {
	a, b := records(1, 1), records(1, 1)
	r, primary, secondary, publish := editRig(t)
	publish(primary, a, b)
	publish(secondary, b, a)
	r.wantDelivered(a, b, a)
}

func TestLaggingBeaconDoesNotLeaveTheUserWithAnOldForm(t *testing.T) {
	a, b := records(1, 1), records(1, 1)
	r, primary, secondary, publish := editRig(t)
	publish(primary, b) // It replaced a before we looked.
	publish(secondary, a, b)
	r.wantDelivered(b, a, b)
}

func TestLaggingOrRestoredBeaconRepeatsNoEdit(t *testing.T) {
	a, b, c := records(1, 1), records(1, 1), records(1, 1)
	r, primary, secondary, publish := editRig(t)
	publish(primary, a, b, c)
	publish(secondary, a, b, c)
	primary.restore(a...)
	r.catchUp()
	publish(primary, b, c)
	r.wantDelivered(a, b, c)
}

func TestAnotherSendersTellUnderAKnownGUIDIsNoEdit(t *testing.T) {
	a, b := records(1, 1), records(1, 1)
	other := []qmail.Record{qmail.SampleRecord(a[0].GUID(), qmail.Mailbox{Denomination: -2, Serial: 9}, 1)}
	r, primary, secondary, publish := editRig(t)
	publish(primary, a, b)
	publish(secondary, other)
	publish(primary, a)
	r.wantDelivered(a, b, other, a)
	for i, want := range []bool{false, true, false, true} {
		if r.got[i].Edit != want {
			t.Errorf("Tell %d, from %s, has Edit %t", i, r.got[i].Record.Sender(), r.got[i].Edit)
		}
	}
}
