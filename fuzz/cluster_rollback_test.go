package fuzz

import (
	"fmt"
	"testing"
	"time"

	replicated "github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/fuzz/internal/disk"
	"github.com/beacon/beacon/fuzz/internal/history"
	"github.com/beacon/beacon/fuzz/internal/network"
)

// The journal loses its end, as when all its replicas are put back to a snapshot. One member had
// that end, and comes back after the others have gone on. No Tell that they accept may be lost.
func TestRollbackSimulation(t *testing.T) {
	start := time.Now()
	for seed := *firstSeed; wantsSeed(t, seed, start); seed++ {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) { inCluster(t, seed, (*clusterSim).rollBack) })
	}
}

func (s *clusterSim) rollBack() {
	lost, sound := s.members[0], s.members[1:]
	lost.boot()
	time.Sleep(time.Second)
	for _, m := range sound {
		m.boot()
	}
	time.Sleep(time.Second)
	before, during, after := s.users[0], s.users[1], s.users[2]
	s.writeSome(before, s.members, 5)

	s.loseEnd(lost, sound, during)
	s.net.SetDanger(s.rand.IntN(2))
	s.writeSome(after, sound, 3)
	s.bringBack(lost)
	s.net.SetDanger(0)
	time.Sleep(time.Minute) // The heartbeats pass the place of its last entry.

	// It gets its chance to claim.
	for _, m := range sound {
		m.change(func() { m.pause = s.upTo(10 * time.Second) })
		m.disk.Crash(disk.Kill)
	}
	sound[0].change(func() { sound[0].wipe = true })
	time.Sleep(restTime)

	if e := lost.run().engine; e != nil && e.Stats().Refusal == nil {
		s.t.Fatal("no older history wins, but the member that has it is ready")
	}
	for _, m := range sound {
		if m.run().engine == nil {
			s.t.Fatalf("no older history wins, but %s cannot start", m.name)
		}
		must(s.t, after.Write(m.visit(after), s.rand))
	}
	time.Sleep(time.Second)
	for _, u := range []*history.User{before, after} {
		must(s.t, u.Check(sound[0].visit(u), sound[1].visit(u)))
	}
}

// writeSome returns once some of a user's Tells are accepted.
func (s *clusterSim) writeSome(u *history.User, through []*member, count int) {
	deadline := time.Now().Add(time.Minute)
	for count > 0 {
		if time.Now().After(deadline) {
			s.t.Fatal("the cluster recovers by itself, but takes no Tell")
		}
		err := u.Write(through[s.rand.IntN(len(through))].visit(u), s.rand)
		if err == nil {
			count--
		}
		time.Sleep(s.upTo(100 * time.Millisecond))
	}
}

// loseEnd has the journal lose entries that only one member has, which is then cut off.
func (s *clusterSim) loseEnd(lost *member, sound []*member, u *history.User) {
	for _, m := range sound {
		m.run().link.Suffer(network.Cut, time.Hour)
	}
	time.Sleep(time.Second)
	_, kept := s.net.Journal.Bounds()
	s.writeSome(u, []*member{lost}, 1+s.rand.IntN(50))

	// The replicas are down for a while, and nothing that was under way reaches them afterwards.
	lost.run().link.Suffer(network.Cut, time.Hour)
	time.Sleep(s.upTo(replicated.LeaseDuration) + 3*time.Second)
	s.net.Journal.Harm(func(entries [][]byte) [][]byte { return entries[:kept] })
	for _, m := range sound {
		m.run().link.Suffer(network.None, 0)
	}
}

// bringBack ends the member's outage, or starts it again.
func (s *clusterSim) bringBack(lost *member) {
	time.Sleep(s.upTo(5 * time.Second))
	if s.rand.IntN(4) > 0 {
		lost.run().link.Suffer(network.None, 0)
		return
	}
	lost.change(func() { lost.sickly = true }) // Its start is refused.
	lost.disk.Crash(disk.Kill)
}
