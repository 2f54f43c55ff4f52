package fuzz

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var runMutants = flag.Bool("mutants", false, "build the engine without each safeguard in turn, and require the tests to fail")

// mutant is the source with one safeguard taken out.
type mutant struct {
	name, file, safeguard, without string
	catcher                        string // The simulation, unless a test is named.
}

var mutants = []mutant{
	{"no sync of a batch", "log/append.go", "l.w.file.SyncData()", "error(nil)", ""},
	{"a failed sync is tried again", "log/append.go", "l.w.file.SyncData(); err != nil", "l.w.file.SyncData(); err != nil && l.w.file.SyncData() != nil", ""},
	{"a failed append goes on in its segment", "log/append.go", "l.Seal()\n\t\tl.w.epoch = Epoch(random64())", "", "TestRefusedBatchNeverComesBackBehindAnAcceptedOne"},
	{"no sync of a new file", "log/log.go", "err = f.Sync()", "", ""},
	{"no sync of a new file's name", "log/log.go", "err = l.syncDir()", "", ""},
	{"no sync of the last batch at start", "log/open.go", "l.resync(s, t)", "error(nil)", ""},
	{"the last batch is synced without a rewrite", "log/open.go", "_, err = f.WriteAt(batch, t.lastBatch)", "", ""},
	{"a torn batch keeps its hole", "log/open.go", "if position == t.end {", "if t.end = position; true {", ""},
	{"a failed batch is replayed", "log/open.go", "last.setEnd(next.base)", "", ""},
	{"no checksum", "log/frame.go", "return be.Uint32(f) == f.checksum(salt, at)", "return true", ""},
	{"every epoch has the same id", "log/log.go", "return binary.BigEndian.Uint64(b[:])", "return binary.BigEndian.Uint64(b[:]) & 0", ""},
	{"a hold keeps nothing", "log/trim.go", "l.holds == 0", "true", ""},
	{"a failed unlink is forgotten", "log/trim.go", "return gone[name]", "return l.holds == 0", "TestFailedUnlinkStaysTrackedAndIsRetried"},
	{"a segment is trimmed too early", "log/trim.go", "l.segments[n].end <= before", "l.segments[n].base <= before", ""},
	{"the index is written on after a failure", "index/guard.go", "if !g.frozen.Load() {", "if true {", "TestFaultInTheIndexCostsAReplayAndNoRebuild"},
	{"the sweep takes live keys", "index/sweep.go", "if at >= horizon {", "if at >= horizon+1000 {", ""},
	{"the index of another history is trusted", "engine/replay.go", "case !held || index.Epoch(epoch) != c.Epoch || Offset(c.Horizon) > horizon:", "case !held && epoch != 0:", ""},
	{"a failed append is answered with success", "engine/commit.go", "w.Err = err\n", "_ = w\n", ""},
	{"writes of a batch do not see each other", "engine/commit.go", "last := i == len(writes)-1", "last := i >= 0", ""},
	{"a retry loses its acks", "engine/project.go", "entry.Offset, device, true)", "entry.Offset, device, false)", ""},
	{"a retirement is not replayed", "engine/replay.go", "return projectRetirement(r.index, &r.changes, ev, r.horizon)", "", ""},
	{"a rebuild resets no cursor", "engine/cursor.go", "^uint64(v.reset)", "", ""},
	{"a read error hides a Tell", "engine/read.go", "continue\n\t\t} else if err != nil {\n\t\t\treturn err", "continue\n\t\t} else if err != nil {\n\t\t\tcontinue", ""},
	{"the wall clock decides expiry", "engine/engine.go", "return e.runningBase + e.opts.Clock.Monotonic() - e.clockBase", "return time.Duration(e.opts.Clock.Wall().UnixNano())", ""},
	{"running time is lost at a restart", "engine/state.go", "= e.state.running, e.opts.Clock.Monotonic()", "= 0, e.opts.Clock.Monotonic()", ""},
	{"a segment's header lacks the horizon", "engine/state.go", "return ev.append(append(b, byte(raida)))", "ev.Horizon = 0\n\treturn ev.append(append(b, byte(raida)))", ""},
	{"no sync of a backup's copies", "engine/backup/folder.go", "err = f.Sync()", "", ""},
	{"Verify trusts its open files", "engine/verify.go", "func(d *Damage) { v.add(d, e.view.Load().horizon) }", "func(*Damage) {}", "TestVerifyOfARunningStoreFindsWhatTheNextStartWould"},
	{"damage is cut as a torn tail", "log/open.go", "batch > t.lastBatch {", "batch > t.lastBatch && batch == t.end {", "TestDamageIsNotCutAsATornTail"},
	{"no ballast", "engine/space.go", "f.Preallocate(0, ballastBytes)", "nil", "TestFullDiskRefusesTellsWhileReadsAndTheReaperGoOn"},
	{"no wake-up", "engine/queue.go", "watcher.Wake(false)", "_ = watcher", "TestNoWakeUpIsLost"},
	{"an edit is unseen by the rest of its batch", "engine/decide.go", "b.remember(p, d, ev.Offset)", "if !d.Replaces { b.remember(p, d, ev.Offset) }", "TestPublishWaitAndAckAreLinearizable"},
}

