package cluster

import (
	"flag"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/beacon/beacon/engine/cluster"
	"github.com/beacon/beacon/fuzz/internal/history"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

var (
	seed   = flag.Uint64("seed", 1, "chooses the order of the faults, their lengths and their victims")
	rounds = flag.Int("rounds", 1, "how often each fault strikes")
)

// victim says which machine a fault strikes.
type victim uint8

const (
	activeNode victim = iota
	natsLeader
	anyMachine
)

// fault harms a machine, and returns what ends the harm.
type fault struct {
	name   string
	victim victim
	strike func(s *site, m *machine) (heal func())
	// outlived says that the others must accept Tells while it lasts.
	outlived bool
}

var faults = []fault{
	{"stop a node", activeNode, func(_ *site, m *machine) func() { m.node.end(syscall.SIGTERM); return m.node.start }, true},
	{"stop a NATS server", natsLeader, func(_ *site, m *machine) func() { m.nats.end(syscall.SIGTERM); return m.nats.start }, true},
	{"kill a node", activeNode, func(_ *site, m *machine) func() { return kill(m.node) }, true},
	{"kill a NATS server", natsLeader, func(_ *site, m *machine) func() { return kill(m.nats) }, true},
	{"pause a node", activeNode, func(_ *site, m *machine) func() { return pause(m.node) }, true},
	{"pause a machine", natsLeader, func(_ *site, m *machine) func() { return pause(m.programs()...) }, true},
	{"wipe a node", activeNode, func(_ *site, m *machine) func() { return wipe(m.node) }, true},
	{"wipe a machine", natsLeader, func(_ *site, m *machine) func() { return wipe(m.programs()...) }, true},
	{"wipe a machine and start it at once", natsLeader, func(_ *site, m *machine) func() { wipe(m.programs()...)(); return func() {} }, true},
	{"cut off a machine", activeNode, (*site).cutOff, true},
	{"cut off a machine", natsLeader, (*site).cutOff, true},
	{"cut off a machine until its node says so", anyMachine, (*site).cutOffForLong, true},
	{"drop what is sent to a machine", activeNode, func(s *site, m *machine) func() { return s.drop(s.others(m), []*machine{m}) }, true},
	{"cut one link", natsLeader, func(s *site, m *machine) func() { return s.cut([]*machine{m}, s.others(m)[:1]) }, false},
	{"cut all links", anyMachine, func(s *site, _ *machine) func() { return s.drop(s.machines, s.machines) }, false},
	{"kill everything", anyMachine, func(s *site, _ *machine) func() { return kill(s.programs()...) }, false},
}

func TestAcceptedWritesSurviveKillsPausesWipesAndPartitions(t *testing.T) {
	flags := []string{"--rate-limit", "0", "--min-free-disk", "0", "--segment-size", "1MiB", "--reap-interval", "1s"}
	t.Run("built-in", func(t *testing.T) { newBuiltInSite(t, flags...).sufferFaults() })
	t.Run("own-nats", func(t *testing.T) { newSite(t, flags...).sufferFaults() })
}

func (s *site) sufferFaults() {
	t := s.t
	c, r := newCrowd(s), rand.New(rand.NewPCG(*seed, 0))
	s.run(beacon(), "cluster", "init", "--data", s.machines[0].node.data)
	for _, m := range s.machines {
		m.node.start()
	}
	status := s.awaitWell(len(s.machines))
	c.start(*seed)
	c.awaitTells(c.acceptedByAll, "at the start")
	for range *rounds {
		for _, i := range r.Perm(len(faults)) {
			f, m := faults[i], s.choose(faults[i].victim, status, r)
			t.Logf("%s %s: %s", time.Now().Format(time.TimeOnly), m.node.name, f.name)
			heal, over := f.strike(s, m), time.After(time.Duration(1000+r.IntN(7000))*time.Millisecond)
			if f.outlived {
				t.Logf("    Tells go on after %.1f s", c.awaitTells(c.acceptedByAll, "without "+m.node.name).Seconds())
			}
			<-over
			heal()
			status = s.awaitWell(len(s.machines))
			for i, m := range s.machines {
				c.awaitTells(c.accepted[i].Load, "by "+m.node.name)
			}
		}
	}
	c.stop()
	c.check()
	s.checkLogs()
}

func (s *site) choose(v victim, status cluster.Status, r *rand.Rand) *machine {
	for _, m := range s.machines {
		active := slices.ContainsFunc(status.Nodes, func(n cluster.NodeStatus) bool { return n.Name == m.node.name && n.Role == "active" })
		leads := slices.ContainsFunc(status.Replicas, func(r cluster.Replica) bool { return r.Server == m.replica && r.Leader })
		if v == activeNode && active || v == natsLeader && leads {
			return m
		}
	}
	return s.machines[r.IntN(len(s.machines))]
}

func (s *site) programs() (all []*program) {
	for _, m := range s.machines {
		all = append(all, m.programs()...)
	}
	return all
}

func (s *site) others(m *machine) []*machine {
	return slices.DeleteFunc(slices.Clone(s.machines), func(other *machine) bool { return other == m })
}

func each(programs []*program, do func(*program)) {
	for _, p := range programs {
		do(p)
	}
}

func kill(programs ...*program) (heal func()) {
	each(programs, func(p *program) { p.signal(syscall.SIGKILL) })
	each(programs, func(p *program) { p.end(syscall.SIGKILL) })
	return func() { each(programs, (*program).start) }
}

func wipe(programs ...*program) (heal func()) {
	defer each(programs, (*program).wipe)
	return kill(programs...)
}

func pause(programs ...*program) (heal func()) {
	each(programs, func(p *program) { p.signal(syscall.SIGSTOP) })
	return func() { each(programs, func(p *program) { p.signal(syscall.SIGCONT) }) }
}

// drop has the router lose packets without a word. The users still reach every machine.
func (s *site) drop(senders, receivers []*machine) (heal func()) {
	rules := func(verb string) {
		for _, from := range senders {
			for _, to := range receivers {
				s.run("ip", "rule", verb, "from", from.address, "to", to.address, "blackhole")
			}
		}
	}
	rules("add")
	return func() { rules("del") }
}

func (s *site) cut(these, those []*machine) (heal func()) {
	there, back := s.drop(these, those), s.drop(those, these)
	return func() { there(); back() }
}

func (s *site) cutOff(m *machine) (heal func()) { return s.cut([]*machine{m}, s.others(m)) }

func (s *site) cutOffForLong(m *machine) (heal func()) {
	reconnect := s.cutOff(m)
	return func() {
		s.await(m.node.name+" to say that it is not ready", func() bool { return m.node.healthStatus() == http.StatusServiceUnavailable })
		reconnect()
	}
}

func (c *crowd) check() {
	told := c.checkHistories()
	if told.Edits == 0 || told.Acks == 0 || told.Refused == 0 {
		c.site.t.Error("the users went through too little to prove anything")
	}
}

// checkHistories holds what each user was told to what the nodes have, and counts it.
func (c *crowd) checkHistories() history.Tally {
	t, told := c.site.t, history.Tally{}
	time.Sleep(giveUp) // For writes that their users gave up on.
	c.site.awaitWell(len(c.site.machines))
	noTell := qmail.Ack{GUID: qmail.GUID{0xff}, Version: 1}
	for i, u := range c.users {
		nodes := c.connect(i, waitLimit, wire.Wait{NoPark: true})
		for _, n := range nodes { // A node that answers a write has all that came before it.
			c.site.await("a node to catch up", func() bool { _, err := n.Ack(noTell); return err == nil })
		}
		if err := u.Check(nodes...); err != nil {
			t.Error(err)
		}
		told.Add(u)
	}
	t.Logf("%+v", told)
	return told
}

func (s *site) checkLogs() {
	var logs []history.Log
	for _, m := range s.machines {
		m.node.end(syscall.SIGTERM)
		s.run(beacon(), "verify", "--data", m.node.data)
		files, err := filepath.Glob(filepath.Join(m.node.data, "log", "*.seg"))
		must(s.t, err)
		segments := history.Log{}
		for _, file := range files {
			segments[filepath.Base(file)], err = os.ReadFile(file)
			must(s.t, err)
		}
		logs = append(logs, segments)
	}
	must(s.t, history.LogsAgree(logs...))
}
