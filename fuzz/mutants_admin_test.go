package fuzz

const (
	inAdmin   = "server/admin/"
	inAPI     = inAdmin + "api/"
	byAPI     = "server/admin/api:"
	byRemoval = byAPI + "TestRemovedTokenGetsNothingMoreOnItsOpenStreams"
	byGaps    = byAPI + "TestHintsSayEveryGapAndGoOn"
	byBadCall = byAPI + "TestBadRequestIsRefusedWithItsCauseAndChangesNothing"
	byUndo    = "server/admin:TestTimeOfAPurgeUndoesItAndNoOtherWhateverTheLogsClockSays"
	byLogin   = byAPI + "TestLoginWorksOnceAndItsSessionHasTheRightsOfItsMaker"
)

var adminMutants = []mutant{
	// Who is admitted.
	{"api: any role will do", inAPI + "access.go", "return who, a.allow(who)", "return who, nil", byAPI + "TestEveryOperationAdmitsOnlyItsRoles"},
	{"api: secrets leave by the port", inAPI + "reads.go", "q.Secrets && !c.isOnSocket", "false", byAPI + "TestNoKeyOrLockerCodeLeavesByThePort"},
	{"api: a stream does not check its token before a write", inAPI + "stream.go", "s.call.recheck()", "", byRemoval},
	{"api: a session outlasts its token", inAPI + "access.go", "return who, s.checkAgain(who)", "return who, nil", byRemoval},
	{"api: a link works twice", inAPI + "sessions.go", "s.grants = slices.Delete(s.grants, i, i+1)", "", byLogin},
	{"api: a plain connection passes for TLS", "server/internal/monitor/guards.go", "isDual && conn.secure.Load() != nil", "isDual && conn != nil", "server/internal/monitor:TestOnePortServesTokensUnderTLSAndMetricsAlsoWithout"},

	// What is asked.
	{"api: a misspelt filter is ignored", inAPI + "input.go", "decoder.DisallowUnknownFields()", "", byBadCall},
	{"api: a purge may name a mailbox and all", inAdmin + "purge.go", "case s.AllMailboxes == (s.Mailbox != nil):", "case !s.AllMailboxes && s.Mailbox == nil:", byBadCall},
	{"api: a purge is dated by the asking node", inAdmin + "purge.go", "r.Apply && result.Tells > 0", "false", byUndo},
	{"api: an undo takes later purges too", "engine/unpurge_search.go", " && !s.isTooLate(tell)", "", byUndo},
	{"api: followers take the places of backups", inAPI + "operations.go", `"/pins", socketOnly, backupLane`, `"/pins", socketOnly, eventsLane`, byAPI + "TestFollowersLockOutNoBackupBlockOrHealthCheck"},

	// Hints.
	{"hints: a gap is passed in silence", inAdmin + "hints.go", "Hint{Position: after, Gap: gap}", "Hint{Position: after}", byGaps},
	{"hints: damage is passed in silence", inAdmin + "hints.go", "if d.CostsRecords() {", "if !d.CostsRecords() {", byGaps},
	{"hints: they start at the oldest event", inAdmin + "hints.go", "after.IsZero() || gap != nil", "gap != nil", byAPI + "TestHintsStartNowAndResumeJustAfterAnyOfTheirIDs"},
}
