package fuzz

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/fuzz/internal/disk"
	"github.com/beacon/beacon/qmail"
)

const (
	// spaceRetention outlasts filling the cluster and the blows after that.
	spaceRetention = 3 * time.Minute
	// purgeTime is enough for the reaper, and for the purge that follows it.
	purgeTime      = 50 * time.Second
	smallDiskBytes = 24 << 20
	// burst is how many Tells are sent at once.
	burst = 50
	// manyBursts take more room than a member can give up of its reserve.
	manyBursts = 100
)

// spaceSim is a cluster on small disks, and a user who sends until there is no space left.
type spaceSim struct {
	*clusterSim
	sent     int
	accepted []qmail.Record // Those that have not expired.
}

// shortage is one way to run out of space. Expiry alone must end it.
type shortage struct {
	name  string
	begin func(*spaceSim)
}

var shortages = []shortage{
	{name: "a full journal", begin: func(s *spaceSim) { s.net.Journal.SetLimit(400<<10 + s.rand.Int64N(400<<10)) }},
	{name: "a standby that Tells fill", begin: func(s *spaceSim) { s.leaveLittle(s.standby()) }},
	{name: "all disks filled by Tells", begin: func(s *spaceSim) { s.leaveLittle(s.members...) }},
	{name: "a standby that another program fills", begin: func(s *spaceSim) { s.send(manyBursts); s.leaveNothing(s.standby()) }},
	{name: "all disks filled by another program", begin: func(s *spaceSim) { s.send(manyBursts); s.leaveNothing(s.members...) }},
}

// The seed chooses the shortage, and the blows that are dealt while it lasts.
func TestClusterSimulationOfSpace(t *testing.T) {
	start := time.Now()
	seeds := *seedCount * uint64(len(shortages)) / defaultSeeds
	for seed := *firstSeed; !t.Failed() && (time.Since(start) < *soak || *soak == 0 && seed-*firstSeed < max(1, seeds)); seed++ {
		short := shortages[seed%uint64(len(shortages))]
		t.Run(fmt.Sprint("seed-", seed, " ", short.name), func(t *testing.T) {
			onSmallDisks(t, seed, spaceRetention, func(s *spaceSim) { s.runOutOfSpace(short) })
		})
	}
}

func onSmallDisks(t *testing.T, seed uint64, retention time.Duration, story func(*spaceSim)) {
	inCluster(t, seed, func(c *clusterSim) {
		s := &spaceSim{clusterSim: c}
		for _, m := range s.members {
			m.disk.SetSize(smallDiskBytes)
			m.boot()
		}
		s.awaitMembers()
		must(s.t, s.anyEngine().SetRetention(retention))
		story(s)
		if n := s.net.Journal.Overflows(); n > 0 {
			s.t.Fatalf("writes stop before the journal is full, but it refused %d appends", n)
		}
	})
}

func (s *spaceSim) runOutOfSpace(short shortage) {
	s.send(4)
	short.begin(s)
	time.Sleep(6 * time.Second) // The members measure the journal.
	s.fill()
	for range 3 {
		s.wantOnlyTellsRefused()
		s.restartSome()
	}
	s.wantOnlyTellsRefused()

	time.Sleep(spaceRetention + purgeTime)
	s.accepted = nil
	s.wantTrimmed()
	s.wantTellsTaken()
}

func (s *spaceSim) anyEngine() *engine.Engine {
	return s.members[s.rand.IntN(len(s.members))].run().engine
}

func (s *spaceSim) standby() *member {
	if s.members[1].active() {
		return s.members[2]
	}
	return s.members[1]
}

// leaveLittle leaves room for about a thousand Tells.
func (s *spaceSim) leaveLittle(members ...*member) {
	for _, m := range members {
		m.disk.SetFree(512<<10 + s.rand.Int64N(256<<10))
	}
}

// leaveNothing takes the last byte, and then again what the members have given up.
func (s *spaceSim) leaveNothing(members ...*member) {
	for range 2 {
		for _, m := range members {
			m.disk.SetFree(0)
		}
		time.Sleep(2 * time.Second)
		for _, m := range members {
			free := m.run().engine.Stats().FreeDiskBytes
			if free < 512<<10 {
				s.t.Fatalf("a member makes room for the NATS server beside it, but %s has %d bytes free", m.name, free)
			}
		}
	}
}

func (s *spaceSim) awaitMembers() {
	time.Sleep(10 * time.Second)
	for _, m := range s.members {
		if m.run().engine == nil {
			s.t.Fatalf("a member starts however full its disk is, but %s has not", m.name)
		}
	}
}

// restartSome ends one member, or all, on a network that is at times bad.
func (s *spaceSim) restartSome() {
	victims := s.members
	if s.rand.IntN(3) > 0 {
		victims = []*member{s.members[s.rand.IntN(len(s.members))]}
	}
	s.net.SetDanger(s.rand.IntN(2))
	for _, m := range victims {
		if s.rand.IntN(2) == 0 {
			m.run().stop()
		} else {
			m.disk.Crash([]disk.Fault{disk.Kill, disk.PowerLoss}[s.rand.IntN(2)])
		}
	}
	time.Sleep(s.upTo(5 * time.Second))
	s.net.SetDanger(0)
	time.Sleep(5 * time.Second)
	s.awaitMembers()
}

