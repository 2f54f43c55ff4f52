package fuzz

const (
	inEvent      = "engine/event/"
	inDatadir    = "engine/internal/datadir/"
	inProjection = "engine/internal/projection/"
	inCommit     = "engine/internal/commit/"
	inMember     = "engine/cluster/member/"
	inBackup     = "engine/backup/"

	byMember = "engine/cluster/member:"
)

var engineMutants = []mutant{
	// Deciding and committing.
	{"a new ack is taken for a repeat", inCommit + "decide.go", "isRepeat := held.acked ||", "isRepeat := held.acked || b.writes > 0 ||", ""},
	{"an ack misses what its own batch delivered", inProjection + "lookup.go", "d.drafted(m, guid) != nil {", "false {", ""},
	{"an ack misses a change since its look-up", inProjection + "lookup.go", "return d.index.ChangedSince(m, guid, since)", "return false", "TestAckSeesWhatHappenedSinceItWasSubmitted"},
	{"an ack misses a retirement since its look-up", inProjection + "projection.go", "p.lastRetirement = end", "", "TestAckSeesWhatHappenedSinceItWasSubmitted"},
	{"the commit does the look-ups", inCommit + "prepare.go", "_ = c.parts.Projection.Read(", "_ = (", "TestCommitReadsNoFileForAnAckOrACrowdedMailbox"},
	{"a failed append is answered with success", inCommit + "local.go", "Fail(writes[:decided], err)", "", ""},
	{"writes of a batch do not see each other", inProjection + "lookup.go", "l.latest[tellName{d.tells[i].Mailbox, d.tells[i].guid}] = i", "", ""},
	{"an edit is unseen by the rest of its batch", inProjection + "lookup.go", "l.latest[tellName{m, guid}]; ok {", "l.latest[tellName{m, guid}]; ok && d.tells[i].isNew {", "TestPublishWaitAndAckAreLinearizable"},
	{"a retry loses its acks", inProjection + "draft.go", "d.addAck(delivery{to.Mailbox, ev.Offset}, device)", "_ = device", ""},
	{"a purge takes Tells that came later", "engine/operator.go", "t.Offset >= j.began", "false", "engine:TestPurgeSparesATellThatCameAfterItBegan"},
	{"Close does not wait for calls", "engine/engine.go", "e.calls.wait()", "", "TestCloseWaitsForAnUpkeepInFlight"},

	// Replaying, mending and reading.
	{"the index of another history is trusted", inProjection + "open.go", "!held || epoch != c.Epoch || c.Horizon > horizon", "!held && epoch != 0", ""},
	{"a retirement is not replayed", inProjection + "replay.go", "return r.draft.Add(ev)", "if ev.Kind == event.Retirement { return nil }; return r.draft.Add(ev)", ""},
	{"a purge is not replayed", inProjection + "replay.go", "return r.draft.Add(ev)", "if ev.Kind == event.Purge { return nil }; return r.draft.Add(ev)", ""},
	{"a draft goes on after a purge", inProjection + "draft.go", "!d.exclusive && ", "", "engine:TestReplayDoesNotRemoveAPurgedTellASecondTime"},
	{"a retirement shares a draft", inProjection + "draft.go", " && !needsOwnDraft(kind)", "", byMember + "TestStandbyThatGetsAnAckAndItsRetirementTogetherForgetsTheAck"},
	{"mending leaves a failed index to a long read", inProjection + "mend.go", "p.stopLongReads()\n\tp.snapshots.Lock()", "if !p.snapshots.TryLock() { return nil }", "engine:TestListingThatStallsDoesNotKeepAFailedIndexFromBeingMended"},
	{"an interrupted Verify passes for a whole one", inProjection + "verify.go", "errors.Is(err, context.Canceled) || ", "", "TestVerificationThatGivesWayToARebuildDoesNotPassForAWholeOne"},
	{"Verify trusts its open files", inProjection + "verify.go", "CheckFiles(v.listDamage)", "CheckFiles(func(*event.Damage) {})", "TestVerifyOfARunningStoreFindsWhatTheNextStartWould"},
	{"a rebuild resets no cursor", "engine/cursor.go", " ^ uint64(view.Reset)", "", ""},
	{"a read error hides a Tell", "engine/read.go", "if errors.Is(err, event.ErrDamaged) {\n\t\t\tdamaged = err", "if err != nil {\n\t\t\tif errors.Is(err, event.ErrDamaged) { damaged = err }", ""},

	// Waking.
	{"no wake-up", "engine/announce.go", "w.Arrived(&a.arrivals)", "", "TestNoWakeUpIsLost"},
	{"a commit's arrivals list a Tell that it replaced", inProjection + "draft.go", "held.Drafted.Replaced = true", "", ""},
	{"a commit's arrivals ignore its acks", "engine/announce.go", "a.draft.AckedInDraft(t.Mailbox, t.Entry.Offset).Has(q.Device)", "false", ""},
	{"a retirement wakes nobody", inProjection + "draft.go", "d.retired = append(d.retired, ev.Mailbox)", "", "TestRetirementWakesThoseWhoOnlySeeArrivals"},

	// Time and retention.
	{"the wall clock decides expiry", inCommit + "clock.go", "return time.Duration(c.ahead.Load()) + c.elapsed()", "return time.Duration(c.source.Wall().UnixNano())", ""},
	{"running time is lost at a restart", inCommit + "parts.go", "p.Clock.Resume(state.Running)", "p.Clock.Resume(0 * state.Running)", ""},
	{"a segment's header lacks the horizon", inEvent + "header.go", "clock := h.State.Event(Clock, h.Time)", "h.State.Horizon = 0\n\tclock := h.State.Event(Clock, h.Time)", ""},
	{"blocks expire with their segment", inEvent + "blocks_log.go", "l.Len() > 0 && to.State().BlocksAt < horizon", "horizon == 0", ""},
	{"the retention is not remembered", inEvent + "state.go", "s.Retention = Retention{Value: ev.Retention, Tentative: ev.tentative}", "", "TestStoreRemembersItsRetention"},
	{"a short retention is taken for a tentative one", inEvent + "encode.go", "retention |= firmRetention", "", "TestStoreRemembersItsRetention"},
	{"the option shortens the retention", inCommit + "retention.go", "return request.To >= r.inForce(logged)", "return true", ""},
	{"the option shortens the default under held Tells", inCommit + "retention.go", " && !holdsTells:", ":", "TestOptionShortensOnlyAnEmptyStoreThatWasNeverGivenARetention"},
	{"a full disk takes no shorter retention", inCommit + "retention.go", "request.To < r.Current()", "false", "TestShorterRetentionFreesAFullDisk"},

	// The data directory.
	{"no ballast", inDatadir + "space.go", "s.allocate(ballastFile, ballastBytes)", "s.allocate(ballastFile, 0)", "TestFullDiskRefusesTellsWhileReadsAndTheReaperGoOn"},
	{"free bytes are taken for room", inDatadir + "space.go", "return s.allocate(probeFile, probeBytes)", "return nil", "TestRefusalLastsWhileInodesOrAQuotaAreSpent"},
	{"an empty log is taken for a new store's", inDatadir + "identity.go", "case hadLog && !hasLog:", "case false:", "TestEmptyOrForeignLogIsRefusedUntilAskedFor"},
	{"skipped damage is forgotten at a restart", inDatadir + "skipped.go", "append(s.spans, added)\n\treturn s.saveLocked()", "append(s.spans, added)\n\treturn nil", "engine:TestNoDeviceMissesATellWhoseSegmentIsPutBack"},

	// Backups.
	{"no sync of a backup's copies", inBackup + "folder.go", "err = f.Sync()", "", ""},
	{"a rewind leaves the last segment uncut", inBackup + "restore.go", "store.path(datadir.LogDir), r.End)", "store.path(datadir.LogDir), r.End+1<<30)", ""},
	{"a rewind misses that it lacks segments", inBackup + "rewind_plan.go", "p.plan.End); lacks {", "p.plan.End); lacks && p.firstUndone == 1 {", ""},
	{"a backup forgets how long to keep", inBackup + "manifest.go", "cmp.Or(keep, &m.Keep)", "cmp.Or(keep, new(time.Duration))", "TestBackupThatWasToldOnceToKeepUndoesAnExpiry"},
	{"a restore keeps cursors", inBackup + "cursors.go", "case !j.opts.KeepCursors:", "case false:", "engine/backup:TestNoDeviceMissesATellThatWentAfterTheLastUpdate"},
	{"a rewind keeps cursors although Tells come back", inBackup + "cursors.go", "rewind != nil && rewind.TellsComeBack", "false", "TestRewindOfAPurgeLeavesNoReaderBehind"},
	{"a restore keeps cursors although its store lost records", inBackup + "cursors.go", "m.Surplus || m.wasRepaired()", "false", "engine/backup:TestCursorsAreNotKeptIfTheBackupHasWhatTheStoreLost"},

	// A cluster's member.
	{"a restored member goes on alone with its cursors", inMember + "membership.go", "if !parts.Dir.Membership().Restored {", "if true {", byMember + "TestClusterFoundedFromARestoredMemberExpiresCursors"},
	{"a member judges a cursor before it has caught up", inMember + "fresh.go", "return m.parts.Committer.SubmitAndWait(&barrier)", "return nil", "TestClusterSimulation"},
	{"a standby ignores the rule for drafts", inMember + "follow.go", "return draft.Accepts(event.FirstKind(piece))", "return true", byMember + "TestStandbyThatGetsAnAckAndItsRetirementTogetherForgetsTheAck"},
	{"a claim begins no epoch", inMember + "served.go", "s.mirror.NewEpoch()", "", byMember + "TestCursorOfALostTellDoesNotSkipTheTellThatTookItsOffset"},
	{"a forwarded write is sent on", inMember + "route.go", "pending = slices.DeleteFunc(pending, isForwarded)", "", byMember + "TestForwardedWriteGoesBackFromANodeThatIsNoLongerActive"},
	{"an abandoned write is decided", inMember + "route.go", "case isAbandoned(w):", "case false:", byMember + "TestForwardedRequestIsNotDecidedOnceItsSenderMayHaveGivenUp"},
	{"an abandoned retention is logged", inMember + "serve.go", "!ticket.Valid()", "false", byMember + "TestForwardedRequestIsNotDecidedOnceItsSenderMayHaveGivenUp"},
}
