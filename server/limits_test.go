//go:build linux

package server

import (
	"bytes"
	"encoding/hex"
	"math"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
	"github.com/beacon/beacon/server/internal/poller"
)

func TestNobodyCanSpendAnothersAllowance(t *testing.T) {
	b := run(t, Options{RateLimit: 1})
	impostor := as(bob, phone)
	for range 30 {
		r := built(impostor.AppendPeek(nil, 0))
		r.packet[70] ^= 1
		b.expect(wire.StatusWrongAN, r)
	}
	c, allowed := b.dial(), 0
	for ; allowed < 40; allowed++ {
		r := tell(newRecord(bob), carol)
		if reply, err := c.write(r.packet).reply(r); err != nil || reply.Status == wire.StatusLimited {
			break
		}
	}
	if allowed < 10 || allowed == 40 {
		t.Fatalf("%d Tells were allowed, want a burst of 10", allowed)
	}
	b.wantNonDeliveries("3@bit rate_limited")
	b.expect(wire.StatusOK, peek(carol))
	b.wantMail(bob) // Group 22 is counted apart.
}

// awaitRead waits until the server has dealt with all that its one client has sent. A connection
// is also at rest before a loop has woken for it.
func (b *beacon) awaitRead() {
	b.t.Helper()
	b.atRest(1)
	for c := range b.conns.all {
		eventually(b.t, "the socket is read", func() bool {
			return c.socket.Unread() == 0
		})
	}
	b.atRest(1)
}

func TestTricklingDoesNotExtendARequestsDeadline(t *testing.T) {
	b := run(t, Options{})
	packet := echo().packet
	c := b.dial().write(packet[:10])
	b.awaitRead()
	b.pass(requestTimeout / 2)
	c.write(packet[10:40])
	b.awaitRead()
	b.pass(requestTimeout/2 + 2)
	equal(t, "slow requests", b.metric(`beacon_connections_dropped_total{reason="slow_request"}`), 1)
	c.expectEnd()
}

func TestIdleConnectionLastsAMinuteButNotForEverAndAParkedOneStays(t *testing.T) {
	b := run(t, Options{})
	r, poll := echo(), wait(bob, wire.Wait{})
	idler, parked := b.dial(), b.park(poll)
	for range 3 {
		idler.write(r.packet).expect(wire.StatusOK, r)
		b.atRest(2)
		b.pass(60)
	}
	b.pass(idleTimeout)
	idler.expectEnd()
	b.send(bob, 1)
	parked.expect(wire.StatusOK, poll)
}

// stall opens a connection that asks for full pages and does not read them.
func (b *beacon) stall() (client, request) {
	c, r := b.dial(), wait(bob, wire.Wait{})
	before := b.replyBytes.Used()
	for range 20 {
		c.write(r.packet)
	}
	eventually(b.t, "a reply is buffered", func() bool { return b.replyBytes.Used() > before })
	return c, r
}

func TestClientThatDoesNotReadHoldsOneReplyUntilItsDeadline(t *testing.T) {
	b := run(t, Options{})
	b.fill(bob, 230)
	slow, r := b.stall()
	for range 20 {
		slow.expect(wire.StatusOK, r)
	}
	slow.Close()
	b.atRest(0)

	b.stall()
	if held := b.replyBytes.Used(); held > wire.MaxReplySize+2*socketUnsentBytes {
		t.Errorf("%d bytes are buffered for one client", held)
	}
	eventually(t, "the client is dropped", func() bool { b.pass(sendTimeout); return b.sockets.Used() == 0 })
	equal(t, "slow readers", b.metric(`beacon_connections_dropped_total{reason="slow_reader"}`), 1)
}

func TestFullReplyBuffersShortenPagesAndHideNoMail(t *testing.T) {
	b := run(t, Options{})
	sent := b.fill(bob, 20)
	b.replyBytes.Add(b.replyBytes.Max)
	defer b.replyBytes.Give(b.replyBytes.Max)

	page := b.page(bob, phone, wire.Wait{})
	sameRecords(t, recordsOf(page), sent[0])
	equal(t, "total_tells", page.Total, len(sent))
	b.expect(wire.StatusLimited, peek(bob))
	b.expect(wire.StatusOK, peek(carol))

	b.dial().write(bytes.Repeat(wait(bob, wire.Wait{}).packet, 500))
	eventually(t, "a client that does not read is dropped", func() bool { return b.metrics.dropped[droppedBuffersFull].Get() == 1 })
}

