//go:build linux

package server

import (
	"fmt"
	"testing"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// runBehindAProxy starts a beacon that gives each address minRequestShare, and whose deadlines pass only by hand.
func runBehindAProxy(t *testing.T) *beacon {
	b := run(t, Options{BufferSize: 512 << 10, ProxyFrom: fromLoopback, MaxConnectionsPerAddress: 256})
	b.stopSweeping <- struct{}{}
	return b
}

func proxyLineInOneNetwork(host int) []byte {
	return fmt.Appendf(nil, "PROXY TCP6 2001:db8::%x 2001:db8:9::9 4000 50011\r\n", host)
}

func longestAck() request {
	return built(as(bob, phone).AppendAck(nil, make([]qmail.Ack, wire.MaxAcks)...))
}

// leaveUnfinished sends all but the last byte of a long request, and waits until the server has read that.
func (b *beacon) leaveUnfinished(proxyHeader []byte) {
	b.t.Helper()
	before := b.listener.accepted.Load()
	packet := longestAck().packet
	b.dial().write(proxyHeader, packet[:len(packet)-1])
	eventually(b.t, "the request is read", func() bool {
		if b.listener.accepted.Load() == before {
			return false
		}
		_, unread := b.inSockets()
		return unread == 0
	})
	b.settled()
}

func TestAddressWithUnfinishedRequestsFillsOnlyItsOwnShare(t *testing.T) {
	b := runBehindAProxy(t)
	for host := range 40 {
		b.leaveUnfinished(proxyLineInOneNetwork(host))
	}
	if held := b.requestBytes.Used(); held > minRequestShare {
		t.Errorf("one address holds %d bytes", held)
	}
	r := longestAck()
	b.dial().write(proxyLine("192.0.2.1"), r.packet).expect(wire.StatusOK, r)
	b.dial().write(proxyLineInOneNetwork(99), r.packet).expect(wire.StatusLimited, r)

	small := tell(newRecord(alice), bob)
	kept := b.dial().write(proxyLineInOneNetwork(99), small.packet)
	kept.expect(wire.StatusOK, small)
	eventually(t, "the unfinished requests are dropped", func() bool { b.pass(1); return b.requestBytes.Used() == 0 })
	for range 20 {
		kept.write(r.packet).expect(wire.StatusOK, r)
	}
}

func TestLoopbackMayUseAllTheRequestBuffers(t *testing.T) {
	b := runBehindAProxy(t)
	for range 15 {
		b.leaveUnfinished(nil)
	}
	b.expect(wire.StatusOK, longestAck())
}

func TestRequestsThatWaitInSocketsStayWithinHalfOfTheShareOfTheirAddress(t *testing.T) {
	const pipelined = 32 << 10
	b := runBehindAProxy(t)
	dropped := b.metrics.dropped[droppedBuffersFull]
	pipelineBehindAPoll := func(proxyHeader []byte) {
		heldBefore := b.requestBytes.Used()
		droppedBefore := dropped.Get()
		socketsBefore := b.sockets.Used()
		b.park(request{packet: append(proxyHeader, wait(bob, wire.Wait{}).packet...)}).write(make([]byte, pipelined))
		eventually(t, "the requests are counted or dropped", func() bool {
			b.settled()
			if dropped.Get() > droppedBefore {
				return b.sockets.Used() == socketsBefore
			}
			return b.requestBytes.Used() == heldBefore+pipelined
		})
		b.settled()
	}
	for host := range 10 {
		pipelineBehindAPoll(proxyLineInOneNetwork(host))
	}
	equal(t, "bytes of one address", b.requestBytes.Used(), minRequestShare/2)
	pipelineBehindAPoll(proxyLine("192.0.2.1"))
	equal(t, "bytes with another's", b.requestBytes.Used(), minRequestShare/2+pipelined)
}
