package client

import (
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/beacon/beacon/internal/bubble"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// thinLink passes one reply at a time at a fixed rate, so others wait as behind a full queue.
type thinLink struct {
	net.Conn
	bytesPerSecond int
	busy           chan struct{}
}

func thin(bytesPerSecond int) func(net.Conn) net.Conn {
	busy := make(chan struct{}, 1)
	return func(conn net.Conn) net.Conn { return thinLink{conn, bytesPerSecond, busy} }
}

func (l thinLink) Write(b []byte) (int, error) {
	l.busy <- struct{}{}
	defer func() { <-l.busy }()
	for piece := range slices.Chunk(b, l.bytesPerSecond) {
		time.Sleep(time.Duration(len(piece)) * time.Second / time.Duration(l.bytesPerSecond))
		if _, err := l.Conn.Write(piece); err != nil {
			return 0, err
		}
	}
	return len(b), nil
}

// brittleLink breaks in the middle of any reply that is longer than it bears.
type brittleLink struct {
	net.Conn
	bears *atomic.Int64
}

func (l brittleLink) Write(b []byte) (int, error) {
	if bears := int(l.bears.Load()); len(b) > bears {
		_, _ = l.Conn.Write(b[:bears])
		return 0, errors.Join(io.ErrClosedPipe, l.Close())
	}
	return l.Conn.Write(b)
}

// idleProxy ends a connection that has been silent for too long, by closing it or by passing no more.
// A reply that comes at that very moment passes whole or not at all.
type idleProxy struct {
	net.Conn
	limit time.Duration

	mu    sync.Mutex
	timer *time.Timer
	heard time.Time
	ended bool
}

func behindProxy(b *fakeBeacon, limit time.Duration, closes bool) {
	b.link = func(conn net.Conn) net.Conn {
		p := &idleProxy{Conn: conn, limit: limit, heard: time.Now()}
		p.timer = time.AfterFunc(limit, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.ended = p.ended || time.Since(p.heard) >= limit
			if p.ended && closes {
				_ = conn.Close()
			}
		})
		return p
	}
}

// hear starts the silence afresh, and reports whether the connection still passes anything.
func (p *idleProxy) hear() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.heard = time.Now()
	p.timer.Reset(p.limit)
	return !p.ended
}

func (p *idleProxy) Read(b []byte) (int, error) {
	defer p.hear()
	return p.Conn.Read(b)
}

func (p *idleProxy) Write(b []byte) (int, error) {
	if !p.hear() {
		return len(b), nil
	}
	return p.Conn.Write(b)
}

func (b *fakeBeacon) lastWait() (w wire.Wait) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.waits[len(b.waits)-1]
}

func TestBacklogComesOverALinkOf8KilobitsThoughHealthChecksCannot(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		t.Cleanup(func() { pass(time.Second) }) // The last reply is still on the link.
		mail := records(1, 300)
		b := newBeacon(11, mail...)
		b.pageSize, b.link = len(mail), thin(1000)
		r := newRig(t, b)
		r.listen()
		pass(3*time.Minute + 30*time.Second)
		r.wantDelivered(mail)
		r.wantEvents(EventUnreachable, 0)
		if waits := b.count(wire.CommandWait); waits != 2 {
			t.Errorf("%d waits, want one for the page and one parked", waits)
		}
	})
}

func TestReplyThatStopsTimesOut(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBeacon(11, records(1, 9)...)
		b.link = func(conn net.Conn) net.Conn { return stallingLink{conn} }
		start := time.Now()
		if _, err := b.client(t).Wait(t.Context(), 0, wire.Wait{}); !errors.Is(err, ErrUnreachable) || time.Since(start) != defaultTimeout {
			t.Errorf("got %v after %s", err, time.Since(start))
		}
	})
}

// stallingLink passes the first bytes of a reply, and no more.
type stallingLink struct{ net.Conn }

func (l stallingLink) Write(b []byte) (int, error) {
	_, err := l.Conn.Write(b[:5])
	return len(b), err
}

// slowUplink takes a request at once, as a socket's buffer does, and passes it on at 20 kbit/s.
type slowUplink struct{ net.Conn }

func (l slowUplink) Read(b []byte) (int, error) {
	n, err := l.Conn.Read(b)
	time.Sleep(time.Duration(n) * time.Second / 2500)
	return n, err
}

func TestLargeRequestGetsTimeToArrive(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBeacon(11)
		b.link = func(conn net.Conn) net.Conn { return slowUplink{conn} }
		c := must(New(myKey(), Server{11, "fake:11"}, Options{Dial: b.dial, Timeout: time.Second}))
		defer c.Close()
		if _, err := c.Ack(t.Context(), 0, make([]qmail.Ack, wire.MaxAcks)...); err != nil {
			t.Error(err)
		}
	})
}

