package fuzz

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

func TestRetirementWakesThoseWhoOnlySeeArrivals(t *testing.T) {
	r := newRig(t)
	r.publish(1)
	_, err := r.Ack(engine.Acknowledgement{Mailbox: bob, Device: 7, Acks: []qmail.Ack{{GUID: guid(0), Version: 1}}})
	must(t, err)
	p := &parkedPoll{query: engine.Query{Mailbox: bob, Device: 7, HideAcked: true}}
	defer r.Watch(bob, time.Hour, p).Cancel()
	_, err = r.Retire(bob, 7)
	must(t, err)
	if p.wakeUps != 1 {
		t.Fatalf("%d wake-ups: the next arrival would take the poll's cursor past a Tell that now matches", p.wakeUps)
	}
}

// stallingClock stops whoever asks it next, until it is told to go on.
type stallingClock struct {
	*clock
	stall chan chan struct{}
}

func (c stallingClock) Monotonic() time.Duration {
	select {
	case goOn := <-c.stall:
		<-goOn
	default:
	}
	return c.clock.Monotonic()
}

// An upkeep that outlived Close would write over the next owner's segment.
func TestCloseWaitsForAnUpkeepInFlight(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		stall, goOn := make(chan chan struct{}, 1), make(chan struct{})
		r := newRig(t, func(o *engine.Options) { o.Clock = stallingClock{o.Clock.(*clock), stall} })
		r.publish(1)
		stall <- goOn
		first, closed := r.Engine, make(chan error, 1)
		go func() { _ = first.Upkeep() }()
		synctest.Wait()
		go func() { closed <- first.Close() }()
		synctest.Wait()
		early := len(closed) > 0
		close(goOn)
		must(t, <-closed)
		if early {
			t.Fatal("Close returned while an upkeep was running")
		}
		if err := first.Upkeep(); !errors.Is(err, engine.ErrClosed) {
			t.Fatalf("an upkeep after Close: %v", err)
		}
		r.start()
		r.publish(1)
		r.restart()
		r.wantLost()
	})
}
