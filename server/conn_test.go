//go:build linux

package server

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

func TestPipelinedRequestsAreAnsweredInOrderHoweverTheyAreCut(t *testing.T) {
	b := run(t, Options{})
	random := rand.New(rand.NewPCG(1, 2))
	var requests []request
	var sent []qmail.Record
	var stream []byte
	for i := range 400 {
		r := echo()
		switch i % 20 {
		case 0:
			sent = append(sent, largestRecord(alice))
			r = tell(sent[len(sent)-1], bob)
		case 1:
			r = peek(bob)
		}
		requests, stream = append(requests, r), append(stream, r.packet...)
	}
	c := b.dial()
	go func() {
		for len(stream) > 0 {
			n, err := c.Write(stream[:min(len(stream), 1+random.IntN(1<<random.IntN(15)))])
			if err != nil {
				return
			}
			stream = stream[n:]
		}
		_ = c.CloseWrite()
	}()
	for i, r := range requests {
		if payload := c.expect(wire.StatusOK, r); i%20 == 1 {
			sameRecords(t, parseList(t, payload), sent[:1+i/20]...)
		}
	}
	c.expectEnd()
}

func TestRequestsBehindAParkedPollWaitForItsReply(t *testing.T) {
	b := run(t, Options{})
	record := newRecord(bob)
	poll, behind := wait(bob, wire.Wait{}), tell(record, carol)
	c := b.park(request{packet: append(poll.packet, behind.packet...)})
	b.wantMail(carol)
	b.send(bob, 1)
	c.expect(wire.StatusOK, poll)
	c.expect(wire.StatusOK, behind)
	b.wantMail(carol, record)
}

func TestHalfCloseAnswersWhatWasReceivedAndDropsAParkedPoll(t *testing.T) {
	b := run(t, Options{})
	first := tell(newRecord(alice), bob)
	c := b.dial().write(first.packet, wait(carol, wire.Wait{}).packet, echo().packet)
	must(t, c.CloseWrite())
	c.expect(wire.StatusOK, first)
	c.expectEnd()
	equal(t, "parked polls", b.engine.Stats().Parked, 0)
}

func TestLateReplyNeverReachesTheSocketsNextOwner(t *testing.T) {
	b := run(t, Options{})
	for range 200 {
		for _, r := range []request{wait(bob, wire.Wait{}), tell(newRecord(alice), bob)} {
			c := b.dial().write(r.packet)
			must(t, c.SetLinger(0))
			c.Close()
		}
		b.expect(wire.StatusOK, echo()) // Its signature is checked.
	}
	b.atRest(0)
}

func TestRefusedHeaderCanBeReadThoughItsBodyWasNot(t *testing.T) {
	b := run(t, Options{})
	r := echo()
	r.packet[2]++
	c := b.dial().write(r.packet, make([]byte, 200_000))
	c.expect(wire.StatusWrongRAIDA, r)
	c.expectEnd()
}

func TestMalformedPacketsGetTheirStatusAndHarmNoOtherConnection(t *testing.T) {
	b := run(t, Options{})
	poll := wait(bob, wire.Wait{})
	bystander, kept, logged := b.park(poll), b.dial(), b.output.String()
	for _, c := range []struct {
		at     int
		flip   byte
		status wire.Status
		ends   bool
	}{
		{0, 1, wire.StatusBadVersion, true}, {4, 1, wire.StatusUnknownGroup, true}, {5, 1, wire.StatusUnknownCommand, true},
		{16, 1, wire.StatusUnknownKeyCoin, true}, {19, 1, wire.StatusUnknownKeyCoin, true},
		{33, 1, wire.StatusBadChallenge, false}, {60, 1, wire.StatusUnknownMailbox, false}, {70, 1, wire.StatusWrongAN, false},
		{62, 2, wire.StatusWrongAN, false}, {80, 1, wire.StatusBadField, false}, {109, 2, wire.StatusBadLength, false},
	} {
		r, conn := tell(newRecord(alice), bob), kept
		r.packet[c.at] ^= c.flip
		if c.ends {
			conn = b.dial()
		}
		conn.write(r.packet).expect(c.status, r)
		if c.ends {
			conn.expectEnd()
		}
	}
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		packet := tell(newRecord(carol), dave).packet
		packet[random.IntN(160)] ^= 1 << random.IntN(8)
		b.dial().write(packet[:1+random.IntN(len(packet))], bytes.Repeat([]byte{0x3e}, random.IntN(600))).Close()
	}
	sent := b.send(bob, 1)
	sameRecords(t, recordsOf(parsePage(t, bystander.expect(wire.StatusOK, poll), qmail.Cursor{})), sent...)
	equal(t, "the log after bad packets", b.output.String(), logged)
}

