package fuzz

import (
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	replicated "github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/fuzz/internal/disk"
	"github.com/beacon/beacon/fuzz/internal/history"
	"github.com/beacon/beacon/fuzz/internal/network"
	"github.com/beacon/beacon/qmail"
)

const (
	blowsPerSeed = 25
	clusterUsers = 4
	// restTime outlasts every outage, pause and late message.
	restTime = 25 * time.Second
)

// clusterSim is three members on failing disks and a failing network, and users who go to any of them.
// The seed chooses the faults and the requests. The members' goroutines and jitter are their own,
// so a seed does not repeat a run exactly.
type clusterSim struct {
	t       *testing.T
	rand    *rand.Rand
	net     *network.Network
	members []*member
	users   []*history.User
	keys    keyChanges
	trace   journal
}

func TestClusterSimulation(t *testing.T) {
	var told history.Tally
	tally, start, seed := map[string]int{}, time.Now(), *firstSeed
	for ; wantsSeed(t, seed, start); seed++ {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			inCluster(t, seed, func(s *clusterSim) {
				s.wander(tally)
				s.check(&told)
			})
		})
	}
	t.Logf("seeds %d to %d: %+v %v", *firstSeed, seed-1, told, tally)
	if seed-*firstSeed < defaultSeeds || t.Failed() {
		return
	}
	for _, happening := range []string{frozenMember, writeUnderAnOldKey} {
		if tally[happening] == 0 {
			t.Errorf("the simulation never came to %q, so it proves nothing about it", happening)
		}
	}
	for _, mishap := range mishapsOfTheNetwork {
		if tally[string(mishap)] == 0 {
			t.Errorf("the simulation never came to %q, so it proves nothing about it", mishap)
		}
	}
	if told.FailedButSeen == 0 || told.Edits == 0 || told.Acks == 0 || told.Accepted < told.Refused/10 {
		t.Errorf("the users went through too little to prove anything: %+v", told)
	}
}

// wantsSeed reports whether a simulation that began at start goes on to a seed.
func wantsSeed(t *testing.T, seed uint64, start time.Time) bool {
	if t.Failed() {
		return false
	}
	if *soak > 0 {
		return time.Since(start) < *soak
	}
	return seed-*firstSeed < *seedCount
}

const (
	frozenMember       = "a frozen member"
	writeUnderAnOldKey = "a write under an old key"
)

var mishapsOfTheNetwork = []network.Mishap{
	network.Lost, network.Late, network.Doubled, network.Unanswered, network.Refused, network.Stale, network.Hidden,
}

// inCluster runs a story on a journal that the first member has founded. No member runs yet.
func inCluster(t *testing.T, seed uint64, story func(*clusterSim)) {
	inBubble(t, func(t *testing.T) {
		s := &clusterSim{t: t, rand: rand.New(rand.NewPCG(seed, 1)), net: network.New(seed)}
		s.keys.sim = s
		for i := range uint64(3) {
			s.members = append(s.members, newMember(t, s.net, fmt.Sprint("node", i+1), 3*seed+i, &s.trace))
		}
		for i := range qmail.Serial(clusterUsers) {
			s.users = append(s.users, &history.User{Mailbox: qmail.Mailbox{Serial: i + 1}})
		}
		defer func() {
			s.halt()
			time.Sleep(restTime)
			if t.Failed() {
				t.Log(s.trace.String())
			}
		}()
		s.members[0].found()
		story(s)
	})
}

func (s *clusterSim) halt() {
	for _, m := range s.members {
		m.halt()
	}
}

func (s *clusterSim) upTo(limit time.Duration) time.Duration {
	return time.Duration(s.rand.Int64N(int64(limit)))
}

// wander deals blows while the users work, and then lets the cluster come to rest.
func (s *clusterSim) wander(tally map[string]int) {
	for _, m := range s.members {
		m.boot()
	}
	time.Sleep(time.Second)
	ctx, stop := context.WithCancel(s.t.Context())
	var working sync.WaitGroup
	repeat := func(longestRest time.Duration, step func(*member, *rand.Rand)) {
		r := rand.New(rand.NewPCG(s.rand.Uint64(), 0))
		working.Go(func() {
			for ctx.Err() == nil {
				step(s.members[r.IntN(len(s.members))], r)
				time.Sleep(time.Duration(r.Int64N(longestRest.Milliseconds())) * time.Millisecond)
			}
		})
	}
	for _, u := range s.users {
		for _, step := range []func(history.Node, *rand.Rand) error{u.Write, u.Follow} {
			repeat(400*time.Millisecond, func(m *member, r *rand.Rand) { _ = step(m.visit(u), r) }) // The user remembers it.
		}
	}
	repeat(2*time.Second, func(m *member, _ *rand.Rand) { s.keys.change(ctx, m) })
	repeat(400*time.Millisecond, s.keys.steal)
	for range blowsPerSeed {
		s.net.SetDanger([]int{0, 1, 3, 10}[s.rand.IntN(4)])
		tally[s.strike()]++
		time.Sleep(s.upTo(7 * time.Second))
	}
	s.net.SetDanger(0)
	for _, m := range s.members {
		m.disk.Inject(nil)
	}
	stop()
	working.Wait()
	time.Sleep(restTime)
	tally[writeUnderAnOldKey] += s.keys.refused
	for _, mishap := range mishapsOfTheNetwork {
		tally[string(mishap)] += s.net.Count(mishap)
	}
}

