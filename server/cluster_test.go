//go:build linux

package server

import (
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/qmail/wire"
)

// laggingNode stands in for a node that learns of a change of keys only when a write meets it.
type laggingNode struct {
	*beacon

	mu         sync.Mutex
	generation engine.KeyGeneration
	delay      time.Duration // Of each write.
	unseen     []coins.Change
	arrivals   []time.Time // Of the writes so far.
}

func listenAsNode(t *testing.T, o Options) *laggingNode {
	o.OpenEngine = engine.Open
	return &laggingNode{beacon: listen(t, o), generation: 1}
}

func runAsNode(t *testing.T, o Options) *laggingNode {
	n := listenAsNode(t, o)
	n.open()
	return n
}

// open is Server.Open with the stand-in before the engine.
func (n *laggingNode) open() {
	var err error
	n.engine, err = engine.Open(n.t.Context(), n.options.Data, n.engineOptions())
	must(n.t, err)
	n.writes = n
	n.ready.Store(true)
	n.nudgeAll(serverChanged)
}

func (n *laggingNode) KeyGeneration() engine.KeyGeneration {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.generation
}

func (n *laggingNode) Submit(w *engine.Write) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	time.Sleep(n.delay)
	n.arrivals = append(n.arrivals, w.Arrived)
	if n.unseen != nil {
		if err := coins.Overwrite(n.options.Coins, n.unseen); err != nil {
			return err
		}
		n.unseen = nil
		n.generation++
	}
	switch {
	case w.CheckedUnder != n.generation:
		w.Err = engine.ErrKeysChanged
	case w.IsEmpty():
		w.Err = nil
	default:
		return n.engine.Submit(w)
	}
	go w.Done(w)
	return nil
}

// changeElsewhere gives a coin an AN, or with nil withdraws it.
func (n *laggingNode) changeElsewhere(m qmail.Mailbox, to *qmail.AN) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unseen = append(n.unseen, coins.Change{Mailbox: m, To: to})
}

func (n *laggingNode) takeArrivals() []time.Time {
	n.mu.Lock()
	defer n.mu.Unlock()
	arrivals := n.arrivals
	n.arrivals = nil
	return arrivals
}

// The kernel counts in ticks of up to 10 ms.
const kernelTick = 10 * time.Millisecond

// longWait is well beyond what the lookout and the kernel's ticks blur.
const longWait = 400 * time.Millisecond

func (n *laggingNode) wantFirstArrivalBy(sent time.Time) {
	n.t.Helper()
	arrived := n.takeArrivals()[0]
	if late := arrived.Sub(sent); arrived.IsZero() || late > 2*kernelTick {
		n.t.Fatalf("a write is dated %v after it was sent", late)
	}
}

func ackOf(m qmail.Mailbox, record qmail.Record) request {
	return built(as(m, phone).AppendAck(nil, qmail.Ack{GUID: record.GUID(), Version: 1}))
}

func TestWriteIsDatedByItsArrivalAndNotByWhatFollowsIt(t *testing.T) {
	t.Parallel()
	// Each has a Tell wait, sends more behind it, and lets it go on.
	waits := map[string]func(t *testing.T, first []byte, sendMore func(client)) (*laggingNode, client){
		"in the backlog of a kept socket": func(t *testing.T, first []byte, sendMore func(client)) (*laggingNode, client) {
			listener := keptSocket(t)()
			c := (&beacon{t: t}).dialAt(listener.Addr().(*net.TCPAddr))
			sendMore(c.write([]byte("PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n"), first))
			return runAsNode(t, Options{Listener: listener, ProxyFrom: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}}), c
		},
		"for the store to open": func(t *testing.T, first []byte, sendMore func(client)) (*laggingNode, client) {
			n := listenAsNode(t, Options{})
			c := n.dial()
			sendMore(c.write(first))
			n.open()
			return n, c
		},
		"behind a parked poll": func(t *testing.T, first []byte, sendMore func(client)) (*laggingNode, client) {
			n, poll := runAsNode(t, Options{}), wait(carol, wire.Wait{})
			c := n.park(poll)
			n.atRest(1)
			sendMore(c.write(first))
			_, err := n.engine.Publish(engine.Publication{Record: newRecord(alice), To: []qmail.Mailbox{carol}})
			must(t, err)
			c.expect(wire.StatusOK, poll)
			return n, c
		},
		"in a paused process": func(t *testing.T, first []byte, sendMore func(client)) (*laggingNode, client) {
			n, greeting := runAsNode(t, Options{}), echo()
			c := n.dial()
			c.write(greeting.packet).expect(wire.StatusOK, greeting)
			n.atRest(1)
			n.stopSweeping <- struct{}{} // The sweep and the lookout take one each.
			n.stopSweeping <- struct{}{}
			for held := range n.conns.all {
				eventually(t, "the connection is at rest", held.claimIfAtRest)
				sendMore(c.write(first))
				n.lookout.tick(n.now())
				held.runApart()
			}
			return n, c
		},
	}
	for name, keepWaiting := range waits {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var sent time.Time
			r, more := tell(newRecord(alice), bob), echo()
			n, c := keepWaiting(t, r.packet, func(c client) {
				sent = time.Now()
				time.Sleep(longWait)
				c.write(more.packet)
			})
			c.expect(wire.StatusOK, r)
			c.expect(wire.StatusOK, more)
			c.Close()
			n.wantFirstArrivalBy(sent)
		})
	}
}

