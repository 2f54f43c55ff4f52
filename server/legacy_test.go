//go:build linux

package server

import (
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/beacon/beacon/qmail/wire"
	"github.com/beacon/beacon/server/internal/poller"
)

// dialFrom connects over loopback, and has the server take the client for one at another address.
func (b *beacon) dialFrom(address string) client {
	b.t.Helper()
	side, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(b.t, err)
	defer side.Close()
	must(b.t, side.SetDeadline(time.Now().Add(testTimeout)))
	c := b.dialAt(side.Addr().(*net.TCPAddr))
	accepted, err := side.AcceptTCP()
	must(b.t, err)
	defer accepted.Close()
	raw, err := accepted.SyscallConn()
	must(b.t, err)
	must(b.t, raw.Control(func(fd uintptr) {
		socket, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
		must(b.t, err)
		b.sockets.Take(1)
		b.openConns.Add(1)
		if conn := b.admit(poller.Socket(socket), netip.MustParseAddr(address)); conn != nil {
			conn.nudge(socketReady)
		}
	}))
	return c
}

func TestByDefaultPingAndPeekAreRefusedBeyondLoopback(t *testing.T) {
	b := run(t, Options{})
	b.send(bob, 1)
	for _, r := range []request{peek(bob), ping(bob, 0)} {
		b.expect(wire.StatusOK, r)
		b.dialFrom("::1").write(r.packet).expect(wire.StatusOK, r)
		for _, address := range []string{"192.0.2.1", "2001:db8::1"} {
			c := b.dialFrom(address).write(r.packet)
			reply, err := c.reply(r)
			must(t, err)
			equal(t, "the status", reply.Status, wire.StatusUnknownCommand)
			if reply.Signed {
				t.Errorf("the refusal is signed with the key: %+v", reply)
			}
			c.expectEnd()
		}
	}
	for _, r := range []request{wait(bob, wire.Wait{}), tell(newRecord(alice), bob), echo()} {
		b.dialFrom("192.0.2.1").write(r.packet).expect(wire.StatusOK, r)
	}
	equal(t, "refusals", b.metric("beacon_legacy_refused_total"), 4)
	equal(t, "lines that say what to set", strings.Count(b.output.String(), "--legacy=serve"), 1)
}

func TestChosenLegacyHoldsForEveryAddressWithoutAWarning(t *testing.T) {
	for legacy, want := range map[Legacy]wire.Status{LegacyServe: wire.StatusOK, LegacyOff: wire.StatusUnknownCommand} {
		b, r := run(t, Options{Legacy: legacy}), peek(bob)
		b.expect(want, r)
		b.dialFrom("192.0.2.1").write(r.packet).expect(want, r)
		equal(t, "refusals", b.metric("beacon_legacy_refused_total"), 0)
		equal(t, "warnings", strings.Count(b.output.String(), "level=WARN"), 0)
	}
}

func TestBehindAProxyPeekNeedsTheClientAndTheProxyOnLoopback(t *testing.T) {
	const (
		distantProxy = "192.0.2.5"
		version2     = "\r\n\r\n\x00\r\nQUIT\n"
		refused      = wire.StatusUnknownCommand
	)
	proxies := append([]netip.Prefix{netip.MustParsePrefix(distantProxy + "/32")}, fromLoopback...)
	b, r := run(t, Options{ProxyFrom: proxies}), peek(bob)
	for header, want := range map[string]wire.Status{
		"":                                  wire.StatusOK,
		string(proxyLine("127.0.0.1")):      wire.StatusOK,
		"PROXY TCP6 ::1 ::1 4000 50011\r\n": wire.StatusOK,
		"PROXY TCP6 ::ffff:127.0.0.1 ::1 4000 50011\r\n":          wire.StatusOK,
		"PROXY TCP6 ::ffff:192.0.2.1 ::1 4000 50011\r\n":          refused,
		string(proxyLine("192.0.2.1")):                            refused,
		"PROXY UNKNOWN\r\n":                                       refused,
		healthCheck:                                               refused,
		version2 + "\x21\x31\x00\xd8" + string(make([]byte, 216)): refused, // Unix sockets.
	} {
		t.Logf("header %q", header)
		b.dial().write([]byte(header), r.packet).expect(want, r)
		b.dialFrom(distantProxy).write([]byte(header), r.packet).expect(refused, r)
	}
}