func TestPagesShrinkUntilTheLinkBearsThemAndGrowAgain(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		backlog, later := records(1, 100), records(101, 400)
		b, bears := newBeacon(11, backlog...), new(atomic.Int64)
		bears.Store(2000)
		b.link = func(conn net.Conn) net.Conn { return brittleLink{conn, bears} }
		single := newRig(t, b)
		single.Device = new(qmail.Device(8))
		single.catchUp()
		single.wantDelivered(backlog)

		r := newRig(t, b)
		r.listen()
		r.wantDelivered(backlog)
		r.wantEvents(EventUnreachable, 0)
		small := b.lastWait().MaxRecords
		bears.Store(wire.MaxReplySize)
		b.publish(later...)
		pass(0)
		r.wantDelivered(backlog, later)
		if grown := b.lastWait().MaxRecords; small > 8 || grown <= small {
			t.Errorf("pages of %d records on the bad link, and of %d on the good", small, grown)
		}
	})
}

func TestLinkThatBearsNoRecordIsAFailure(t *testing.T) {
	b, bears := newBeacon(11, records(1, 9)...), new(atomic.Int64)
	bears.Store(300)
	b.link = func(conn net.Conn) net.Conn { return brittleLink{conn, bears} }
	if err := newRig(t, b).tryCatchUp(); !errors.Is(err, ErrUnreachable) || b.lastWait().MaxRecords != 1 {
		t.Errorf("got %v at pages of %d", err, b.lastWait().MaxRecords)
	}
}

func TestMailComesAtOnceBehindAProxyThatClosesSilentConnections(t *testing.T) {
	for _, old := range []bool{false, true} {
		for _, limit := range []time.Duration{300 * time.Millisecond, time.Second, 50 * time.Second} {
			if old && limit < time.Second {
				continue
			}
			bubble.Test(t, func(t *testing.T) {
				b, mail := newBeacon(11), []qmail.Record{}
				b.old = old
				behindProxy(b, limit, true)
				r := newRig(t, b)
				r.listen()
				for n := range 20 {
					pass(limit*9/4 + time.Millisecond)
					mail = append(mail, recordAt(n, time.Now()))
					b.publish(mail[n])
					pass(0)
					r.wantDelivered(mail)
				}
				r.wantEvents(EventUnreachable, 0)
				r.wantEvents(EventCaughtUp, 1)
			})
		}
	}
}

func TestHoldShrinksToWhatAProxyAllowsAndGrowsWhenItIsGone(t *testing.T) {
	for _, closes := range []bool{true, false} {
		bubble.Test(t, func(t *testing.T) {
			b := newBeacon(11)
			behindProxy(b, 50*time.Second, closes)
			r := newRig(t, b)
			r.listen()
			pass(4 * time.Minute)
			if hold := b.lastWait().MaxHold; hold < 20*time.Second || hold >= 50*time.Second {
				t.Errorf("the hold is %s", hold)
			}
			pass(2 * time.Hour)
			b.with(func() {
				if cutOff := len(slices.DeleteFunc(b.waits, func(w wire.Wait) bool { return !w.NoPark })); cutOff > 8 {
					t.Errorf("%d polls were cut off in two hours", cutOff)
				}
				b.waits, b.link = nil, nil
			})
			r.wantEvents(EventCutOff, 1)
			r.wantEvents(EventUnreachable, 0)
			pass(3 * time.Hour)
			if b.lastWait().MaxHold != 2*time.Minute {
				t.Errorf("without the proxy the hold is still %s", b.lastWait().MaxHold)
			}
		})
	}
}

func TestBeaconThatDiesUnderAParkedPollIsNotTakenForAProxy(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBeacon(11)
		r := newRig(t, b)
		r.listen()
		pass(30 * time.Second)
		b.with(func() { b.down = true })
		pass(0)
		r.wantEvents(EventUnreachable, 1)
		b.with(func() { b.down = false })
		pass(time.Second)
		r.wantEvents(EventCutOff, 0)
		if b.lastWait().MaxHold != 2*time.Minute {
			t.Errorf("the hold is %s", b.lastWait().MaxHold)
		}
	})
}

func TestTellGetsAsLongAsAGateMayTake(t *testing.T) {
	for _, c := range []struct {
		options Options
		want    error
	}{
		{Options{}, nil},
		{Options{Timeout: time.Second}, ErrUnreachable},
		{Options{Timeout: time.Second, TellTimeout: time.Minute}, nil},
		{Options{TellTimeout: time.Second}, ErrUnreachable},
	} {
		bubble.Test(t, func(t *testing.T) {
			b := newBeacon(11)
			b.gateTime, c.options.Dial = 14*time.Second, b.dial
			client := must(New(myKey(), Server{11, "fake:11"}, c.options))
			defer client.Close()
			if err := client.Tell(t.Context(), recordAt(1, time.Now()), me); !errors.Is(err, c.want) {
				t.Errorf("with timeouts of %s and %s: %v", c.options.Timeout, c.options.TellTimeout, err)
			}
		})
	}
}
