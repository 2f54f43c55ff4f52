package client

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/beacon/beacon/internal/bubble"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

func TestServerIDMayBeLeftOutOnItsUsualPort(t *testing.T) {
	for text, want := range map[string]Server{
		"11=host:7000":    {11, "host:7000"},
		" 3 = host:50011": {3, "host:50011"},
		"host:50000":      {0, "host:50000"},
		"[::1]:50024":     {24, "[::1]:50024"},
		"14=host":         {14, "host:50014"},
		"14=[::1]":        {14, "[::1]:50014"},
	} {
		if got, err := ParseServer(text); err != nil || got != want {
			t.Errorf("%q is %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "host", "host:50025", "host:49999", "25=host:1", "x=host:1", "1=", "1=host:0", "1=host:65536", "1=:7", "1=tcp://host"} {
		if got, err := ParseServer(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestRefusalCarriesItsStatusAndAdvice(t *testing.T) {
	b := newBeacon(14)
	for want, c := range map[string]struct {
		raida  qmail.RAIDA
		status wire.Status
	}{
		"RAIDA 14, so write it as 14=fake:1": {11, wire.StatusWrongRAIDA},
		"check that the key file":            {14, wire.StatusBadChallenge},
	} {
		key := myKey()
		key.ANs[14][0]++
		client, _ := New(key, Server{c.raida, "fake:1"}, Options{Dial: b.dial})
		err := client.Echo(t.Context())
		if refusal, ok := errors.AsType[*StatusError](err); !ok || refusal.Status != c.status || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want status %d and %q", err, c.status, want)
		}
	}
}

func TestConnectionIsKeptAndReplacedWhenTheServerClosesIt(t *testing.T) {
	for old, wantDials := range map[bool]int{false: 1, true: 3} {
		b := newBeacon(11)
		b.old = old
		c := b.client(t)
		for range 3 {
			if err := c.Echo(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		if len(b.dials) != wantDials {
			t.Errorf("%d connections, want %d", len(b.dials), wantDials)
		}
	}
}

func TestParkedWaitEndsWithItsContextItsHoldOrItsTimeout(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b, w := newBeacon(11), wire.Wait{MaxHold: time.Minute}
		c := b.client(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := c.Wait(ctx, 0, w); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, ErrUnreachable) {
			t.Errorf("the context's end gave %v", err)
		}
		if page, err := c.Wait(t.Context(), 0, w); err != nil || page.Total != 0 {
			t.Errorf("the hold's end gave %+v, %v", page, err)
		}
		if list, err := c.Ping(t.Context(), 0); err != nil || list.Records != nil {
			t.Errorf("the end of a Ping's hold gave %+v, %v", list, err)
		}
		b.with(func() { b.mute = true })
		if _, err := c.Wait(t.Context(), 0, w); !errors.Is(err, ErrUnreachable) {
			t.Errorf("silence gave %v", err)
		}
	})
}

func TestLongestTimeoutDoesNotWrapRound(t *testing.T) {
	b := newBeacon(11, records(1, 1)...)
	c := must(New(myKey(), Server{11, "fake:11"}, Options{Dial: b.dial, Timeout: math.MaxInt64}))
	defer c.Close()
	if _, err := c.Wait(t.Context(), 0, wire.Wait{}); err != nil {
		t.Error(err)
	}
}

func TestAckSplitsWhatOneRequestCannotHold(t *testing.T) {
	b := newBeacon(11, records(1, 1)...)
	acks := append(make([]qmail.Ack, wire.MaxAcks), qmail.Ack{GUID: b.tells[0].record.GUID(), Version: 1})
	results, err := b.client(t).Ack(t.Context(), 5, acks...)
	if err != nil || len(results) != len(acks) || results[0] != qmail.NoSuchTell || results[wire.MaxAcks] != qmail.Acked {
		t.Errorf("%d results, %v", len(results), err)
	}
}

func TestSendFailsOverUnlessTheTellItselfIsRefused(t *testing.T) {
	for status, wantBeacon := range map[wire.Status]qmail.RAIDA{250: 11, 0: 14, 18: 14, 160: 14, 167: 14, 194: 14, 253: 14, 254: 14, 198: 0, 168: 0, 169: 0, 236: 0, 237: 0} {
		primary, secondary := newBeacon(11), newBeacon(14)
		primary.down, primary.refuse = status == 0, map[wire.Command]wire.Status{wire.CommandTell: status}
		receipt, err := Send(t.Context(), []*Client{primary.client(t), secondary.client(t)}, recordAt(1, time.Now()), me)
		if failedOver := wantBeacon == 14; receipt.Server.RAIDA != wantBeacon || (err != nil) != (wantBeacon == 0) ||
			(len(secondary.tells) == 1) != failedOver || (len(receipt.Failures) == 1) != failedOver {
			t.Errorf("status %d on the primary gave %+v, %v", status, receipt, err)
		}
	}
}

func TestEnvelopeReachesTheBeaconThatTakesTheTell(t *testing.T) {
	primary, secondary, fee := newBeacon(11), newBeacon(14), qmail.Locker{1, 15: 2}
	primary.down = true
	e := qmail.Envelope{Recipients: []qmail.Recipient{{Mailbox: me, Kind: qmail.BCC}}, FeeLocker: fee}
	must(SendEnvelope(t.Context(), []*Client{primary.client(t), secondary.client(t)}, recordAt(1, time.Now()), e))
	if address := secondary.lastTell[32+48+48:][:32]; address[0] != 2 || qmail.Locker(address[8:]) != fee {
		t.Errorf("the address is %x", address)
	}
}

func TestSendThatFailsEverywhereGivesEveryCause(t *testing.T) {
	primary, secondary := newBeacon(11), newBeacon(14)
	primary.down, secondary.refuse = true, map[wire.Command]wire.Status{wire.CommandTell: wire.StatusLimited}
	_, err := Send(t.Context(), []*Client{primary.client(t), secondary.client(t)}, recordAt(1, time.Now()), me)
	if !errors.Is(err, ErrUnreachable) || !hasStatus(err, wire.StatusLimited) {
		t.Error(err)
	}
}

func TestBadTellIsRefusedBeforeItIsSent(t *testing.T) {
	b, good := newBeacon(11), recordAt(1, time.Now())
	c := b.client(t)
	for want, err := range map[string]error{
		"malformed record": c.Tell(t.Context(), good[:10], me),
		"sender is 9@bit":  c.Tell(t.Context(), qmail.SampleRecord(qmail.GUID{}, qmail.Mailbox{Serial: 9}, 0), me),
		"not 0":            c.Tell(t.Context(), good),
		"not 256":          c.Tell(t.Context(), good, make([]qmail.Mailbox, 256)...),
	} {
		if err == nil || !strings.Contains(err.Error(), want) || len(b.dials) > 0 {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestClientPrintsWithoutItsKey(t *testing.T) {
	if got := fmt.Sprintf("%+v", newBeacon(11).client(t)); got != "2@bit on beacon 11 at fake:11" {
		t.Error(got)
	}
}
