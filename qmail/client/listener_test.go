package client

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/beacon/beacon/internal/bubble"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

func TestCatchUpGoesPageByPageAndResumes(t *testing.T) {
	backlog, later := records(1, 250), records(251, 252)
	b := newBeacon(11, backlog...)
	r := newRig(t, b)
	r.catchUp()
	if waits, acks := b.count(wire.CommandWait), b.count(wire.CommandAck); waits != 3 || acks != 5 {
		t.Errorf("%d waits and %d acks; want pages of 100 and batches of the beacon's 50", waits, acks)
	}
	b.publish(later...)
	r.catchUp()
	r.catchUp()
	r.wantDelivered(backlog, later)
	wantRecords(t, "acked", b.acked(), slices.Concat(backlog, later))
	if acks := b.count(wire.CommandAck); acks != 6 {
		t.Errorf("%d acks in all, want 6", acks)
	}
}

func TestPollsFollowEachOtherWithNoSleepAndNeverTimeOut(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBeacon(11)
		r := newRig(t, b)
		r.listen()
		pass(time.Hour)
		if waits := b.count(wire.CommandWait); waits != 1+30+1 {
			t.Errorf("%d waits in an hour; want the catch-up, 30 of the beacon's longest hold, and one parked", waits)
		}
		mail := records(1, 20)
		for i, record := range mail {
			b.publish(record)
			pass(0)
			r.wantDelivered(mail[:i+1])
		}
		wantRecords(t, "acked", b.acked(), mail)
		r.wantEvents(EventUnreachable, 0)
		r.wantEvents(EventCaughtUp, 1)
		r.wantEvents(EventHealth, 61)
	})
}

func TestSameTellFromBothBeaconsComesOnceAndAnEditAgain(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		first, edit, other := records(1, 1), records(1, 1), records(2, 2)
		primary, secondary := newBeacon(11, first...), newBeacon(14)
		r := newRig(t, primary, secondary)
		r.listen()
		primary.publish(edit...)
		pass(0)
		secondary.publish(first...) // It lags behind the edit.
		pass(0)
		secondary.publish(edit[0], other[0])
		pass(0)
		r.wantDelivered(first, edit, other)
		if r.got[0].Edit || !r.got[1].Edit || r.got[2].Edit || r.got[2].Beacon != 14 {
			t.Errorf("got %+v", r.got)
		}
		wantRecords(t, "acked on the primary", primary.acked(), edit)
		wantRecords(t, "acked on the secondary", secondary.acked(), slices.Concat(edit, other))
	})
}

func TestOneBeaconDownDoesNotHoldUpTheOther(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		early, late := records(1, 1), records(2, 2)
		primary, secondary := newBeacon(11, late...), newBeacon(14, early...)
		primary.down = true
		r := newRig(t, primary, secondary)
		if err := r.tryCatchUp(); !errors.Is(err, ErrUnreachable) {
			t.Errorf("a catch-up that missed a beacon returned %v", err)
		}
		r.wantDelivered(early)
		r.listen()
		pass(time.Hour)
		primary.with(func() { primary.down = false })
		pass(maxBackoff)
		r.wantDelivered(early, late)
		r.wantEvents(EventUnreachable, 1)
	})
}

func TestReconnectingBacksOffWithJitter(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBeacon(11)
		b.down = true
		newRig(t, b).listen()
		pass(10 * time.Minute)
		b.mu.Lock()
		defer b.mu.Unlock()
		gaps := map[time.Duration]bool{}
		for i := range b.dials[1:] {
			gap, limit := b.dials[i+1].Sub(b.dials[i]), min(firstBackoff<<min(i, 10), maxBackoff)
			gaps[gap] = true
			if gap < limit/2 || gap > limit {
				t.Errorf("attempt %d came after %s, want up to %s", i+2, gap, limit)
			}
		}
		if len(gaps) < 20 {
			t.Errorf("only %d different delays", len(gaps))
		}
	})
}

func TestSilentBeaconIsUnreachableByTheNextHealthCheck(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBeacon(11)
		r := newRig(t, b)
		r.listen()
		b.with(func() { b.mute = true })
		pass(defaultHealthInterval + defaultTimeout)
		r.wantEvents(EventUnreachable, 1)

		mail := records(1, 1)
		b.with(func() { b.mute = false; b.add(mail...) })
		pass(time.Second)
		r.wantDelivered(mail)
		r.wantEvents(EventCaughtUp, 2)
	})
}

