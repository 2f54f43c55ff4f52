package cluster

import (
	"bytes"
	"context"
	"flag"
	"math/rand/v2"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/beacon/beacon/engine/cluster"
	"github.com/beacon/beacon/engine/cluster/journal"
)

var released = flag.String("released", "", "the beacon of the last release; without it the upgrade is not tested")

// newerEntry is what the release says when it meets the journal's new format.
const newerEntry = "from a newer version of Beacon: upgrade this node"

func TestUpgradeOfOneNodeAtATimeLosesNothing(t *testing.T) {
	if *released == "" {
		t.Skip(`it needs the last release: run "make cluster-upgrade"`)
	}
	t.Run("standbys first", func(t *testing.T) {
		u := startReleasedCluster(t)
		active := u.active()
		standbys := u.others(active)
		u.replace(standbys[0], beacon())
		u.wantVerbSentTo(active, standbys[0])
		u.replace(standbys[0], *released) // Until the last node is upgraded, there is a way back.
		u.replace(standbys[0], beacon())
		u.replace(standbys[1], beacon())
		u.replace(active, beacon())
		u.finish()
	})
	t.Run("active first", func(t *testing.T) {
		u := startReleasedCluster(t)
		first := u.active()
		u.replace(first, beacon())
		// The new version is to lead nodes of the old one for a while, too.
		for u.active() != first {
			u.replace(u.active(), *released)
		}
		for _, m := range u.others(first) {
			u.replace(m, beacon())
		}
		u.finish()
	})
}

// upgrade is a cluster under load whose nodes change their binary.
type upgrade struct {
	*site
	crowd  *crowd
	keeper *keeper
	// oldStore is a copy of a member's store that the new version has never opened.
	oldStore string
}

func startReleasedCluster(t *testing.T) *upgrade {
	s := newSite(t, "--rate-limit", "0", "--min-free-disk", "0", "--segment-size", "1MiB")
	for _, m := range s.machines {
		m.node.setBinary(*released)
	}
	u := &upgrade{site: s, crowd: newCrowd(s), keeper: newKeeper(s), oldStore: s.path("old-store")}
	s.run(*released, "cluster", "init", "--data", s.machines[0].node.data)
	s.run("cp", "-a", s.machines[0].node.data, u.oldStore)
	for _, m := range s.machines {
		m.node.start()
	}
	s.awaitWell(len(s.machines))
	u.crowd.start(*seed)
	u.keeper.start()
	u.awaitWorkByAll()
	return u
}

// binary is the word before the verb.
func (p *program) binary() string { return p.args[slices.Index(p.args, "serve")-1] }

func (p *program) setBinary(path string) { p.args[slices.Index(p.args, "serve")-1] = path }

func (u *upgrade) active() *machine { return u.activeIn(u.awaitWell(len(u.machines))) }

func (u *upgrade) activeIn(status cluster.Status) *machine {
	return u.choose(activeNode, status, rand.New(rand.NewPCG(*seed, 0)))
}

// replace restarts a node with another binary, as the manual says, and sees that the others go on meanwhile.
func (u *upgrade) replace(m *machine, binary string) {
	status := u.awaitWell(len(u.machines))
	if status.Format != journal.FirstFormat {
		u.t.Fatalf("the journal is in format %d while a node of the release is a member", status.Format)
	}
	u.t.Logf("%s %s gets %s; %s is active", time.Now().Format(time.TimeOnly), m.node.name, binary, u.activeIn(status).node.name)
	resume := u.keeper.avoid(m)
	m.node.end(syscall.SIGTERM)
	u.t.Logf("    Tells go on after %.1f s", u.crowd.awaitTells(u.crowd.acceptedByAll, "without "+m.node.name).Seconds())
	u.keeper.awaitChangesOn(u.others(m))
	m.node.setBinary(binary)
	m.node.start()
	u.awaitWell(len(u.machines))
	resume()
	u.awaitWorkByAll()
}

// awaitWorkByAll sees each node take Tells and change keys, and then have the keys of all.
func (u *upgrade) awaitWorkByAll() {
	for i, m := range u.machines {
		u.crowd.awaitTells(u.crowd.accepted[i].Load, "by "+m.node.name)
	}
	u.keeper.awaitChangesOn(u.machines)
	u.keeper.check()
}

func (u *upgrade) finish() {
	took := u.await("the journal's new format", func() bool { return u.status().Format == journal.CurrentFormat })
	u.t.Logf("the format is raised after another %.1f s", took.Seconds())
	u.awaitWorkByAll()
	u.wantReleaseKeptOut(u.oldStore)
	u.wantReleaseKeptOut(u.path("empty-store"))

	// A new node reads the journal from its start, through both formats.
	last := u.machines[2]
	resume := u.keeper.avoid(last)
	wipe(last.node)()
	u.awaitWell(len(u.machines))
	resume()
	u.awaitWorkByAll()

	u.keeper.stop()
	u.crowd.stop()
	u.keeper.check()
	told := u.crowd.checkHistories()
	if told.Edits == 0 || told.Acks == 0 {
		u.t.Error("the users went through too little to prove anything")
	}
	u.checkLogs()
}

// wantReleaseKeptOut starts a node of the release, which must end, and say why.
func (u *upgrade) wantReleaseKeptOut(data string) {
	ctx, cancel := context.WithTimeout(u.t.Context(), waitLimit)
	defer cancel()
	late := exec.CommandContext(ctx, *released, "serve", "--data", data, "--node-name", "latecomer", "--listen", "127.0.0.1:0", "--admin", "off")
	said, _ := late.CombinedOutput()
	if late.ProcessState.ExitCode() != 1 || !bytes.Contains(said, []byte(newerEntry)) || bytes.Contains(said, []byte("msg=ready")) {
		u.t.Errorf("a node of the release on %s ended with %v, and said:\n%s", data, late.ProcessState, said)
	}
}

// wantVerbSentTo tries a change on a new standby that an active node of the release takes from no other node.
func (u *upgrade) wantVerbSentTo(active, standby *machine) {
	if u.active() != active {
		return // A busy machine has cost it the role.
	}
	said, err := exec.Command(beacon(), "block", "add", "0:999999", "--data", standby.node.data).CombinedOutput()
	if err == nil || !bytes.Contains(said, []byte("run this on "+active.node.name)) {
		u.t.Errorf("block add on a standby ended with %v, and said: %s", err, said)
	}
}
