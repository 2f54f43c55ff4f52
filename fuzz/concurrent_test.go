package fuzz

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/fuzz/internal/model"
	"github.com/beacon/beacon/qmail"
)

// exchange is a finished request. It applies itself to the model, and reports whether the model
// gives the answer that the engine gave.
type exchange func(*model.Store) bool

const sharedQuota = 5

var sequential = porcupine.Model{
	Init: func() any { return &model.Store{Quota: sharedQuota} },
	Step: func(state, request, _ any) (bool, any) {
		store := state.(*model.Store).Clone()
		return request.(exchange)(store), store
	},
	Equal: func(a, b any) bool {
		return slices.EqualFunc(a.(*model.Store).Deliveries, b.(*model.Store).Deliveries, func(a, b model.Delivery) bool {
			sameAcks := !slices.ContainsFunc(devices, func(d qmail.Device) bool { return a.Acked(d) != b.Acked(d) })
			return a.Mailbox == b.Mailbox && bytes.Equal(a.Record, b.Record) && a.Version == b.Version && a.Cursor == b.Cursor && sameAcks
		})
	},
}

// user sends and fetches bob's mail, on one device.
type user struct {
	*rig
	rand   *rand.Rand
	device qmail.Device
	cursor qmail.Cursor
	seen   []engine.Tell
}

func (u *user) act() (exchange, error) {
	switch n := u.rand.IntN(10); {
	case n < 4:
		return u.publish()
	case n < 6 && len(u.seen) > 0:
		return u.ack()
	default:
		return u.wait()
	}
}

func (u *user) publish() (exchange, error) {
	p := engine.Publication{Record: qmail.SampleRecord(guid(u.rand.IntN(sharedQuota+2)), alice, 0), To: []qmail.Mailbox{bob}}
	if len(u.seen) > 0 && u.rand.IntN(3) == 0 {
		p.Record = u.seen[len(u.seen)-1].Record
	}
	outcomes, err := u.Publish(p)
	return func(s *model.Store) bool { return slices.Equal(s.Publish(p, u.clock.Wall()), outcomes) }, err
}

func (u *user) ack() (exchange, error) {
	tell := u.seen[len(u.seen)-1]
	a := engine.Acknowledgement{Mailbox: bob, Device: u.device, Acks: []qmail.Ack{{GUID: tell.Record.GUID(), Version: tell.Version}}}
	results, err := u.Ack(a)
	return func(s *model.Store) bool { return slices.Equal(s.Ack(a), results) }, err
}

func (u *user) wait() (exchange, error) {
	q := engine.Query{Mailbox: bob, Device: u.device, HideAcked: u.rand.IntN(3) == 0, Limit: engine.Limit{Tells: 100, Bytes: 1 << 20}}
	if u.rand.IntN(2) == 0 {
		q.After = u.cursor
	}
	p, err := u.Wait(u.t.Context(), q, time.Millisecond)
	u.cursor, u.seen = p.Next, append(u.seen, p.Tells...)
	return func(s *model.Store) bool {
		for _, tell := range p.Tells {
			if d := s.Find(bob, tell.Record.GUID()); d != nil && d.Cursor.IsZero() {
				d.Cursor = tell.Cursor
			}
		}
		return noReaderSkipsATell(s, q, &p) == nil
	}, err
}

func recordHistory(t *testing.T, seed uint64) []porcupine.Operation {
	const users, requests = 6, 40
	r := newRig(t, func(o *engine.Options) { o.MaxTellsPerMailbox, o.IndexRunSize = sharedQuota, 32 })
	defer r.stop()
	var now atomic.Int64
	var group sync.WaitGroup
	history := make([]porcupine.Operation, users*requests)
	for id := range users {
		u := &user{rig: r, rand: rand.New(rand.NewPCG(seed, uint64(id))), device: devices[id%len(devices)]}
		group.Go(func() {
			for i := range requests {
				called := now.Add(1)
				request, err := u.act()
				if err != nil {
					t.Error(err)
				}
				history[id*requests+i] = porcupine.Operation{ClientId: id, Input: request, Call: called, Return: now.Add(1)}
			}
		})
	}
	group.Wait()
	return history
}

func TestPublishWaitAndAckAreLinearizable(t *testing.T) {
	const histories = 20
	decided := 0
	for seed := range uint64(histories) {
		switch porcupine.CheckOperationsTimeout(sequential, recordHistory(t, seed), 2*time.Second) {
		case porcupine.Illegal:
			t.Fatalf("no order of the requests of seed %d gives the answers that the engine gave", seed)
		case porcupine.Ok:
			decided++
		}
	}
	if decided < histories/2 {
		t.Fatalf("only %d of %d histories could be checked in time", decided, histories)
	}
}

// In a bubble a hold ends only when nothing else can happen, which here means a lost wake-up.
func TestNoWakeUpIsLost(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		r := newRig(t)
		var cursor qmail.Cursor
		for n := range 2000 {
			published := make(chan error)
			go func() { published <- r.tryPublish() }()
			p, err := r.Wait(t.Context(), engine.Query{Mailbox: bob, After: cursor}, time.Hour)
			must(t, errors.Join(err, <-published))
			if len(p.Tells) != 1 {
				t.Fatalf("the wait for Tell %d ended with %d Tells", n, len(p.Tells))
			}
			cursor = p.Next
		}
	})
}

// Expiry, trimming, compression and the index's sweep all move what a reader is looking at.
func TestUpkeepNeverHidesATellFromAConcurrentReader(t *testing.T) {
	const rounds, perRound = 25, 100
	r := newRig(t, compressing, func(o *engine.Options) { o.IndexRunSize, o.MaxOpenFiles = 64, 1 })
	var accepted, expirable atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	var group sync.WaitGroup
	defer group.Wait()
	defer stop()
	for range 2 {
		group.Go(func() {
			for p := new(engine.Page); ctx.Err() == nil; {
				before := int(accepted.Load())
				err := r.Read(engine.Query{Mailbox: bob}, p)
				if err = errors.Join(err, listsAnUnbrokenRun(p, int(expirable.Load()), before)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for round := range rounds {
		expirable.Store(int64(max(0, round-2) * perRound))
		r.clock.pass(retention/3 + time.Second)
		upkept := make(chan error, 1)
		go func() { upkept <- r.Upkeep() }()
		for range perRound {
			r.publish(1)
			accepted.Add(1)
		}
		must(t, <-upkept)
	}
	if s := r.Stats(); s.SegmentsRemoved == 0 || s.SegmentsCompressed == 0 {
		t.Fatalf("upkeep did nothing: %+v", s)
	}
}

// listsAnUnbrokenRun wants consecutive Tells that include those from one number up to another.
func listsAnUnbrokenRun(p *engine.Page, from, to int) error {
	first := from
	if len(p.Tells) > 0 {
		first = min(from, guidNumber(p.Tells[0].Record.GUID()))
	}
	for i, tell := range p.Tells {
		if n := guidNumber(tell.Record.GUID()); n != first+i {
			return fmt.Errorf("the page has Tell %d where Tell %d belongs", n, first+i)
		}
	}
	if first+len(p.Tells) < to {
		return fmt.Errorf("the page ends before Tell %d, with %d accepted", first+len(p.Tells), to)
	}
	return nil
}