// sendBurst returns how many of its Tells were refused, which may only be for want of space.
func (s *spaceSim) sendBurst(e *engine.Engine) (refused int) {
	records := make([]qmail.Record, burst)
	errs := make([]error, burst)
	var sending sync.WaitGroup
	for i := range records {
		s.sent++
		records[i] = qmail.SampleRecord(guid(s.sent), alice, 0)
		sending.Go(func() { _, errs[i] = e.Publish(engine.Publication{Record: records[i], To: []qmail.Mailbox{bob}}) })
	}
	sending.Wait()
	for i, err := range errs {
		switch {
		case err == nil:
			s.accepted = append(s.accepted, records[i])
		case errors.Is(err, engine.ErrDisk):
			refused++
		default:
			s.t.Fatalf("a Tell is taken, or refused as on a full disk, but one got: %v", err)
		}
	}
	time.Sleep(100 * time.Millisecond)
	return refused
}

func (s *spaceSim) send(bursts int) {
	for range bursts {
		if s.sendBurst(s.anyEngine()) > 0 {
			s.t.Fatalf("Tells are taken while there is space, but some were refused: %v", s.anyEngine().Stats().Refusal)
		}
	}
}

// fill sends until nothing has been taken for longer than it takes the members to measure again.
func (s *spaceSim) fill() {
	const mostBursts = 200
	for range mostBursts {
		if s.sendBurst(s.anyEngine()) < burst {
			continue
		}
		time.Sleep(6 * time.Second)
		if s.sendBurst(s.anyEngine()) == burst {
			return
		}
	}
	s.t.Fatalf("Tells stop when space runs out, but %d were taken", len(s.accepted))
}

// wantOnlyTellsRefused first takes any room that has come free. Some may do so again just after that.
func (s *spaceSim) wantOnlyTellsRefused() {
	isUnaware := func(m *member) bool { return !errors.Is(m.run().engine.Stats().Refusal, engine.ErrDisk) }
	s.fill()
	if slices.ContainsFunc(s.members, isUnaware) {
		s.fill()
	}
	if i := slices.IndexFunc(s.members, isUnaware); i >= 0 {
		s.t.Fatalf("every member says that space has run out, but %s says: %v", s.members[i].name, s.members[i].run().engine.Stats().Refusal)
	}
	s.wantReadsAndAcks()
}

func (s *spaceSim) wantReadsAndAcks() {
	for _, m := range s.members {
		e := m.run().engine
		var page engine.Page
		err := e.Read(engine.Query{Mailbox: bob}, &page)
		if err != nil || page.Total != len(s.accepted) {
			s.t.Fatalf("reads go on, but %s lists %d Tells of %d: %v", m.name, page.Total, len(s.accepted), err)
		}
		ack := qmail.Ack{GUID: s.accepted[s.rand.IntN(len(s.accepted))].GUID(), Version: 1}
		if _, err := e.Ack(engine.Acknowledgement{Mailbox: bob, Acks: []qmail.Ack{ack}}); err != nil {
			s.t.Fatalf("acks go on, but %s says: %v", m.name, err)
		}
	}
}

func (s *spaceSim) wantTrimmed() {
	const little = 64 << 10
	for _, m := range s.members {
		stats := m.run().engine.Stats()
		if stats.Tells > 0 || stats.LogBytes > little || stats.Cluster.JournalBytes > little {
			s.t.Fatalf("expiry frees the space, but %s has %d Tells, a log of %d bytes and a journal of %d",
				m.name, stats.Tells, stats.LogBytes, stats.Cluster.JournalBytes)
		}
	}
}

func (s *spaceSim) wantTellsTaken() {
	for _, m := range s.members {
		must(s.t, recoversByItself(m.run().engine))
	}
	s.send(1)
	time.Sleep(time.Second)
	s.wantReadsAndAcks()
	for _, m := range s.members {
		must(s.t, indexEqualsReplay(s.t.Context(), m.run().engine))
	}
}

func TestHeartbeatsAloneNeverFillTheJournal(t *testing.T) {
	onSmallDisks(t, 1, engine.DefaultRetention, func(s *spaceSim) {
		s.net.Journal.SetLimit(64 << 10) // That is the heartbeats of five minutes.
		time.Sleep(8 * time.Minute)
		s.wantTellsTaken()
	})
}

func TestFullJournalHasRoomForHeartbeatsUntilItsTellsExpire(t *testing.T) {
	const retention = 10 * time.Minute
	onSmallDisks(t, 1, retention, func(s *spaceSim) {
		s.net.Journal.SetLimit(1500 << 10)
		time.Sleep(6 * time.Second)
		began := time.Now()
		s.fill()
		time.Sleep(time.Until(began.Add(retention - 10*time.Second)))
		s.wantReadsAndAcks()
	})
}

// What it has missed fits its disk only in the place of what has expired meanwhile.
func TestMemberWithAFullDiskStartsOnceItsTellsHaveExpired(t *testing.T) {
	const retention, bursts = time.Minute, 60
	onSmallDisks(t, 1, retention, func(s *spaceSim) {
		s.send(bursts)
		away := s.standby()
		s.leaveNothing(away)
		away.halt()
		away.disk.Delete(dataDir + "/RESERVE")
		away.disk.SetFree(0)
		time.Sleep(retention + purgeTime)

		s.accepted = nil
		all := s.members
		s.members = slices.DeleteFunc(slices.Clone(all), func(m *member) bool { return m == away })
		s.send(bursts)
		s.members = all
		away.boot()
		s.awaitMembers()
		var page engine.Page
		must(s.t, away.run().engine.Read(engine.Query{Mailbox: bob}, &page))
		if page.Total != len(s.accepted) {
			s.t.Fatalf("it catches up, but lists %d Tells of %d", page.Total, len(s.accepted))
		}
	})
}