// strike deals one blow, most often to the active member, and names it.
func (s *clusterSim) strike() (blow string) {
	m := s.members[s.rand.IntN(len(s.members))]
	if i := slices.IndexFunc(s.members, (*member).active); i >= 0 && s.rand.IntN(3) > 0 {
		m = s.members[i]
	}
	length := s.upTo([]time.Duration{5 * time.Second, 8 * time.Second, 20 * time.Second}[s.rand.IntN(3)])
	crash := []disk.Fault{disk.Kill, disk.PowerLoss}[s.rand.IntN(2)]
	outage := []network.Outage{network.Cut, network.Deaf, network.Stalled}[s.rand.IntN(3)]
	defer func() { m.logger.Warn("BLOW: "+blow, "length", length) }()
	m.change(func() { m.pause = length / 4 })
	switch s.rand.IntN(13) {
	case 0:
		m.run().stop()
		return "a stop"
	case 1:
		m.disk.Crash(crash)
		return string(crash)
	case 2:
		m.change(func() { m.wipe = true })
		m.disk.Crash(disk.Kill)
		return "a wiped disk"
	case 3:
		m.failSoon(crash, s.rand.IntN(20))
		return string(crash) + " at a file operation"
	case 4:
		m.change(func() { m.sickly = true })
		m.failSoon(disk.IOError, s.rand.IntN(20))
		return string(disk.IOError)
	case 5:
		for _, m := range s.members {
			m.disk.Crash(disk.PowerLoss)
		}
		return "a power loss of all"
	case 6:
		for _, m := range s.members {
			m.run().link.Suffer(outage, length)
		}
		return string(outage) + " for all"
	case 7:
		m.change(func() { m.current.thaws = time.Now().Add(length) })
		m.run().link.Suffer(network.Stalled, length)
		return frozenMember
	}
	m.run().link.Suffer(outage, length)
	return string(outage)
}

// failSoon has a fault befall one change to the log, after some others.
func (m *member) failSoon(fault disk.Fault, others int) {
	m.disk.Inject(func(op disk.Op) disk.Fault {
		if op.Kind != disk.Look && op.Kind != disk.Read && strings.HasPrefix(op.Path, logDir) {
			others--
			if others == -1 {
				return fault
			}
		}
		return disk.None
	})
}

func (s *clusterSim) check(told *history.Tally) {
	for i, m := range s.members {
		e := m.run().engine
		if e == nil {
			s.t.Fatalf("the cluster recovers by itself, but %s has not started", m.name)
		}
		must(s.t, recoversByItself(e))
		must(s.t, s.users[i].Write(m.visit(s.users[i]), s.rand))
		must(s.t, indexEqualsReplay(s.t.Context(), e))
	}
	time.Sleep(time.Second)
	for _, u := range s.users {
		must(s.t, u.Check(s.members[0].visit(u), s.members[1].visit(u), s.members[2].visit(u)))
		told.Add(u)
	}
	s.halt()
	must(s.t, history.LogsAgree(s.members[0].log(), s.members[1].log(), s.members[2].log()))
}

// The two histories have the same places and offsets, so that only the hashes tell them apart.
func TestMemberNeverFollowsAJournalThatLostItsEndAndGrewAgain(t *testing.T) {
	inCluster(t, 1, func(s *clusterSim) {
		first, second := s.members[0], s.members[1]
		_, founded := s.net.Journal.Bounds()
		writeOne := func(m *member) {
			time.Sleep(time.Second)
			must(s.t, m.visit(s.users[0]).Tell(qmail.SampleRecord(guid(s.rand.Int()), alice, 0)))
			time.Sleep(2 * time.Second)
		}
		first.boot()
		writeOne(first)
		first.run().link.Suffer(network.Cut, 10*time.Second)
		time.Sleep(time.Second)
		kept := first.log()
		s.net.Journal.Harm(func(entries [][]byte) [][]byte { return entries[:founded] })

		second.boot()
		writeOne(second)
		time.Sleep(2 * replicated.LeaseDuration)
		writeOne(second)
		if !reflect.DeepEqual(first.log(), kept) {
			s.t.Fatal("a member keeps its log as it is, but it took entries of another history")
		} else if first.run().engine.Stats().Refusal == nil {
			s.t.Fatal("a member whose history the journal has lost is ready")
		}
	})
}
