//go:build linux

package server

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/beacon/beacon/qmail/wire"
)

// foreign starts a request that is not a beacon's, and that would fail all our header checks.
var foreign = []byte{9, 9, 9, 9, 6, 70}

func mirror(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) }

func (c client) expectBytes(want []byte) {
	c.t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(c, got)
	must(c.t, err)
	if !bytes.Equal(got, want) {
		c.t.Fatalf("the relay gave %.64x, want %.64x (%d bytes)", got, want, len(want))
	}
}

func TestOtherCommandsAreRelayedByteForByteEvenDuringReplay(t *testing.T) {
	b := listen(t, Options{Upstream: standIn(t, mirror)})
	b.dial().write(echo().packet[:6]).expectBytes(echo().packet[:6])

	upload := make([]byte, 8<<20)
	_, _ = rand.Read(upload[copy(upload, foreign):])
	c := b.dial().write(upload[:3])
	go func() {
		_, _ = c.Write(upload[3:])
		_ = c.CloseWrite()
	}()
	back, err := io.ReadAll(c)
	must(t, err)
	equal(t, "the digest of what came back", sha256.Sum256(back), sha256.Sum256(upload))
}

func TestOnlyHeaderBytes4And5DecideWhatIsRelayed(t *testing.T) {
	upstream := standIn(t, mirror)
	for legacy, peekStatus := range map[Legacy]wire.Status{LegacyServe: wire.StatusOK, LegacyOff: wire.StatusUnknownCommand, LegacyUpstream: 0, LegacyAuto: 0, "": 0} {
		b := run(t, Options{Upstream: upstream, Legacy: legacy})
		if peekStatus != 0 {
			b.expect(peekStatus, peek(bob))
		} else {
			for _, r := range []request{peek(bob), ping(bob, 0)} {
				b.dial().write(r.packet).expectBytes(r.packet)
			}
		}
		disguised, unknown := tell(newRecord(alice), bob), wait(bob, wire.Wait{})
		disguised.packet[16], unknown.packet[5] = 4, 9
		b.expect(wire.StatusBadEncryption, disguised)
		b.expect(wire.StatusUnknownCommand, unknown)

		ours := wait(bob, wire.Wait{NoPark: true})
		c := b.dial()
		c.write(ours.packet).expect(wire.StatusOK, ours)
		c.write(ours.packet, foreign).expect(wire.StatusOK, ours)
		c.expectBytes(foreign)
	}
}

func TestRelayedReplySurvivesAResetJustAfterIt(t *testing.T) {
	reply := bytes.Repeat([]byte("reply"), 500)
	b := listen(t, Options{Upstream: standIn(t, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 6))
		_, _ = conn.Write(reply)
		_ = conn.SetLinger(0)
	})})
	for range 20 {
		c := b.dial().write(foreign, make([]byte, 50_000))
		c.expectBytes(reply)
		c.expectEnd()
		c.Close()
	}
}

func TestUnreachableUpstreamIs253(t *testing.T) {
	b := listen(t, Options{Upstream: deadAddress(t)})
	b.expect(wire.StatusUpstreamDown, echo())
	equal(t, "relay failures", b.metric("beacon_relay_failures_total"), 1)
}

func TestStalledUpstreamPushesBackAndStallsNoLoop(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	b := run(t, Options{Upstream: standIn(t, func(*net.TCPConn) { <-release })})
	for range 3 {
		c := b.dial().write(foreign)
		must(t, c.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
		if _, err := c.Write(make([]byte, 64<<20)); err == nil {
			t.Fatal("the relay took 64 MiB that the upstream never read")
		}
	}
	b.wantMail(bob)
}

func TestShutdownFreesTheStoreThenLetsRelaysFinish(t *testing.T) {
	b := run(t, Options{Upstream: standIn(t, mirror)})
	c := b.dial().write(foreign)
	c.expectBytes(foreign)
	closed := make(chan error)
	go func() { closed <- b.Close() }()

	successor := listen(t, b.options)
	eventually(t, "a successor opens the store", func() bool { return successor.Open(t.Context()) == nil })
	c.write([]byte("the rest")).expectBytes([]byte("the rest"))
	c.Close()
	must(t, <-closed)
}

func TestSilentRelayDoesNotHoldUpShutdown(t *testing.T) {
	b := listen(t, Options{Upstream: standIn(t, mirror)}, func(s *Server) { s.relay.DrainSilence = time.Millisecond })
	c := b.dial().write(foreign)
	c.expectBytes(foreign)
	must(t, b.Close())
	c.expectEnd()
}

func TestUpstreamThatIsTheBeaconItselfIsRefused(t *testing.T) {
	bound := listen(t, Options{}).Addr()
	if err := (&Options{Upstream: bound.String()}).checkUpstream(bound); err == nil {
		t.Error("the beacon would relay to itself")
	}
	addrs, err := net.InterfaceAddrs()
	must(t, err)
	everywhere := netip.AddrPortFrom(netip.IPv6Unspecified(), 50011)
	for _, own := range addrs { // Nothing is sent to them.
		o := Options{Upstream: net.JoinHostPort(own.(*net.IPNet).IP.String(), "50011")}
		if o.checkUpstream(everywhere) == nil {
			t.Errorf("the beacon would relay to itself at %s", o.Upstream)
		}
	}
}
