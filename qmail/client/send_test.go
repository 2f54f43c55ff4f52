package client

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/beacon/beacon/internal/bubble"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// mailboxes returns those with the serials 1 to n.
func mailboxes(n int) []qmail.Mailbox {
	list := make([]qmail.Mailbox, n)
	for i := range list {
		list[i].Serial = qmail.Serial(i + 1)
	}
	return list
}

// gatedBeacon refuses the given serials, and admits all others.
func gatedBeacon(raida qmail.RAIDA, refusals map[qmail.Serial]wire.Status) *fakeBeacon {
	b := newBeacon(raida)
	b.gate = func(to qmail.Mailbox) wire.Status {
		if status, refused := refusals[to.Serial]; refused {
			return status
		}
		return wire.StatusOK
	}
	return b
}

func sendTo(t *testing.T, to []qmail.Mailbox, beacons ...*fakeBeacon) (Receipt, error) {
	var clients []*Client
	for _, b := range beacons {
		clients = append(clients, b.client(t))
	}
	return Send(t.Context(), clients, recordAt(1, time.Now()), to...)
}

func wantTold(t *testing.T, b *fakeBeacon, want ...qmail.Mailbox) {
	t.Helper()
	if !slices.Equal(b.told, want) {
		t.Errorf("beacon %d delivered to %v, want %v", b.raida, b.told, want)
	}
}

func TestEachRecipientFailsOverAndHasAFateOfItsOwn(t *testing.T) {
	to := mailboxes(5)
	primary := gatedBeacon(11, map[qmail.Serial]wire.Status{1: wire.StatusFeeRequired, 3: wire.StatusNotHere, 4: wire.StatusNotHere, 5: wire.StatusNotHere})
	secondary := gatedBeacon(14, map[qmail.Serial]wire.Status{4: wire.StatusNotHere, 5: wire.StatusFeeUnknown})
	receipt, err := sendTo(t, to, primary, secondary)

	wantTold(t, primary, to[1])
	wantTold(t, secondary, to[2])
	type summary struct {
		delivered, retryable bool
		beacon               qmail.RAIDA
		failures             int
	}
	var got []summary
	for _, fate := range receipt.Fates {
		got = append(got, summary{fate.Delivered, fate.Retryable(), fate.Server.RAIDA, len(fate.Failures)})
	}
	want := []summary{
		{failures: 1},
		{delivered: true, beacon: 11},
		{delivered: true, beacon: 14, failures: 1},
		{failures: 2},
		{retryable: true, failures: 2},
	}
	if !slices.Equal(got, want) {
		t.Errorf("the fates are %+v, want %+v", got, want)
	}
	if !hasStatus(err, wire.StatusFeeUnknown) {
		t.Errorf("the error does not lead with the status that is worth a retry: %v", err)
	}
}

func TestTellOnOneBeaconFailsIfAnyRecipientGotNothing(t *testing.T) {
	b := gatedBeacon(11, map[qmail.Serial]wire.Status{2: wire.StatusNotHere})
	if err := b.client(t).Tell(t.Context(), recordAt(1, time.Now()), mailboxes(2)...); !hasStatus(err, wire.StatusNotHere) {
		t.Errorf("got %v", err)
	}
}

func TestMissedRepeatsJustTheFailedWithTheirKindsAndFees(t *testing.T) {
	to, common, own := mailboxes(3), qmail.Locker{'C'}, qmail.Locker{'O'}
	b := gatedBeacon(11, map[qmail.Serial]wire.Status{2: wire.StatusFeeUnknown, 3: wire.StatusFeeUnknown})
	receipt, _ := SendEnvelope(t.Context(), []*Client{b.client(t)}, recordAt(1, time.Now()), qmail.Envelope{
		FeeLocker: common,
		Recipients: []qmail.Recipient{
			{Mailbox: to[0]},
			{Mailbox: to[1], Kind: qmail.CC},
			{Mailbox: to[2], Kind: qmail.BCC},
			{Mailbox: to[0], Kind: qmail.CC},
			{Mailbox: to[2], FeeLocker: own},
		},
	})
	wantTold(t, b, to[0])
	want := qmail.Envelope{Recipients: []qmail.Recipient{
		{Mailbox: to[1], Kind: qmail.CC, FeeLocker: common},
		{Mailbox: to[2], Kind: qmail.BCC, FeeLocker: own},
	}}
	if got := receipt.Missed(); !reflect.DeepEqual(got, want) {
		t.Errorf("missed %v, want %v", got, want)
	}
	if routing := b.lastTell[32+48:]; qmail.Locker(routing[31:]) != own {
		t.Error("the routing header does not offer the recipient's own locker")
	}
}

func TestFailingBeaconIsGivenUpAndNotAskedForEveryRecipient(t *testing.T) {
	for name, c := range map[string]struct {
		spoil    func(*fakeBeacon)
		requests int
	}{
		"down":      {func(b *fakeBeacon) { b.down = true }, 0},
		"silent":    {func(b *fakeBeacon) { b.mute = true }, 1},
		"wrong key": {func(b *fakeBeacon) { b.gate = func(qmail.Mailbox) wire.Status { return wire.StatusWrongAN } }, 1},
		"silent gate": {func(b *fakeBeacon) {
			b.gateTime = defaultTellTimeout / 3
			b.gate = func(qmail.Mailbox) wire.Status { return wire.StatusUpstreamDown }
		}, 3},
	} {
		bubble.Test(t, func(t *testing.T) {
			to := mailboxes(wire.MaxRecipients)
			primary, secondary := newBeacon(11), gatedBeacon(14, nil)
			c.spoil(primary)
			if _, err := sendTo(t, to, primary, secondary); err != nil {
				t.Errorf("%s: %v", name, err)
			}
			wantTold(t, secondary, to...)
			if requests := primary.count(wire.CommandTell); requests != c.requests || len(primary.dials) > max(c.requests, 1) {
				t.Errorf("%s: %d requests on %d connections, want %d", name, requests, len(primary.dials), c.requests)
			}
		})
	}
}

func TestSendWaitsOutARateLimitButNotAFullMailbox(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		const perSecond, burst = 10, 100
		to, start, taken := mailboxes(wire.MaxRecipients), time.Now(), 0
		b := newBeacon(11)
		b.gate = func(recipient qmail.Mailbox) wire.Status {
			if taken >= burst+int(perSecond*time.Since(start).Seconds()) {
				return wire.StatusLimited
			}
			taken++
			if recipient == to[0] {
				return wire.StatusLimited
			}
			return wire.StatusOK
		}
		receipt, err := sendTo(t, to, b)
		wantTold(t, b, to[1:]...)
		if err == nil || !receipt.Fates[0].Retryable() || len(receipt.Fates[0].Failures) != 1 {
			t.Errorf("the full mailbox got %+v, %v", receipt.Fates[0], err)
		}
	})
}

func TestInterruptedSendSaysWhoGotTheTell(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		to, b := mailboxes(5), gatedBeacon(11, nil)
		b.gateTime = 2 * time.Second
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		receipt, err := Send(ctx, []*Client{b.client(t)}, recordAt(1, time.Now()), to...)
		if missed := receipt.Missed(); !errors.Is(err, context.DeadlineExceeded) || !reflect.DeepEqual(missed, qmail.EnvelopeTo(to[2:]...)) {
			t.Errorf("missed %v, %v", missed, err)
		}
	})
}
