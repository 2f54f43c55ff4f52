package client

import (
	"math"
	"testing"
	"time"

	"github.com/beacon/beacon/internal/bubble"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

func oldBeacon(held ...qmail.Record) *fakeBeacon {
	b := newBeacon(11, held...)
	b.old = true
	return b
}

func TestFallbackDeliversAtOnceAndDoesNotSpin(t *testing.T) {
	for _, neverPark := range []bool{false, true} {
		bubble.Test(t, func(t *testing.T) {
			backlog := records(1, 3)
			b := oldBeacon(backlog...)
			b.neverPark = neverPark
			r := newRig(t, b)
			r.listen()
			pass(20 * time.Minute)
			r.wantDelivered(backlog)
			if requests := b.count(wire.CommandPing) + b.count(wire.CommandPeek); requests > 2*20*60 {
				t.Errorf("%d requests in 20 idle minutes", requests)
			}
			if neverPark {
				return
			}
			pass(time.Second / 3)
			mail := records(4, 4)
			b.publish(mail...)
			pass(0)
			r.wantDelivered(backlog, mail)
			r.wantEvents(EventFallback, 1)
			r.wantEvents(EventUnreachable, 0)
			if pings := b.count(wire.CommandPing); pings != 3 {
				t.Errorf("%d Pings; want one that ran out, one that brought mail and one parked", pings)
			}
		})
	}
}

func TestFallbackLetsNoSendersClockHideMail(t *testing.T) {
	for _, size := range []int{1, smallMailbox + 1} {
		bubble.Test(t, func(t *testing.T) {
			want := records(1, size)
			b := oldBeacon(want...)
			r := newRig(t, b)
			r.listen()
			for i, sent := range []time.Time{
				time.Now(), time.Now().AddDate(1, 0, 0), time.Now().Add(time.Minute), time.Unix(math.MaxUint32, 0), time.Now(), time.Unix(1, 0),
			} {
				want = append(want, recordAt(1000+i, sent))
				b.publish(want[len(want)-1])
				pass(maxPeekDelay)
				if size > smallMailbox && time.Since(sent) > recentWindow {
					pass(defaultHealthInterval)
				}
				r.wantDelivered(want)
			}
			before := b.count(wire.CommandPing) + b.count(wire.CommandPeek)
			pass(time.Minute)
			if b.count(wire.CommandPing)+b.count(wire.CommandPeek)-before > 20 {
				t.Error("a future-dated Tell makes the listener spin")
			}
		})
	}
}

func TestFallbackPagesThroughALongBacklogAndResumes(t *testing.T) {
	var backlog []qmail.Record
	for n := range 600 {
		backlog = append(backlog, recordAt(n, time.Unix(int64(n/100), 0))) // Pages end inside a second.
	}
	r := newRig(t, oldBeacon(backlog...))
	r.catchUp()
	r.catchUp()
	r.wantDelivered(backlog)
	r.wantEvents(EventOverflow, 0)
}

func TestFallbackGetsPastASecondThatPeekCannotListAndSaysSo(t *testing.T) {
	for crowd, overflows := range map[int]int{255: 0, 256: 1} {
		var backlog []qmail.Record
		for n := range crowd {
			backlog = append(backlog, recordAt(n, time.Unix(5, 0)))
		}
		later := records(1000, 1001)
		r := newRig(t, oldBeacon(append(backlog, later...)...))
		if err := r.tryCatchUp(); (err != nil) != (overflows > 0) {
			t.Errorf("with %d Tells in one second, the catch-up returned %v", crowd, err)
		}
		r.wantDelivered(backlog[:255], later)
		r.wantEvents(EventOverflow, overflows)
	}
}

func TestListenerLeavesTheFallbackWhenTheBeaconIsUpgraded(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		mail := records(1, 2)
		b := oldBeacon(mail...)
		r := newRig(t, b)
		r.listen()
		b.with(func() { b.old = false })
		pass(defaultHealthInterval)
		r.wantDelivered(mail)
		wantRecords(t, "acked", b.acked(), mail)
	})
}

func TestListenerSurvivesARollBackAndAnUpgradeThatTurnsPeekOff(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b, mail := newBeacon(11), records(1, 3)
		r := newRig(t, b)
		r.listen()
		b.with(func() { b.old = true; b.add(mail[0]) })
		pass(time.Second)
		b.publish(mail[1])
		pass(maxPeekDelay)
		r.wantDelivered(mail[:2])
		b.with(func() {
			b.old, b.refuse = false, map[wire.Command]wire.Status{wire.CommandPeek: wire.StatusUnknownCommand}
			b.add(mail[2])
		})
		pass(maxPeekDelay)
		r.wantDelivered(mail)
		wantRecords(t, "acked", b.acked(), mail)
	})
}
