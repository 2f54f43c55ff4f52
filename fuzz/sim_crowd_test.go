package fuzz

import (
	"fmt"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// TestSimulationOfACrowdedMailbox keeps a mailbox half full, which the other stories are too short for.
func TestSimulationOfACrowdedMailbox(t *testing.T) {
	tally := map[string]int{}
	for seed := range uint64(2) {
		again := fmt.Sprintf("go test ./fuzz -run '%s/^seed-%d$'", t.Name(), seed)
		simulate(t, fmt.Sprint("seed-", seed), seed, again, func(s *sim) {
			s.tally = tally
			s.guids = 100
			s.danger = 5
			s.opts.MaxTellsPerMailbox = 1000
			s.opts.IndexRunSize = 256
			s.model.Quota = s.opts.MaxTellsPerMailbox
			s.step((*sim).start)
			for range stepsPerSeed / 2 {
				if len(s.model.Held(bob)) < s.model.Quota/2 && !s.full {
					s.step((*sim).crowd)
				}
				if s.chance(s.danger) {
					s.planTrouble()
				}
				s.step(s.chooseStep())
				s.step((*sim).write)
				if s.chance(10) {
					s.step((*sim).freeShare)
				}
			}
			s.conclude()
		})
	}
	if tally["over_share"] == 0 && !t.Failed() {
		t.Errorf("no sender came to its share, so the simulation proves nothing about it: %v", tally)
	}
}

// freeShare purges one of alice's Tells to bob, so that she comes to her share again and again.
func (s *sim) freeShare() {
	for _, d := range s.model.Held(bob) {
		if d.Record.Sender() == alice {
			s.purgeSelected(engine.Purge{Mailbox: bob, GUID: new(d.Record.GUID())})
			return
		}
	}
}

// crowd has another sender fill bob's mailbox to half its quota.
func (s *sim) crowd() {
	s.heal()
	s.note("%s is crowded", bob)
	var writes []*engine.Write
	for range s.model.Quota/2 - len(s.model.Held(bob)) {
		record := qmail.SampleRecord(guid(s.guids+s.tally["crowding"]), dave, 0)
		s.tally["crowding"]++
		writes = append(writes, tellToBob(record))
	}
	s.clock.jump(time.Millisecond)
	s.calmly(func() {
		for _, w := range writes {
			w.Done = func(*engine.Write) {}
			must(s.t, s.engine.Submit(w))
		}
		s.engine.Lead()
	})
	for _, w := range writes {
		outcomes, _ := s.apply(s.model, w)
		s.keep(w.Err, answersAsTheModel(w.Outcomes, outcomes))
	}
	s.doubts = nil
}