func TestFullCommitQueueRefusesAtOnce(t *testing.T) {
	b := run(t, Options{})
	for err := error(nil); err == nil; {
		acks := engine.Acknowledgement{Mailbox: bob, Acks: []qmail.Ack{{Version: 1}}}
		err = b.engine.Submit(&engine.Write{Acknowledgement: acks, Done: func(*engine.Write) {}})
	}
	b.expect(wire.StatusLimited, tell(newRecord(alice), bob))
	b.wantNonDeliveries("2@bit busy")
	b.engine.Lead()
	b.wantMail(bob, b.send(bob, 1)...)
}

func TestLargeRequestIsRefusedWhenRequestBuffersAreFull(t *testing.T) {
	b := run(t, Options{}, func(s *Server) { s.requestBytes.Max = 0 })
	b.expect(wire.StatusLimited, tell(largestRecord(alice), bob))
	b.wantMail(bob, b.send(bob, 1)...)
}

func TestShutdownDoesNotWaitForAClientThatDoesNotRead(t *testing.T) {
	b := run(t, Options{})
	b.fill(bob, 230)
	b.stall()
	closed := make(chan error)
	go func() { closed <- b.Close() }()
	eventually(t, "the server is stopping", b.stopping.Load)
	eventually(t, "the client is dropped", func() bool { b.pass(1); return b.sockets.Used() == 0 })
	must(t, <-closed)
}

func TestConnectionsFromOneAddressAreCappedButLoopbackIsNot(t *testing.T) {
	b := run(t, Options{MaxConnectionsPerAddress: 2})
	admit := func(address string) *conn { // A socket pair stands in for a remote client.
		pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_NONBLOCK, 0)
		must(t, err)
		t.Cleanup(func() { syscall.Close(pair[1]) })
		b.sockets.Take(1)
		b.openConns.Add(1)
		return b.admit(poller.Socket(pair[0]), netip.MustParseAddr(address))
	}
	for i, c := range []struct {
		address string
		allowed bool
	}{
		{"192.0.2.1", true}, {"192.0.2.1", true}, {"192.0.2.1", false}, {"192.0.2.2", true},
		{"127.0.0.1", true}, {"127.0.0.1", true}, {"127.0.0.1", true},
		{"2001:db8::1", true}, {"2001:db8::2", true}, {"2001:db8::ffff:0:0:3", false}, {"2001:db8:0:1::1", true},
		{"64:ff9b::192.0.2.1", true}, {"64:ff9b::192.0.2.2", true}, {"64:ff9b::192.0.2.3", true},
	} {
		if got := admit(c.address) != nil; got != c.allowed {
			t.Errorf("connection %d, from %s: admitted is %v", i, c.address, got)
		}
	}
	b.pass(idleTimeout + 1)
	b.atRest(0)
	if admit("192.0.2.1") == nil {
		t.Errorf("an address was refused after its connections had closed; the log is:\n%s", b.output.String())
	}
}

func TestAcceptWaitsForDescriptorsWhileOpenConnectionsAreServed(t *testing.T) {
	b := run(t, Options{MemoryLimit: limitPerConnection})
	first, second, r := b.dial(), b.dial(), tell(newRecord(alice), bob)
	first.write(r.packet).expect(wire.StatusOK, r)
	second.write(r.packet)
	eventually(t, "accepting pauses", func() bool { return b.metrics.acceptPauses.Get() > 1 })
	first.write(r.packet).expect(wire.StatusOK, r)
	equal(t, "connections accepted", b.listener.accepted.Load(), 1)
	first.Close()
	second.expect(wire.StatusOK, r)
	equal(t, "warnings", strings.Count(b.output.String(), "new connections must wait"), 1)
}