func TestParkedPollHoldsNoGoroutineAndNoBuffer(t *testing.T) {
	const polls = 100
	b := run(t, Options{})
	before := runtime.NumGoroutine()
	for i := range qmail.Serial(polls) {
		b.park(wait(box(1+i), wire.Wait{}))
	}
	if grown := runtime.NumGoroutine() - before; grown > polls/4 {
		t.Errorf("%d more goroutines", grown)
	}
	for c := range b.conns.all {
		eventually(t, "the connection is at rest", c.claimIfAtRest)
		if c.work != nil {
			t.Error("a parked poll holds a buffer")
		}
		c.run()
	}
	// One more byte in either would take the allocator's next size class.
	if conn, poll := unsafe.Sizeof(conn{}), unsafe.Sizeof(poll{}); conn > 64 || poll > 128 {
		t.Errorf("a connection takes %d bytes and its poll %d", conn, poll)
	}
}

// A single beacon is never behind a cursor, so the test sets a parked wait aside by hand.
func TestWaitThatHasCaughtUpParksAndGetsItsMail(t *testing.T) {
	b := run(t, Options{})
	r := wait(bob, wire.Wait{})
	client := b.park(r)
	for c := range b.conns.all {
		eventually(t, "the connection is at rest", c.claimIfAtRest)
		behind := pollRequest{query: c.poll.query, hold: time.Hour}
		c.resumePoll()
		c.unpark()
		c.beginCatchUp(behind)
		c.run()
	}
	eventually(t, "the wait is parked again", func() bool { return b.engine.Stats().Parked == 1 })
	sent := b.send(bob, 1)
	sameRecords(t, recordsOf(parsePage(t, client.expect(wire.StatusOK, r), qmail.Cursor{})), sent...)
}

// The engine picks a commit's watchers first and calls them afterwards. A poll can be answered in
// between, by the read that follows its watch.
func TestWakeUpForAPollThatHasBeenAnsweredDoesNoHarm(t *testing.T) {
	b := run(t, Options{})
	first := wait(bob, wire.Wait{})
	client := b.park(first)
	var answered *poll
	for c := range b.conns.all {
		eventually(t, "the connection is at rest", c.claimIfAtRest)
		answered = c.poll
		c.run()
	}
	b.send(bob, 1)
	client.expect(wire.StatusOK, first)
	wakeLate := func() {
		b.atRest(1)
		var calls sync.WaitGroup // A panic on the test's own goroutine would leave its cleanup hanging.
		calls.Go(func() {
			answered.Arrived(nil) // It must not even look at the Tells.
			answered.Changed()
			answered.Ended()
		})
		calls.Wait()
		b.atRest(1)
	}
	wakeLate()

	next := wait(carol, wire.Wait{})
	client.write(next.packet)
	eventually(t, "the next poll is parked", func() bool { return b.engine.Stats().Parked == 1 })
	wakeLate()
	sent := b.send(carol, 1)
	sameRecords(t, recordsOf(parsePage(t, client.expect(wire.StatusOK, next), qmail.Cursor{})), sent...)
}