// apply returns the path of the mutant's file, and its contents without the safeguard.
func (m mutant) apply(t *testing.T) (string, []byte) {
	file, err := filepath.Abs(filepath.Join("..", m.file))
	must(t, err)
	source, err := os.ReadFile(file)
	must(t, err)
	if n := bytes.Count(source, []byte(m.safeguard)); n != 1 {
		t.Errorf("mutant %q needs %q once in %s and finds it %d times: point it at the safeguard's new form", m.name, m.safeguard, m.file, n)
	}
	return file, bytes.Replace(source, []byte(m.safeguard), []byte(m.without), 1)
}

func TestMutantsStillMatchTheSource(t *testing.T) {
	for _, m := range mutants {
		m.apply(t)
	}
}

func TestEveryMutantIsCaught(t *testing.T) {
	if !*runMutants {
		t.Skip(`it takes minutes: run "make mutants"`)
	}
	var catchers []string
	for _, m := range mutants {
		catchers = append(catchers, cmp.Or(m.catcher, "TestSimulation"))
	}
	t.Run("none", func(t *testing.T) {
		if out, err := runWithOverlay(t, nil, strings.Join(catchers, "|")); err != nil {
			t.Fatalf("the tests fail without a mutant: %s", out)
		}
	})
	firstComplaint := regexp.MustCompile(`(?m)--- FAIL: (\S+).*\n\s+\w+_test.go:\d+: (.*)`)
	for i, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			file, source := m.apply(t)
			mutated := filepath.Join(t.TempDir(), "mutant.go")
			must(t, os.WriteFile(mutated, source, 0o600))
			out, err := runWithOverlay(t, map[string]string{file: mutated}, catchers[i])
			complaint := firstComplaint.FindSubmatch(out) // A panic or a hang is no check's merit.
			if err == nil || complaint == nil {
				t.Fatalf("no check caught it: %.2000s", out)
			}
			t.Logf("caught by %s: %.150s", complaint[1], complaint[2])
		})
	}
}

// runWithOverlay builds this package's tests with some files replaced, and runs the named ones.
func runWithOverlay(t *testing.T, replace map[string]string, tests string) ([]byte, error) {
	dir := t.TempDir()
	overlay, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "fuzz.test")
	b, err := json.Marshal(struct{ Replace map[string]string }{replace})
	must(t, err)
	must(t, os.WriteFile(overlay, b, 0o600))
	if out, err := exec.Command("go", "test", "-c", "-vet=off", "-ldflags=-w", "-overlay", overlay, "-o", binary).CombinedOutput(); err != nil {
		t.Fatalf("it does not build: %s", out)
	}
	run := exec.Command(binary, "-test.run", "^("+tests+")$", "-test.timeout", "10m", "-seeds", "60")
	run.Env = append(os.Environ(), "TMPDIR="+dir) // For what a failed simulation saves.
	return run.CombinedOutput()
}