func TestClientsNeverGetTheStoresDescriptors(t *testing.T) {
	for _, limit := range []int{64, 100, 1024, 20_000, 1 << 30} {
		d, err := shareDescriptors(limit, true)
		must(t, err)
		if d.store < 48 || d.gate < 1 || d.sockets <= d.relays || d.store+d.gate+d.sockets >= limit {
			t.Errorf("a limit of %d is shared as %+v", limit, d)
		}
	}
	if _, err := shareDescriptors(20, false); err == nil {
		t.Error("a limit of 20 was taken")
	}
}

func TestParkedPollsHaveKeepAlive(t *testing.T) {
	b := run(t, Options{})
	b.park(wait(bob, wire.Wait{}))
	on := 0
	for c := range b.conns.all {
		on, _ = syscall.GetsockoptInt(int(c.socket), syscall.SOL_SOCKET, syscall.SO_KEEPALIVE)
	}
	equal(t, "SO_KEEPALIVE", on, 1)
}

func TestUnreadableCoinPageFailsTheRequestAndSkipsNobody(t *testing.T) {
	b := run(t, Options{})
	page, err := os.ReadFile(b.pagePath("0001"))
	must(t, err)
	must(t, os.Truncate(b.pagePath("0001"), 100))
	record := newRecord(alice)
	b.expect(wire.StatusInternal, tell(record, bob, onSecondPage))
	b.expect(wire.StatusInternal, peek(onSecondPage))
	b.wantMail(bob)
	b.wantNonDeliveries("2@bit coin_page_error", "4.6@bit coin_page_error")
	b.wantReadiness(http.StatusServiceUnavailable, "0001.bin")

	must(t, os.WriteFile(b.pagePath("0001"), page, 0o600))
	b.wantReadiness(http.StatusOK, "ready")
	b.expect(wire.StatusOK, tell(record, bob, onSecondPage))

	must(t, os.RemoveAll(b.options.Coins))
	b.wantReadiness(http.StatusServiceUnavailable, "does not exist")
	b.expect(wire.StatusInternal, peek(unissued))
}

func TestFullDiskRefusesTellsWith194WhileReadsGoOn(t *testing.T) {
	b := run(t, Options{})
	sent := b.send(bob, 1)
	must(t, b.Close())
	full := b.options
	full.Engine.MinFreeDisk = math.MaxInt64 / 2
	b = run(t, full)
	b.expect(wire.StatusDiskRefused, tell(newRecord(alice), bob))
	b.wantMail(bob, sent...)
	b.wantNonDeliveries("2@bit disk_refused")
	b.wantReadiness(http.StatusServiceUnavailable, "refusing Tells")
	equal(t, "beacon_refusing_tells", b.metric("beacon_refusing_tells"), 1)
}

func TestNoSecretReachesTheLogOrTheMetrics(t *testing.T) {
	b := run(t, Options{Upstream: standIn(t, mirror)}) // Its answers make the server complain.
	record := newRecord(alice)
	b.expect(wire.StatusUpstreamDown, tell(record, bob, unissued))
	must(t, os.Truncate(b.pagePath("0001"), 500))
	b.expect(wire.StatusInternal, wait(onSecondPage, wire.Wait{}))

	_, metrics := b.get("/metrics")
	_, readiness := b.get("/readyz")
	said := strings.ToLower(b.output.String() + metrics + readiness)
	equal(t, "warnings", strings.Count(said, "level=warn"), 2)
	for _, secret := range []qmail.AN{anOf(alice), anOf(bob), anOf(onSecondPage), record.Locker()} {
		if strings.Contains(said, hex.EncodeToString(secret[:])) || strings.Contains(said, string(secret[:])) {
			t.Errorf("a secret is in:\n%s", said)
		}
	}
}

func TestNobodyIsSkippedOrRefusedForGoodWhileTheCoinsMayBeBehind(t *testing.T) {
	var behind atomic.Bool
	b := run(t, Options{CoinsBehind: behind.Load})
	behind.Store(true)
	b.expect(wire.StatusInternal, tell(newRecord(alice), bob, unissued))
	b.expect(wire.StatusInternal, peek(unissued))
	b.wantMail(bob, b.send(bob, 1)...)
	behind.Store(false)
	b.expect(wire.StatusNotHere, tell(newRecord(alice), unissued))
}
