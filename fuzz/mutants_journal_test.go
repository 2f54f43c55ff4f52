package fuzz

const (
	journalSource = "engine/cluster/journal/"
	journalTest   = "engine/cluster/journal:"
)

var journalMutants = []mutant{
	// The chain and the fence.
	{"a fenced node goes on", journalSource + "chain.go", "return errFenced", "return nil", "TestClusterSimulation"},
	{"the chain is followed over a hole", journalSource + "chain.go", "return entries, holeAt(t.seq + 1)", "e, _ := Decode(m); t = e.previousTip()", "TestClusterSimulation"},
	{"the chain's hashes are not compared", journalSource + "chain.go", "e.Previous == t.hash", "true", journalTest + "TestStandbyStopsAtAnEntryThatDoesNotContinueTheChain"},
	{"an unknown outcome counts as committed", journalSource + "chain.go", `return fmt.Errorf("%w: %w", ErrUnknown, appendErr)`, "return nil", "TestClusterSimulation"},
	{"a download does not compare the logs", journalSource + "download.go", "if !same {", "if !same && false {", journalTest + "TestDownloadRefusesALogThatHasDivergedAndLeavesItAlone"},

	// Claims.
	{"a node claims while a peer has more", journalSource + "follow.go", "max(latestArrival, n.peers.latest())", "latestArrival", journalTest + "TestNodeDoesNotClaimWhileAPeerHasMoreOfTheJournal"},
	{"a failed commit does not end the term", journalSource + "append.go", "n.stepDown(slog.LevelWarn, err.Error())", "_ = slog.LevelWarn", journalTest + "TestCommitOfUnknownOutcomeEndsTheTermAndIsAppliedLikeAnybodys"},

	// The lease.
	{"a late entry restores the lease", journalSource + "follow.go", "n.lease.extend(began)", "n.lease.renew(began)", journalTest + "TestLateEntryDoesNotRestoreTheLease"},
	{"any reply restores the lease", journalSource + "forward.go", "if len(body) == 0 {", "if true {", journalTest + "TestReplyThatNeededNoAppendRestoresNoLease"},

	// Forwards and their tickets.
	{"a ticket outlives its sender's wait", journalSource + "ticket.go", "time.Now().Before(t.deadline)", "true", journalTest + "TestTicketExpiresBeforeItsSenderGivesUp"},
	{"a ticket's time counts from its arrival", journalSource + "ticket.go", "return t.began, true", "return time.Now(), true", journalTest + "TestTicketExpiresBeforeItsSenderGivesUp"},
	{"a ticket outlives its term", journalSource + "ticket.go", "t.node.current().term == t.term", "true", journalTest + "TestTicketExpiresWithItsTerm"},
	{"a late request gets a ticket", journalSource + "ticket.go", "time.Until(deadline) <= minTicketLife", "false", journalTest + "TestRequestThatArrivesAfterItsSenderGaveUpGetsNoTicket"},
	{"an unanswered request is sent again", journalSource + "forward.go", `fmt.Errorf("%w: %w", errNoReply, err)`, `fmt.Errorf("%w", ErrNotTaken)`, journalTest + "TestRequestThatMayHaveArrivedIsGivenUpAtAHandOverAndNotSentAgain"},
	{"a forward returns before its outcome", journalSource + "forward.go", "t.seq >= r.outcome", "true", journalTest + "TestForwardReturnsTheReplyOnlyOnceTheStandbyHasTheOutcome"},

	// The bucket of keys.
	{"a rival change of a key is overwritten", "engine/cluster/bucket.go", "if isExpected || isRepeated {", "if isExpected || isRepeated || true {", "engine/cluster:TestKeysReachEveryNodeAndOnlyOneOfTwoRivalChangesHolds"},

	// Purging.
	{"the journal is purged without delay", journalSource + "purge.go", " || time.Now().Before(p.dueAt)", "", journalTest + "TestPurgeWaitsForANodeThatIsCutOffForAShortWhile"},
	{"the journal is purged into a segment", journalSource + "purge.go", "e.Start == base && len(e.Data) > 0", "true", journalTest + "TestNothingIsPurgedUnlessAnEntryBeginsTheKeptSegment"},
}
