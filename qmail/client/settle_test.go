package client

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// writeLifetime is how long after its arrival a node may still decide a write.
const writeLifetime = 5 * time.Second

// freezeAfterContact returns a client whose node has frozen just after it answered.
func (f *fakeCluster) freezeAfterContact(addresses ...string) *Client {
	c := f.connect(addresses...)
	wantNoError(f.t, c.Echo(f.t.Context()))
	f.set(0, frozen)
	return c
}

func TestTellLeftOnAFrozenNodeIsDeliveredAtOnceAndReturnsOnceItCannotLand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCluster(t)
		c, start := f.freezeAfterContact(f.addresses...), time.Now()
		const leftAfter = overdueAfter + headStartDuring
		time.AfterFunc(leftAfter+time.Millisecond, func() {
			if f.count(wire.CommandTell) != 1 {
				t.Error("the Tell has not reached another node")
			}
		})
		receipt, err := Send(t.Context(), []*Client{c}, records(1, 1)[0], me)
		wantNoError(t, err)
		wantTook(t, start, leftAfter+writeLifetime, leftAfter+settleTime)
		if receipt.Server.Address != f.addresses[1] {
			t.Errorf("the receipt names %s", receipt.Server)
		}
	})
}

func TestOnlyAnEditWaitsForATellWhoseContextEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCluster(t)
		c := f.freezeAfterContact(f.addresses...)
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		receipt, err := Send(ctx, []*Client{c}, records(1, 1)[0], me)
		if !errors.Is(err, context.DeadlineExceeded) || !receipt.Fates[0].Delivered {
			t.Fatalf("got %v and %v, want a delivery and the context's error", receipt, err)
		}
		start := time.Now()
		wantNoError(t, c.Tell(t.Context(), records(2, 2)[0], me))
		wantTook(t, start, 0, 0)
		time.AfterFunc(gateTime+writeLifetime-time.Second, func() {
			if f.count(wire.CommandTell) != 2 {
				t.Error("the edit was sent while the first form could still land")
			}
		})
		wantNoError(t, c.Tell(t.Context(), records(1, 1)[0], me))
	})
}

func TestBeaconThatCutATellOffCostsNeitherItNorItsEditTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, secondary := newCluster(t), newCluster(t)
		beacons := []*Client{f.freezeAfterContact(f.addresses[0]), secondary.connect(secondary.addresses[0])}
		time.AfterFunc(time.Second, func() { f.set(0, killed) })
		for range 2 { // The second is an edit.
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			_, err := Send(ctx, beacons, records(1, 1)[0], me)
			cancel()
			wantNoError(t, err)
		}
		if got := secondary.count(wire.CommandTell); got != 2 {
			t.Errorf("the secondary got %d Tells", got)
		}
	})
}

func TestUpstreamThatIsDownIsAskedThroughTwoNodesAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCluster(t)
		f.gate = func(qmail.Mailbox) wire.Status { return wire.StatusUpstreamDown }
		err := f.connect(f.addresses...).Tell(t.Context(), records(1, 1)[0], me)
		if got := f.count(wire.CommandTell); got != 2 || !hasStatus(err, wire.StatusUpstreamDown) {
			t.Errorf("%d nodes were asked, and the error is %v", got, err)
		}
	})
}

func TestTellThatABalancerCutsOffSettlesWithinItsTimeout(t *testing.T) {
	for cutAfter, want := range map[time.Duration]time.Duration{3 * time.Second: 9 * time.Second, 12 * time.Second: defaultTellTimeout} {
		synctest.Test(t, func(t *testing.T) {
			f := newCluster(t)
			c, start := f.freezeAfterContact(f.addresses[0]), time.Now()
			time.AfterFunc(cutAfter, func() { f.set(0, sound) })
			wantNoError(t, c.Tell(t.Context(), records(1, 1)[0], me))
			wantTook(t, start, want, want)
		})
	}
}

func TestServerThatClosesAsTheNextTellComesDelaysNoEdit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCluster(t)
		c, start := f.freezeAfterContact(f.addresses[0]), time.Now()
		time.AfterFunc(time.Millisecond, func() { f.set(0, sound) })
		first, edit := recordAt(1, start), recordAt(1, start.Add(time.Minute))
		wantNoError(t, c.Tell(t.Context(), first, me))
		wantNoError(t, c.Tell(t.Context(), edit, me))
		wantTook(t, start, 0, time.Millisecond)
	})
}

func TestConnectionThatEndedWhileIdleDelaysNoTell(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCluster(t)
		c := f.connect(f.addresses...)
		wantNoError(t, c.Echo(t.Context()))
		f.set(0, killed)
		synctest.Wait()
		start := time.Now()
		wantNoError(t, c.Tell(t.Context(), records(1, 1)[0], me))
		wantTook(t, start, 0, 0)
	})
}

// After an ordinary close, the system would go on sending a Tell that the network had held up.
func TestConnectionOfAnAbandonedTellIsReset(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c := must(New(myKey(), Server{11, listener.Addr().String()}, Options{}))
	go func() { _ = c.Tell(ctx, records(1, 1)[0], me) }()
	conn := must(listener.Accept())
	defer conn.Close()
	must(conn.Read(make([]byte, 1)))
	cancel()
	if _, err := io.Copy(io.Discard, conn); err == nil {
		t.Error("the connection ended in good order")
	}
}
