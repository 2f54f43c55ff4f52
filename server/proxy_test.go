//go:build linux

package server

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/beacon/beacon/qmail/wire"
)

var fromLoopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}

func proxyLine(client string) []byte {
	return []byte("PROXY TCP4 " + client + " 192.0.2.9 4000 50011\r\n")
}

const healthCheck = "\r\n\r\n\x00\r\nQUIT\n\x20\x00\x00\x00"

func (c client) expectTakenForARequest() {
	c.t.Helper()
	header := make([]byte, wire.HeaderSize)
	_, err := io.ReadFull(c, header)
	must(c.t, err)
	equal(c.t, "the status", wire.Status(header[2]), wire.StatusBadVersion)
}

func TestLimitAndLogSeeTheClientBehindAProxy(t *testing.T) {
	b, r := run(t, Options{ProxyFrom: fromLoopback, MaxConnectionsPerAddress: 1}), echo()
	first := b.dial().write(proxyLine("192.0.2.1"), r.packet)
	first.expect(wire.StatusOK, r)
	b.dial().write(proxyLine("192.0.2.1"), r.packet).expectEnd()
	if !strings.Contains(b.output.String(), "address=192.0.2.1") {
		t.Errorf("the log does not name the client:\n%s", &b.output)
	}
	b.dial().write(proxyLine("192.0.2.2"), r.packet).expect(wire.StatusOK, r)
	b.dial().write([]byte(healthCheck), r.packet).expect(wire.StatusOK, r)
	b.dial().write([]byte(healthCheck), r.packet).expect(wire.StatusOK, r)
	b.dial().write(r.packet).expect(wire.StatusOK, r)

	first.write(proxyLine("192.0.2.3")).expectTakenForARequest() // Only the start can be a header.
	equal(t, "advice to list the proxy", strings.Count(b.output.String(), "add it to --proxy-from"), 0)
	first.Close()
	b.atRest(4)
	b.dial().write(proxyLine("192.0.2.1"), r.packet).expect(wire.StatusOK, r)
}

func TestHeaderFromAnyoneButAProxyIsNotBelieved(t *testing.T) {
	for _, proxies := range [][]netip.Prefix{nil, {netip.MustParsePrefix("192.0.2.0/24")}} {
		b, r := run(t, Options{ProxyFrom: proxies}), peek(bob)
		b.dial().write(proxyLine("192.0.2.1"), r.packet).expectTakenForARequest()
	}
}

func TestHeaderFromAnUnlistedAddressIsReportedOnce(t *testing.T) {
	for _, options := range []Options{{}, {Upstream: standIn(t, mirror)}} {
		for _, header := range [][]byte{proxyLine("192.0.2.1"), []byte(healthCheck)} {
			b := run(t, options)
			send := func(first []byte) {
				c := b.dial().write(first, peek(bob).packet)
				defer c.Close()
				_, err := c.Read(make([]byte, 1))
				must(t, err)
			}
			send([]byte("PRIVET\r\n"))
			equal(t, "warnings of other nonsense", strings.Count(b.output.String(), "--proxy-from"), 0)
			for range 3 {
				send(header)
			}
			equal(t, "warnings", strings.Count(b.output.String(), `--proxy-from" address=127.0.0.1`), 1)
		}
	}
}

func TestProxyHeaderMayComeInPiecesButNotForEver(t *testing.T) {
	b, r, line := run(t, Options{ProxyFrom: fromLoopback}), echo(), proxyLine("192.0.2.1")
	c := b.dial()
	for _, piece := range [][]byte{line[:3], line[3:20], line[20:]} {
		c.write(piece)
		b.awaitRead()
	}
	b.pass(requestTimeout + 2) // The header is not the start of a request.
	c.write(r.packet).expect(wire.StatusOK, r)
	c.Close()
	b.atRest(0)

	c = b.dial().write(line[:20])
	b.awaitRead()
	b.pass(requestTimeout + 2)
	c.expectEnd()
	b.dial().write(proxyLine("nowhere")).expectEnd()
	equal(t, "bad headers", b.metric(`beacon_connections_dropped_total{reason="bad_proxy_header"}`), 1)
}

func TestRelayLeavesOutTheProxyHeaderAndCountsForTheClient(t *testing.T) {
	b := listen(t, Options{ProxyFrom: fromLoopback, MaxConnectionsPerAddress: 1, Upstream: standIn(t, mirror)})
	c := b.dial().write(proxyLine("192.0.2.1"), foreign)
	defer c.Close()
	c.expectBytes(foreign)
	b.dial().write(proxyLine("192.0.2.1"), foreign).expectEnd()
}

// behindHAProxy starts the real thing, and returns a dialler whose connections come from 127.0.0.1.
// HAProxy calls them 192.0.2.7, since loopback has no limit.
func (b *beacon) behindHAProxy(version string) func() client {
	if _, err := exec.LookPath("haproxy"); err != nil {
		b.t.Skip("haproxy is not installed")
	}
	front, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(b.t, err)
	defer front.Close()
	socket, err := front.File()
	must(b.t, err)
	defer socket.Close()
	config := filepath.Join(b.t.TempDir(), "haproxy.cfg")
	must(b.t, os.WriteFile(config, fmt.Appendf(nil, `global
	maxconn 50
listen beacon
	bind fd@3
	timeout connect 1m
	timeout client 1m
	timeout server 1m
	timeout check 1m
	tcp-request connection set-src ipv4(192.0.2.7)
	server one %s %s check inter 50ms fall 1000
`, b.Addr(), version), 0o600))
	haproxy := exec.CommandContext(b.t.Context(), "haproxy", "-db", "-f", config)
	haproxy.ExtraFiles, haproxy.Stderr = []*os.File{socket}, b.t.Output()
	must(b.t, haproxy.Start())
	b.t.Cleanup(func() { _ = haproxy.Wait() })
	return func() client { return b.dialAt(front.Addr().(*net.TCPAddr)) }
}

func TestHAProxysClientsAndHealthChecks(t *testing.T) {
	for _, version := range []string{"send-proxy", "send-proxy-v2", "send-proxy-v2 proxy-v2-options crc32c"} {
		t.Run(version, func(t *testing.T) {
			b := run(t, Options{ProxyFrom: fromLoopback, MaxConnectionsPerAddress: 2, Upstream: standIn(t, mirror)})
			dial, r := b.behindHAProxy(version), wait(bob, wire.Wait{NoPark: true})
			dial().write(r.packet).expect(wire.StatusOK, r)
			relayed := dial().write(foreign)
			defer relayed.Close()
			relayed.expectBytes(foreign)
			eventually(t, "health checks have come", func() bool { return b.listener.accepted.Load() > 4 })
			equal(t, "the log", strings.Count(b.output.String(), "level=WARN"), 0)
			equal(t, "relays", b.metric("beacon_relays_total"), 1)

			dial().write(r.packet).expectEnd()
			equal(t, "warnings about the client", strings.Count(b.output.String(), "address=192.0.2.7"), 1)
		})
	}
}