func TestWriteOnAnOldConnectionIsNotOld(t *testing.T) {
	t.Parallel()
	n, greeting := runAsNode(t, Options{}), echo()
	c := n.dial()
	c.write(greeting.packet).expect(wire.StatusOK, greeting)
	time.Sleep(2 * kernelTick)
	idleSince := n.now()
	eventually(t, "the lookout has moved on", func() bool { return n.lookout.watched() > idleSince+2*kernelTick })
	r := ackOf(bob, newRecord(alice))
	c.write(r.packet).expect(wire.StatusOK, r)
	if arrived := n.takeArrivals()[0].Sub(n.started); arrived < idleSince {
		t.Errorf("an ack that was sent after %v is dated %v", idleSince, arrived)
	}
}

func TestPipelineThatNeverEmptiesItsSocketDoesNotGrowOld(t *testing.T) {
	t.Parallel()
	const window = 30 // More than one read takes.
	n := listenAsNode(t, Options{})
	n.delay = 2 * time.Millisecond
	n.open()
	c := n.dial()
	var requests []request
	var sent []time.Time
	for i := range 8 * window {
		requests = append(requests, tell(newRecord(alice), bob))
		sent = append(sent, time.Now())
		c.write(requests[i].packet)
		if i >= window {
			c.expect(wire.StatusOK, requests[i-window])
		}
	}
	arrivals := n.takeArrivals()
	if last := arrivals[len(arrivals)-1]; last.Before(sent[window+window/2]) {
		t.Errorf("the last Tell is dated only %v after the first was sent", last.Sub(sent[0]))
	}
}

func TestLookoutStandsStillUntilTheLoopsHaveCaughtUpWithAPause(t *testing.T) {
	var l lookout
	now := lookoutInterval
	l.tick(now)
	equal(t, "the time before a pause", l.watched(), now)
	now += time.Minute
	for range ticksToCatchUp {
		l.tick(now)
		equal(t, "the time just after it", l.watched(), lookoutInterval)
		now += lookoutInterval
	}
	l.tick(now)
	equal(t, "the time after that", l.watched(), now)

	for range 3 * ticksToCatchUp {
		now += shortestPause
		l.tick(now)
	}
	equal(t, "the lag of a process that keeps pausing", now-l.watched(), ticksToCatchUp*shortestPause)
}

func TestSlowGateDoesNotMakeAPaidTellOld(t *testing.T) {
	t.Parallel()
	var n *laggingNode
	opened := make(chan struct{})
	gate := newStandInGate(t, map[qmail.Mailbox]behaviour{bob: func(conn *net.TCPConn, reply []byte) {
		<-opened
		for asked := n.lookout.running(); n.lookout.running() < asked+longWait; {
			time.Sleep(time.Millisecond)
		}
		accepts(conn, reply)
	}})
	n = runAsNode(t, Options{Upstream: gate.address})
	close(opened)
	n.send(bob, 1)
	previewAndWrite := n.takeArrivals()
	if credit := previewAndWrite[1].Sub(previewAndWrite[0]); credit < longWait-2*lookoutInterval {
		t.Errorf("of %v at the gate, only %v were not counted", longWait, credit)
	}
}

func TestSingleBeaconDatesNothing(t *testing.T) {
	n := &laggingNode{beacon: listen(t, Options{})}
	n.open()
	n.expect(wire.StatusNotHere, tell(newRecord(alice), unissued))
	n.send(bob, 1)
	if arrivals := n.takeArrivals(); len(arrivals) != 1 || !arrivals[0].IsZero() {
		t.Errorf("the writes are dated %v", arrivals)
	}
}

