package fuzz

const spaceSimulation = "TestClusterSimulationOfSpace"

var spaceMutants = []mutant{
	// A full journal.
	{"Tells fill the journal's reserve", "engine/internal/commit/decide.go", "b.parts.Journal.RefusesTells(b.Events.Size())", "error(nil)", spaceSimulation},
	{"the journal's size is only measured now and then", journalSource + "meter.go", "m.grown.Load() - last.grown + pending", "0", spaceSimulation},
	{"nothing is set aside for heartbeats", journalSource + "space.go", " + HeartbeatReserve(u.Limit, r.untilExpiry)", "", "TestFullJournalHasRoomForHeartbeatsUntilItsTellsExpire"},
	{"heartbeats begin no segment", "engine/cluster/member/space.go", "|| grown >= max(", "|| false && grown >= max(", "TestHeartbeatsAloneNeverFillTheJournal"},
	{"a purge is given up after a stale answer", journalSource + "purge.go", "case e.End <= base:", "case false:", journalTest + "TestPurgeIsTriedUntilItIsDone"},
	{"a purge is taken on trust", journalSource + "purge.go", "err == nil && first < e.Seq", "false", journalTest + "TestPurgeIsTriedUntilItIsDone"},
	{"a node from a lost history purges", journalSource + "purge.go", "err == nil && stored.Hash == s.tip.hash", "err == nil || stored.Seq == 0", journalTest + "TestFullJournalIsPurgedByAStandbyThatHasItsHistory"},
	{"the audit reads without a budget", journalSource + "audit.go", "a.credit <= 0 || ", "", journalTest + "TestAuditOfAnIdleJournalReadsNextToNothing"},

	// Full disks.
	{"a full standby stops no Tell", journalSource + "space.go", "append(n.peers.live(), note)", "[]Note{note}", spaceSimulation},
	{"a member keeps its reserve on a full disk", "engine/internal/datadir/reserve.go", "isTooLarge := free < s.held/2", "isTooLarge := false", spaceSimulation},
	{"a member gives up all its reserve at once", "engine/internal/datadir/reserve.go", "wanted := min(size, available/2)", "wanted := size * min(1, available/size/2)", spaceSimulation},
	{"a member that was away does not trim as it catches up", "engine/cluster/member/download.go", "d.parts.Log.Trim(expired)", "d.parts.Log.Trim(0 * expired)", "TestMemberWithAFullDiskStartsOnceItsTellsHaveExpired"},
}
