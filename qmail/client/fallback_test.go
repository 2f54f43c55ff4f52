package client

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/beacon/beacon/internal/bubble"
	"github.com/beacon/beacon/qmail/wire"
)

const (
	loopbackAddress = "127.0.0.1:50011"
	remoteAddress   = "192.0.2.1:50011"
)

// labelledPipe is a pipe that passes for a TCP connection.
type labelledPipe struct {
	net.Conn
	remote string
}

func (p labelledPipe) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(p.remote))
}

// rigAt is a listener with the default fallback. It dials address, and reaches what resolve returns.
func rigAt(t *testing.T, b *fakeBeacon, address string, resolve func() string) *rig {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := b.dial(ctx, network, address)
		return labelledPipe{conn, resolve()}, err
	}
	c := must(New(myKey(), Server{b.raida, address}, Options{Dial: dial}))
	t.Cleanup(func() { _ = c.Close() })
	r := newRig(t)
	r.Beacons = []*Client{c}
	r.Fallback = false
	return r
}

func always(address string) func() string { return func() string { return address } }

func wantNoPingOrPeek(t *testing.T, b *fakeBeacon) {
	t.Helper()
	if sent := b.count(wire.CommandPing) + b.count(wire.CommandPeek); sent > 0 {
		t.Errorf("%d Pings and Peeks gave the key away", sent)
	}
}

func TestDefaultFallbackGoesByTheAddressConnectedTo(t *testing.T) {
	for _, c := range []struct {
		name, dialled, reached string
		ownDial, fallsBack     bool
	}{
		{name: "loopback", dialled: loopbackAddress, reached: loopbackAddress, fallsBack: true},
		{name: "IPv6", dialled: "[::1]:1", reached: "[::1]:1", fallsBack: true},
		{name: "name of loopback", dialled: "a.example:1", reached: "127.0.0.2:1", fallsBack: true},
		{name: "own dial", dialled: loopbackAddress, reached: loopbackAddress, ownDial: true, fallsBack: true},
		{name: "remote", dialled: remoteAddress, reached: remoteAddress},
		{name: "localhost elsewhere", dialled: "localhost:50011", reached: remoteAddress},
		{name: "proxy", dialled: remoteAddress, reached: "127.0.0.1:1080", ownDial: true},
		{name: "proxy to its own loopback", dialled: loopbackAddress, reached: "127.0.0.1:1080", ownDial: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			mail := records(1, 1)
			b := oldBeacon(mail...)
			r := rigAt(t, b, c.dialled, always(c.reached))
			r.Beacons[0].mayUseProxy = c.ownDial
			if c.fallsBack {
				r.catchUp()
				r.wantDelivered(mail)
				return
			}
			err := r.tryCatchUp()
			if !errors.Is(err, ErrFallbackNotAllowed) || !strings.Contains(err.Error(), "--fallback") {
				t.Errorf("got %v", err)
			}
			wantNoPingOrPeek(t, b)
		})
	}
}

func TestNameThatLeavesLoopbackAfterTheRefusalGetsNoPeek(t *testing.T) {
	b := oldBeacon()
	var dials atomic.Int32
	r := rigAt(t, b, loopbackAddress, func() string {
		if dials.Add(1) == 1 {
			return loopbackAddress
		}
		return remoteAddress
	})
	if err := r.tryCatchUp(); !errors.Is(err, errLeftLoopback) {
		t.Errorf("got %v", err)
	}
	wantNoPingOrPeek(t, b)
}

func TestListenerOutlastsRefusalsOfGroup22AndSaysWhyOnce(t *testing.T) {
	for _, status := range []wire.Status{wire.StatusUnknownGroup, wire.StatusUnknownCommand} {
		bubble.Test(t, func(t *testing.T) {
			b := newBeacon(11)
			r := rigAt(t, b, remoteAddress, always(remoteAddress))
			r.listen()
			b.with(func() {
				b.refuse = map[wire.Command]wire.Status{wire.CommandBeaconStatus: status, wire.CommandWait: status}
			})
			pass(time.Hour)
			r.wantEvents(EventNoFallback, 1)
			if said := r.events[len(r.events)-1].String(); !strings.Contains(said, "has answered these commands before") {
				t.Errorf("it said: %s", said)
			}

			mail := records(1, 1)
			b.with(func() { b.refuse = nil })
			b.publish(mail...)
			pass(maxBackoff)
			r.wantDelivered(mail)
			wantNoPingOrPeek(t, b)
		})
	}
}

func TestOneRefusalFromABeaconThatSpokeGroup22BringsNoPeek(t *testing.T) {
	b := newBeacon(11, records(1, 1)...)
	r := newRig(t, b)
	r.catchUp()
	b.with(func() {
		b.refuse = map[wire.Command]wire.Status{wire.CommandBeaconStatus: wire.StatusUnknownGroup}
		b.garble = func(_ wire.Command, reply []byte) []byte {
			b.refuse = nil
			return reply
		}
	})
	if err := r.tryCatchUp(); !hasStatus(err, wire.StatusUnknownGroup) {
		t.Errorf("got %v", err)
	}
	wantNoPingOrPeek(t, b)
}

func TestRefusedPeekDoesNotEndTheListener(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		mail := records(1, 1)
		b := oldBeacon(mail...)
		b.refuse = map[wire.Command]wire.Status{wire.CommandPeek: wire.StatusUnknownCommand}
		r := newRig(t, b)
		r.listen()
		b.with(func() { b.old = false })
		pass(maxBackoff)
		r.wantDelivered(mail)
	})
}

func TestNoFallbackEndsTheListenerEvenOnLoopback(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := oldBeacon()
		r := rigAt(t, b, loopbackAddress, always(loopbackAddress))
		r.NoFallback = true
		if err := r.open(); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if err := r.Listen(ctx); !hasStatus(err, wire.StatusUnknownGroup) {
			t.Errorf("got %v", err)
		}
		wantNoPingOrPeek(t, b)
	})
}
