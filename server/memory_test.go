//go:build linux

package server

import (
	"sync"
	"testing"

	"github.com/beacon/beacon/qmail/wire"
)

func TestScansQueueUnderAMemoryLimitWhileWritesAndWakesGoOn(t *testing.T) {
	b, poll, r := run(t, Options{MemoryLimit: 2 * limitPerScan}), wait(bob, wire.Wait{}), peek(carol)
	parked := b.park(poll)
	b.atRest(1)
	first, second := b.scans.take(), b.scans.take()
	giveFirst := sync.OnceFunc(func() { b.scans.give(first) })
	defer giveFirst()
	defer b.scans.give(second)
	accepted := b.listener.accepted.Load()
	reader := b.dial().write(r.packet)
	eventually(t, "a loop has the reader", func() bool { return b.listener.accepted.Load() > accepted })
	sent := b.send(carol, 1)
	b.send(bob, 1)
	parked.expect(wire.StatusOK, poll)
	giveFirst()
	sameRecords(t, parseList(t, reader.expect(wire.StatusOK, r)), sent...)
}

func TestClientThatDoesNotReadPinsLittleInTheKernelAndNothingOnceDropped(t *testing.T) {
	b := run(t, Options{MemoryLimit: 256 << 20})
	b.stopSweeping <- struct{}{}
	b.fill(bob, 100)
	c := b.dialThin().write(wait(bob, wire.Wait{}).packet)
	eventually(t, "a reply is buffered", func() bool { return b.replyBytes.Used() > 0 })
	for conn := range b.conns.all {
		if queued := conn.socket.Queued(); queued > socketUnsentBytes/2 {
			t.Errorf("its socket holds %d bytes", queued)
		}
	}
	eventually(t, "the client is dropped", func() bool { b.pass(sendTimeout); return b.sockets.Used() == 0 })
	c.expectReset()
}