func withAndWithoutGate(t *testing.T, test func(*testing.T, *laggingNode)) {
	t.Run("without a gate", func(t *testing.T) { test(t, runAsNode(t, Options{RateLimit: 1000, DailyAllowance: 3})) })
	t.Run("with a gate", func(t *testing.T) {
		test(t, runAsNode(t, Options{RateLimit: 1000, DailyAllowance: 3, Upstream: newStandInGate(t, nil).address}))
	})
}

func TestMailboxAddedOnAnotherNodeIsNotSkippedAndNothingCountsTwice(t *testing.T) {
	withAndWithoutGate(t, func(_ *testing.T, n *laggingNode) {
		second, never := box(9001), box(9002)
		first := newRecord(alice)
		n.changeElsewhere(unissued, new(anOf(unissued)))
		n.expect(wire.StatusOK, tell(first, bob, unissued, never))
		n.wantMail(unissued, first)
		n.wantMail(bob, first)
		n.wantNonDeliveries(never.String() + " not_issued")

		alone := newRecord(alice)
		n.changeElsewhere(second, new(anOf(second)))
		n.expect(wire.StatusOK, tell(alone, second)) // It is the allowance's third delivery.
		n.wantMail(second, alone)
		n.expect(wire.StatusNotHere, tell(newRecord(alice), never))
		n.expect(wire.StatusLimited, tell(newRecord(alice), bob))
		n.wantNonDeliveries(never.String()+" not_issued", never.String()+" not_issued", bob.String()+" over_allowance")
	})
}

func TestWriteUnderAKeyChangedOnAnotherNodeIsRefused(t *testing.T) {
	withAndWithoutGate(t, func(t *testing.T, n *laggingNode) {
		sent := n.send(bob, 1)
		n.changeElsewhere(alice, &qmail.AN{1})
		n.expect(wire.StatusWrongAN, tell(newRecord(alice), bob, unissued))
		n.changeElsewhere(carol, nil)
		n.expect(wire.StatusUnknownKeyCoin, tell(newRecord(carol), bob))
		n.wantMail(bob, sent...)
		n.wantNonDeliveries()

		n.changeElsewhere(bob, &qmail.AN{2})
		n.expect(wire.StatusWrongAN, ackOf(bob, sent[0]))
		status, err := n.engine.Status(bob, phone)
		must(t, err)
		equal(t, "the unacked Tells", status.Unacked, 1)
	})
}

func TestChangeOfAnotherKeyFailsNoAckAndLeavesItsArrival(t *testing.T) {
	n := runAsNode(t, Options{})
	sent := n.send(bob, 1)
	n.takeArrivals()
	n.changeElsewhere(dave, nil)
	equal(t, "the result", n.ack(bob, phone, sent[0], 1), qmail.Acked)
	arrivals := n.takeArrivals()
	equal(t, "the attempts", len(arrivals), 2)
	equal(t, "the second attempt's arrival", arrivals[1], arrivals[0])
}

func TestChangeOfKeysWhileAtTheGateCostsNoSecondFee(t *testing.T) {
	var n *laggingNode
	opened := make(chan struct{})
	gate := newStandInGate(t, map[qmail.Mailbox]behaviour{
		carol: answers(wire.StatusFeeTooLow),
		bob: func(conn *net.TCPConn, reply []byte) {
			<-opened
			n.changeElsewhere(unissued, new(anOf(unissued)))
			accepts(conn, reply)
		},
	})
	n = runAsNode(t, Options{Upstream: gate.address})
	close(opened)
	record := newRecord(alice)
	n.expect(wire.StatusOK, tell(record, bob, carol, unissued))
	gate.wantAsked(t, bob, carol, unissued)
	n.wantMail(bob, record)
	n.wantMail(unissued, record)
	n.wantNonDeliveries(carol.String() + " gate_refused")
}

func TestParkedPollGetsNoMailOnceItsKeyHasChanged(t *testing.T) {
	for name, to := range map[string]*qmail.AN{"rekeyed": {1}, "removed": nil} {
		t.Run(name, func(t *testing.T) {
			b, r := run(t, Options{}), wait(bob, wire.Wait{})
			c := b.park(r)
			must(t, coins.Overwrite(b.options.Coins, []coins.Change{{Mailbox: bob, To: to}}))
			_, err := b.engine.Publish(engine.Publication{Record: newRecord(alice), To: []qmail.Mailbox{bob}})
			must(t, err)
			c.expect(wire.StatusWrongAN, r)
		})
	}
}
