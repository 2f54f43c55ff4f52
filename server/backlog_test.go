//go:build linux

package server

import (
	"bytes"
	"errors"
	"io"
	"syscall"
	"testing"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// runTight starts a beacon with small buffers, whose deadlines pass only by hand. Bob's page is
// small enough for a socket to take whole.
func runTight(t *testing.T) (*beacon, []qmail.Record) {
	b := run(t, Options{BufferSize: 512 << 10})
	b.stopSweeping <- struct{}{}
	return b, b.fill(bob, 6)
}

// inSockets asks the kernel what it holds for the server's connections, which must be at rest.
func (b *beacon) inSockets() (replies, requests int) {
	for c := range b.conns.all {
		replies += int(c.socket.Queued())
		requests += int(c.socket.Unread())
	}
	return replies, requests
}

// settled waits until the server has done all that it can for the connections that it has.
func (b *beacon) settled() {
	b.t.Helper()
	eventually(b.t, "no connection is running", func() bool {
		for c := range b.conns.all {
			if c.news.Load() != 0 {
				return false
			}
		}
		return true
	})
}

// askAndStall sends a request over a thin link, and reads only the first byte of the reply.
func (b *beacon) askAndStall(r request) client {
	b.t.Helper()
	c := b.dialThin().write(r.packet)
	_, err := c.Read(make([]byte, 1))
	must(b.t, err)
	b.settled()
	return c
}

func (c client) expectReset() {
	c.t.Helper()
	if _, err := io.Copy(io.Discard, c); !errors.Is(err, syscall.ECONNRESET) {
		c.t.Errorf("the socket went on to deliver what it held, and ended with %v", err)
	}
}

func TestSendQueuesStayWithinTheBudgetAndAReaderStillGetsItsMail(t *testing.T) {
	const clients = 100
	b, sent := runTight(t)
	for range clients {
		b.askAndStall(wait(bob, wire.Wait{}))
	}
	if held, _ := b.inSockets(); held > b.replyBytes.Max+clients*smallReplyBytes {
		t.Errorf("the sockets hold %d bytes", held)
	}

	var got []qmail.Record
	var cursor qmail.Cursor
	for range sent {
		page := b.page(bob, phone, wire.Wait{Cursor: cursor})
		got = append(got, recordsOf(page)...)
		cursor = page.Next
	}
	sameRecords(t, got, sent...)
	sameRecords(t, parseList(t, b.expect(wire.StatusOK, peek(bob))), sent...)
	equal(t, "dropped clients", b.metrics.dropped[droppedBuffersFull].Get(), 0)

	eventually(t, "the room is back", func() bool { b.pass(1); return b.replyBytes.Used() == 0 })
	b.wantMail(bob, sent...)
}

func TestReplyThatHasBeenReadTakesNoRoom(t *testing.T) {
	b, _ := runTight(t)
	r := wait(bob, wire.Wait{})
	c := b.dialThin().write(r.packet)
	c.expect(wire.StatusOK, r)
	eventually(t, "a sweep has given the room back", func() bool { b.pass(1); return b.replyBytes.Used() == 0 })

	c.write(r.packet).expect(wire.StatusOK, r)
	c.write(wait(carol, wire.Wait{}).packet)
	eventually(t, "the next request has given the room back", func() bool { return b.engine.Stats().Parked == 1 && b.replyBytes.Used() == 0 })
}

func TestRelayedRequestWaitsUntilTheReplyBeforeItIsRead(t *testing.T) {
	b := run(t, Options{Upstream: standIn(t, mirror)})
	b.stopSweeping <- struct{}{}
	b.fill(bob, 6)
	r := wait(bob, wire.Wait{})
	pipeline := func() client {
		c := b.dialThin().write(r.packet, foreign)
		eventually(t, "the reply is counted", func() bool { return b.replyBytes.Used() > 0 })
		b.settled()
		return c
	}
	stalled := pipeline()
	eventually(t, "the client that does not read is dropped", func() bool { b.pass(1); return b.sockets.Used() == 0 })
	equal(t, "relays", b.metrics.relays.Get(), 0)
	stalled.expectReset()

	reader := pipeline()
	reader.expect(wire.StatusOK, r)
	eventually(t, "the reader is relayed", func() bool { b.pass(1); return b.metrics.relays.Get() == 1 })
	reader.expectBytes(foreign)
	equal(t, "counted bytes", b.replyBytes.Used(), 0)
}

func TestSmallRepliesThatPileUpAreCountedAndLeaveRoomForAList(t *testing.T) {
	const clients, echoes = 40, 1000
	b, sent := runTight(t)
	ended := func() uint64 { return b.metrics.dropped[droppedBuffersFull].Get() }
	answered := b.metrics.requests(&b.metrics.commands[len(countedCommands)-1], wire.StatusOK)
	for range clients {
		endedBefore, answeredBefore := ended(), answered.Get()
		_, _ = b.dialThin().Write(bytes.Repeat(echo().packet, echoes)) // It may be dropped meanwhile.
		eventually(t, "the client is answered or dropped", func() bool { return answered.Get() == answeredBefore+echoes || ended() > endedBefore })
		b.settled()
	}
	if held, _ := b.inSockets(); held > b.replyBytes.Max || ended() == 0 {
		t.Errorf("the sockets hold %d bytes, and %d clients were dropped", held, ended())
	}
	sameRecords(t, parseList(t, b.expect(wire.StatusOK, peek(bob))), sent...)
}

func TestHalfClosedClientsReplyIsCountedUntilItIsReadOrDiscarded(t *testing.T) {
	b, _ := runTight(t)
	r := wait(bob, wire.Wait{})
	halfClose := func() client {
		c := b.dialThin().write(r.packet)
		must(t, c.CloseWrite())
		eventually(t, "the reply is counted", func() bool { return b.replyBytes.Used() > 0 })
		b.atRest(1)
		b.pass(lingerTimeout + 2)
		b.atRest(1)
		return c
	}
	reader := halfClose()
	reader.expect(wire.StatusOK, r)
	reader.expectEnd()
	eventually(t, "the reader is closed", func() bool { b.pass(1); return b.sockets.Used() == 0 })

	halfClose().Close()
	eventually(t, "the client that has gone is closed", func() bool { b.pass(1); return b.sockets.Used() == 0 })
	equal(t, "slow readers", b.metrics.dropped[droppedSlowReader].Get(), 0)

	stalled := halfClose()
	eventually(t, "the client that does not read is dropped", func() bool { b.pass(1); return b.sockets.Used() == 0 })
	stalled.expectReset()
}

func TestConnectionThatIsDroppedLeavesNoReplyInTheKernel(t *testing.T) {
	b, _ := runTight(t)
	c := b.askAndStall(wait(bob, wire.Wait{})).write(echo().packet[:10])
	eventually(t, "the client is dropped", func() bool { b.pass(1); return b.sockets.Used() == 0 })
	c.expectReset()
}

func TestRequestsThatWaitInSocketsStayWithinHalfOfTheirBudget(t *testing.T) {
	const clients, pipelined = 20, 32 << 10
	b, _ := runTight(t)
	for i := range qmail.Serial(clients) {
		b.park(wait(box(100+i), wire.Wait{})).write(make([]byte, pipelined))
		eventually(t, "the requests are counted or dropped", func() bool {
			dropped := int(b.metrics.dropped[droppedBuffersFull].Get())
			return b.requestBytes.Used()+dropped*pipelined == int(i+1)*pipelined && b.sockets.Used()+dropped == int(i+1)
		})
		b.settled() // Requests are counted just before their client is dropped.
	}
	if _, held := b.inSockets(); held > b.requestBytes.Max/2 {
		t.Errorf("the sockets hold %d bytes", held)
	}
	b.expect(wire.StatusOK, tell(largestRecord(alice), carol))
}
