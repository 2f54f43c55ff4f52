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
	catcher                        string // The simulation, unless a test is named: "TestName" here, or "folder:TestName".
}

var mutants = []mutant{
	{"no sync of a batch", "log/append.go", "l.w.file.SyncData()", "error(nil)", ""},
	{"a failed sync is tried again", "log/append.go", "l.w.file.SyncData(); err != nil", "l.w.file.SyncData(); err != nil && l.w.file.SyncData() != nil", ""},
	{"a failed append goes on in its segment", "log/append.go", "l.Seal()\n\t\tl.w.epoch = Epoch(random64())", "", "TestRefusedBatchNeverComesBackBehindAnAcceptedOne"},
	{"no sync of a new file", "internal/durable/durable.go", "err = f.Sync()", "", ""},
	{"no sync of a new file's name", "internal/durable/durable.go", "err := SyncDir(fs, fs.PathDir(to))", "var err error", ""},
	{"no sync of the last batch at start", "log/open.go", "l.resync(s, t)", "error(nil)", ""},
	{"the last batch is synced without a rewrite", "log/open.go", "_, err = f.WriteAt(batch, t.lastBatch)", "", ""},
	{"a torn batch keeps its hole", "log/open.go", "if position == t.end {", "if t.end = position; true {", ""},
	{"a failed batch is replayed", "log/open.go", "last.setEnd(next.base)", "", ""},
	{"no checksum", "log/frame.go", "return be.Uint32(f) == f.checksum(salt, at)", "return true", ""},
	{"every epoch has the same id", "log/log.go", "return binary.BigEndian.Uint64(b[:])", "return binary.BigEndian.Uint64(b[:]) & 0", ""},
	{"a batch goes into a file that was replaced", "log/append.go", "return l.checkFile(l.w.path, l.w.id, l.w.length)", "return nil", ""},
	{"a fault in a mapping passes for a read", "log/handle.go", "m.Forget()", "ok = true", "TestSegmentCutShortUnderItsMappingIsDamageAndNoCrash"},
	{"open segments are not bounded", "log/handle.go", "len(l.opened) >= l.opts.MaxOpenFiles", "false", "TestMappingsAreBoundedAndGoWithTheirSegments"},
	{"a mapping outlives its segment", "log/handle.go", "m.Close()", "", "TestMappingsAreBoundedAndGoWithTheirSegments"},
	{"readers keep an old list of segments", "log/append.go", "l.publishLocked()", "if len(l.segments) == 1 { l.publishLocked() }", ""},
	{"a hold keeps nothing", "log/trim.go", "l.pins == 0", "true", ""},
	{"a failed unlink is forgotten", "log/trim.go", "return gone[name]", "return l.pins == 0", "TestFailedUnlinkStaysTrackedAndIsRetried"},
	{"a segment is trimmed too early", "log/trim.go", "l.segments[n].end <= before", "l.segments[n].base <= before", ""},
	{"the index is written on after a failure", "index/internal/lsm/guard.go", "if !g.frozen.Load() {", "if true {", "TestFaultInTheIndexCostsAReplayAndNoRebuild"},
	{"the sweep takes live keys", "index/sweep.go", "p.offset >= horizon {", "p.offset >= horizon+1000 {", ""},
	{"the sweep takes live Tells", "index/sweep.go", "m.trim(horizon)", "m.trim(horizon + 1000)", ""},
	{"a cached mailbox misses later rows", "index/read.go", "if run.end() > m.applied {", "if outdated {", ""},
	{"a cached mailbox outlives its keys", "index/cache.go", "if !changed(m.key) {", "if true {", ""},
	{"the last chunk read stands in for any", "index/mailbox.go", " && m.recentFirst == c.first", "", ""},
	{"a chunk's summary ignores a change", "index/mailbox.go", "c.outdated = true\n", "", ""},
	{"the copy of a head misses its new rows", "index/heads.go", "c.copy(key, value, true)", "", ""},
	{"the copy of a head outlives a rewrite", "index/heads.go", "c.copy(key, value, false)", "", ""},
	{"a GUID's recipients are remembered for good", "index/lookup.go", " || last.generation != current", "", ""},
	{"the tallies are lost at a restart", "index/index.go", "stored.swept, stored.tallies,", "stored.swept, tallies{},", ""},
	{"the filter lacks the stored GUIDs", "index/filter.go", "f.add(hashGUID(last))", "", ""},
	{"a new ack is taken for a repeat", "engine/decide.go", "!held.acked && ", "!held.acked && len(b.acks) == 0 && ", ""},
	{"an ack misses what its own batch delivered", "engine/prepare.go", "b.drafted(a.Mailbox, guid) == nil", "true", ""},
	{"an ack misses a change since its look-up", "engine/prepare.go", "!b.index.ChangedSince(a.Mailbox, guid, index.Offset(w.found.asOf))", "true", "TestAckSeesWhatHappenedSinceItWasSubmitted"},
	{"an ack misses a retirement since its look-up", "engine/projection.go", "p.lastRetirement = end", "", "TestAckSeesWhatHappenedSinceItWasSubmitted"},
	{"the commit does the look-ups", "engine/write.go", "e.projection.prepare(w)", "", "TestCommitReadsNoFileForAnAckOrACrowdedMailbox"},
	{"a chunk forgets its senders", "index/values.go", "e.sender ^= senderID(d.uvarint())", "d.uvarint()", ""},
	{"a sender's count ignores what is gone", "index/senders.go", "count.seen - gone,", "count.seen - 0*gone,", "TestSimulationOfACrowdedMailbox"},
	{"a sender's count misses later Tells", "index/senders.go", "c.next = e.Offset + 1", "c.next = math.MaxUint64", "TestSimulationOfACrowdedMailbox"},
	{"the index of another history is trusted", "engine/projection_index.go", "case !held || index.Epoch(epoch) != c.Epoch || Offset(c.Horizon) > horizon:", "case !held && epoch != 0:", ""},
	{"a failed append is answered with success", "engine/decider.go", "writes[i].Err = err", "_ = i", ""},
	{"writes of a batch do not see each other", "engine/draft.go", "d.named[d.tells[d.tellsMapped].tellName] = d.tellsMapped", "", ""},
	{"a retry loses its acks", "engine/draft.go", "d.addAck(delivery{to.Mailbox, ev.Offset}, device)", "_ = device", ""},
	{"a retirement is not replayed", "engine/replay.go", "return d.add(ev)", "if ev.Kind == RetirementEvent { return nil }; return d.add(ev)", ""},
	{"a rebuild resets no cursor", "engine/cursor.go", "^uint64(v.reset)", "", ""},
	{"a read error hides a Tell", "engine/reader.go", "continue\n\t\t} else if err != nil {\n\t\t\treturn err", "continue\n\t\t} else if err != nil {\n\t\t\tcontinue", ""},
	{"the wall clock decides expiry", "engine/clock.go", "return time.Duration(c.ahead.Load()) + c.elapsed()", "return time.Duration(c.source.Wall().UnixNano())", ""},
	{"running time is lost at a restart", "engine/engine.go", "e.clock.resume(loaded.running)", "e.clock.resume(0 * loaded.running)", ""},
	{"a segment's header lacks the horizon", "engine/state.go", "ev := s.event(ClockEvent, wall)", "s.horizon = 0\n\tev := s.event(ClockEvent, wall)", ""},
	{"no sync of a backup's copies", "engine/backup/folder.go", "err = f.Sync()", "", ""},
	{"Verify trusts its open files", "engine/verify.go", "func(d *Damage) { v.add(d, p.horizon()) }", "func(*Damage) {}", "TestVerifyOfARunningStoreFindsWhatTheNextStartWould"},
	{"damage is cut as a torn tail", "log/open.go", "batch > t.lastBatch {", "batch > t.lastBatch && batch == t.end {", "TestDamageIsNotCutAsATornTail"},
	{"a purge is not replayed", "engine/replay.go", "return d.add(ev)", "if ev.Kind == PurgeEvent { return nil }; return d.add(ev)", ""},
	{"blocks expire with their segment", "engine/block_log.go", "len(list.set) > 0 && b.state.blocksAt < horizon", "horizon == 0", ""},
	{"a rewind leaves the last segment uncut", "engine/backup/restore.go", "store.path(logDir), r.End)", "store.path(logDir), r.End+1<<30)", ""},
	{"a rewind misses that it lacks segments", "engine/rewind.go", "case gap != nil:", "case gap != nil && r.later == 1:", ""},
	{"a backup forgets how long to keep", "engine/backup/manifest.go", "cmp.Or(keep, &m.Keep)", "cmp.Or(keep, new(time.Duration))", "TestBackupThatWasToldOnceToKeepUndoesAnExpiry"},
	{"no ballast", "engine/space.go", "s.allocate(ballastFile, ballastBytes)", "s.allocate(ballastFile, 0)", "TestFullDiskRefusesTellsWhileReadsAndTheReaperGoOn"},
	{"the retention is not remembered", "engine/state.go", "s.retention = loggedRetention{ev.Retention, ev.tentative}", "", "TestStoreRemembersItsRetention"},
	{"a short retention is taken for a tentative one", "engine/event.go", "uint64(ev.Retention) | firmRetention", "uint64(ev.Retention)", "TestStoreRemembersItsRetention"},
	{"the option shortens the retention", "engine/retention.go", "return request.to >= r.inForce(logged)", "return true", ""},
	{"the option shortens the default under held Tells", "engine/retention.go", " && !holdsTells:", ":", "TestOptionShortensOnlyAnEmptyStoreThatWasNeverGivenARetention"},
	{"a full disk takes no shorter retention", "engine/retention.go", "request.to < r.current() &&", "false &&", "TestShorterRetentionFreesAFullDisk"},
	{"an empty log is taken for a new store's", "engine/identity.go", "case hadLog && !hasLog:", "case false:", "TestEmptyOrForeignLogIsRefusedUntilAskedFor"},
	{"free bytes are taken for room", "engine/space.go", "return s.allocate(probeFile, probeBytes)", "return nil", "TestRefusalLastsWhileInodesOrAQuotaAreSpent"},
	{"no wake-up", "engine/wake.go", "} else {\n\t\twatcher.Wake(false)", "", "TestNoWakeUpIsLost"},
	{"a commit's arrivals list a Tell that it replaced", "engine/draft.go", "held.drafted.replaced = true", "", ""},
	{"a commit's arrivals ignore its acks", "engine/wake.go", "a.draft.ackedHere(delivery{t.mailbox, at}).Has(q.Device)", "false", ""},
	{"a retirement wakes nobody", "engine/draft.go", "d.retired = append(d.retired, ev.Mailbox)", "", "TestRetirementWakesThoseWhoOnlySeeArrivals"},
	{"Close does not wait for calls", "engine/engine.go", "e.calls.wait()", "", "TestCloseWaitsForAnUpkeepInFlight"},
	{"an edit is unseen by the rest of its batch", "engine/draft.go", "d.named[tellName{m, guid}]; ok {", "d.named[tellName{m, guid}]; ok && d.tells[i].fresh {", "TestPublishWaitAndAckAreLinearizable"},
	{"a restore keeps cursors", "engine/backup/cursors.go", "case !j.opts.KeepCursors:", "case false:", "engine/backup:TestNoDeviceMissesATellThatWentAfterTheLastUpdate"},
	{"a rewind keeps cursors although Tells come back", "engine/backup/cursors.go", "rewind != nil && rewind.TellsComeBack", "false", "TestRewindOfAPurgeLeavesNoReaderBehind"},
	{"a restore keeps cursors although its store lost records", "engine/backup/cursors.go", "m.Surplus || m.wasRepaired()", "false", "engine/backup:TestCursorsAreNotKeptIfTheBackupHasWhatTheStoreLost"},
	{"a restored member goes on alone with its cursors", "engine/membership.go", "if !e.dir.membership().Restored {", "if true {", "engine:TestClusterFoundedFromARestoredMemberExpiresCursors"},
	{"skipped damage is forgotten at a restart", "engine/skipped.go", "append(s.stretches, added)\n\treturn s.saveLocked()", "append(s.stretches, added)\n\treturn nil", "engine:TestNoDeviceMissesATellWhoseSegmentIsPutBack"},
	{"a feed reads a batch before its sync", "log/append.go", "setFence(f, s.size)", "", "engine:TestFeedOfTheFilesPassesOnNoEventBeforeItsSync"},
	{"a feed reads a refused batch", "log/append.go", "if !l.w.unfinished {", "if true {", "engine:TestFeedOfTheFilesPassesOnNoRefusedEvent"},
	{"a feed reads what a kill left unsynced", "log/fence.go", "err = f.SyncData()", "", "engine:TestEventThatAFeedReadAfterAKillSurvivesAPowerLoss"},
	{"a fenced node goes on", "internal/journal/stream.go", "return errFenced", "return nil", "TestClusterSimulation"},
	{"the chain is followed over a hole", "internal/journal/entry.go", "m.Seq != p.seq+1 {", "e, _ := Decode(m); true { p = e.before() } else {", "TestClusterSimulation"},
	{"the chain's hashes are not compared", "internal/journal/entry.go", "e.Previous != p.hash || ", "", "TestMemberNeverFollowsAJournalThatLostItsEndAndGrewAgain"},
	{"an unknown outcome counts as committed", "internal/journal/stream.go", `return fmt.Errorf("%w: %w", ErrUnknown, err)`, "return nil", "TestClusterSimulation"},
	{"a member judges a cursor before it has caught up", "engine/member_read.go", "return e.commitAndWait(&Write{barrier: true})", "return nil", "TestClusterSimulation"},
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

// catcherIn returns the test that must catch the mutant, and the folder of its package.
func (m mutant) catcherIn() (folder, test string) {
	folder, test, elsewhere := strings.Cut(m.catcher, ":")
	if elsewhere {
		return filepath.Join("..", folder), test
	}
	return ".", cmp.Or(m.catcher, "TestSimulation")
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
	catchers := map[string][]string{} // By folder.
	for _, m := range mutants {
		folder, test := m.catcherIn()
		catchers[folder] = append(catchers[folder], test)
	}
	t.Run("none", func(t *testing.T) {
		for folder, tests := range catchers {
			if out, err := runWithOverlay(t, nil, folder, strings.Join(tests, "|")); err != nil {
				t.Fatalf("the tests fail without a mutant: %s", out)
			}
		}
	})
	firstComplaint := regexp.MustCompile(`(?m)--- FAIL: (\S+).*\n\s+\w+_test.go:\d+: (.*)`)
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			file, source := m.apply(t)
			mutated := filepath.Join(t.TempDir(), "mutant.go")
			must(t, os.WriteFile(mutated, source, 0o600))
			folder, test := m.catcherIn()
			out, err := runWithOverlay(t, map[string]string{file: mutated}, folder, test)
			complaint := firstComplaint.FindSubmatch(out) // A panic or a hang is no check's merit.
			if err == nil || complaint == nil {
				t.Fatalf("no check caught it: %.2000s", out)
			}
			t.Logf("caught by %s: %.150s", complaint[1], complaint[2])
		})
	}
}

// runWithOverlay builds a package's tests with some files replaced, and runs the named ones.
func runWithOverlay(t *testing.T, replace map[string]string, folder, tests string) ([]byte, error) {
	dir := t.TempDir()
	overlay, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "fuzz.test")
	b, err := json.Marshal(struct{ Replace map[string]string }{replace})
	must(t, err)
	must(t, os.WriteFile(overlay, b, 0o600))
	if out, err := exec.Command("go", "test", "-c", "-vet=off", "-ldflags=-w", "-overlay", overlay, "-o", binary, folder).CombinedOutput(); err != nil {
		t.Fatalf("it does not build: %s", out)
	}
	run := exec.Command(binary, "-test.run", "^("+tests+")$", "-test.timeout", "10m")
	run.Dir = folder
	if folder == "." {
		run.Args = append(run.Args, "-seeds", "60")
	}
	run.Env = append(os.Environ(), "TMPDIR="+dir) // For what a failed simulation saves.
	return run.CombinedOutput()
}