func TestListenerEndsOnlyWhenEveryBeaconRefusesForGood(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		primary, secondary := newBeacon(11), newBeacon(14)
		primary.refuse = map[wire.Command]wire.Status{wire.CommandBeaconStatus: wire.StatusWrongAN}
		secondary.refuse = map[wire.Command]wire.Status{wire.CommandWait: wire.StatusInternal}
		r := newRig(t, primary, secondary)
		if err := r.open(); err != nil {
			t.Fatal(err)
		}
		done := make(chan error, 1)
		go func() { done <- r.Listen(t.Context()) }()
		pass(time.Hour)
		if len(done) > 0 {
			t.Fatal(<-done)
		}
		r.wantEvents(EventFailed, 2)
		secondary.with(func() { secondary.refuse = primary.refuse })
		if err := <-done; !hasStatus(err, wire.StatusWrongAN) {
			t.Fatal(err)
		}
	})
}

func TestBeaconThatWillNotParkOrKeepACursorCausesNoSpin(t *testing.T) {
	for name, spoil := range map[string]func(*fakeBeacon){
		"never parks":          func(b *fakeBeacon) { b.neverPark = true },
		"expires every cursor": func(b *fakeBeacon) { b.history++ },
	} {
		bubble.Test(t, func(t *testing.T) {
			mail := records(1, 1)
			b := newBeacon(11, mail...)
			spoil(b)
			r := newRig(t, b)
			r.listen()
			pass(time.Minute)
			if waits := b.count(wire.CommandWait); waits > 30 {
				t.Errorf("a beacon that %s got %d waits in a minute", name, waits)
			}
			r.wantDelivered(mail)
		})
	}
}

func TestClockSkewIsReportedOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		right, wrong := newBeacon(11), newBeacon(14)
		right.skew, wrong.skew = 30*time.Second, -time.Hour
		r := newRig(t, right, wrong)
		r.listen()
		pass(10 * time.Minute)
		r.wantEvents(EventClockSkew, 1)
		if i := slices.IndexFunc(r.events, func(e Event) bool { return e.Kind == EventClockSkew }); !strings.Contains(r.events[i].String(), "beacon 14 at fake:14 is 1h0m0s behind") {
			t.Error(r.events[i])
		}
	})
}

func TestExpiredCursorIsReportedOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		old, later := records(1, 1), records(2, 2)
		b := newBeacon(11, old...)
		r := newRig(t, b)
		r.catchUp()
		b.restore()
		r.catchUp()
		r.listen()
		pass(time.Hour)
		b.publish(old[0], later[0])
		pass(0)
		r.wantDelivered(old, later)
		r.wantEvents(EventCursorExpired, 1)
	})
}

func TestExpiredCursorDropsAcksNotYetSent(t *testing.T) {
	old, other := records(1, 1), records(1, 1) // Both will be version 1.
	b := newBeacon(11, old...)
	b.refuse = map[wire.Command]wire.Status{wire.CommandAck: wire.StatusDiskRefused}
	r := newRig(t, b)
	if err := r.tryCatchUp(); !hasStatus(err, wire.StatusDiskRefused) {
		t.Fatal(err)
	}
	b.restore()
	b.with(func() { b.refuse = nil })
	r.catchUp()
	if acks := b.count(wire.CommandAck); acks != 1 {
		t.Errorf("%d acks; the one from before the expiry was sent again", acks)
	}
	b.publish(other...)
	r.catchUp()
	r.wantDelivered(old, other)
}

func TestCatchUpAfterExpiryHidesNothingEvenAcrossARestart(t *testing.T) {
	old, restored := records(1, 1), records(1, 3)
	b := newBeacon(11, old...)
	r := newRig(t, b)
	r.catchUp()
	b.restore(restored...)
	b.with(func() {
		b.pageSize, b.waits = 1, nil
		b.tells[0].acks[7], b.tells[2].acks[7] = true, true
		b.refuse = map[wire.Command]wire.Status{wire.CommandAck: wire.StatusInternal} // Ends the run part way.
	})
	if err := r.tryCatchUp(); !hasStatus(err, wire.StatusInternal) {
		t.Fatal(err)
	}
	b.with(func() { b.refuse = nil })
	r.catchUp()
	r.wantDelivered(old, restored)
	r.catchUp()
	if !b.waits[len(b.waits)-1].HideAcked {
		t.Error("hide_acked did not come back after the catch-up")
	}
}

func TestBacklogIsSkippedOnlyAtTheFirstStart(t *testing.T) {
	for _, old := range []bool{false, true} {
		for _, backlog := range [][]qmail.Record{nil, records(1, 3)} {
			b, later := newBeacon(11, backlog...), records(4, 4)
			b.old = old
			r := newRig(t, b)
			r.SkipBacklog = true
			r.catchUp()
			b.publish(later...)
			r.catchUp()
			r.wantDelivered(later)
		}
	}
}

func TestSkippingTheBacklogSparesABeaconThatComesUpLater(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		primary, secondary, mail := newBeacon(11, records(1, 1)...), newBeacon(14), records(2, 2)
		secondary.down = true
		r := newRig(t, primary, secondary)
		r.SkipBacklog = true
		r.listen()
		secondary.with(func() { secondary.down = false; secondary.add(mail...) })
		pass(time.Second)
		r.wantDelivered(mail)
	})
}
