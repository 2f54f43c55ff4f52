package fuzz

const (
	inServer = "server/"

	byServer       = "server:"
	byTally        = "server/internal/tally:"
	byMargin       = byTally + "TestNoCountIsTooHighOrLowerThanTheMarginAllows"
	byDating       = byServer + "TestWriteIsDatedByItsArrivalAndNotByWhatFollowsIt"
	byAddedMailbox = byServer + "TestMailboxAddedOnAnotherNodeIsNotSkippedAndNothingCountsTwice"
	byChangedKey   = byServer + "TestWriteUnderAKeyChangedOnAnotherNodeIsRefused"
	byPutOff       = byServer + "TestCommitThatAFullPassPutOffBeginsThoughNoOtherEventComes"
)

// serverMutants are those of a node's server, which the simulation does not run.
var serverMutants = []mutant{
	// Who answers a large batch.
	{"no loop is woken to help", inServer + "internal/poller/epoll_linux.go", "{ signalEventfd(p.wake) }", "{}", byServer + "TestLargeBatchIsAnsweredThoughNoOtherEventComes"},
	{"a loop that has helped does not lead", inServer + "loops.go", "!needsLead && !helped", "!needsLead", byServer + "TestWriteQueuedBehindALargeBatchIsCommittedByTheLoopThatHelped"},
	{"no loop is woken for a held reply", inServer + "wakes.go", "if isFirst {", "if isFirst && false {", byServer + "TestLoopsSendTheWakesOfALargeCommitAndTheConnectionsGoOn"},
	{"a lone wake is held", inServer + "wakes.go", " && c.server.wakes.commitIsLarge", "", byServer + "TestWakesOfASmallCommitAreNotHeld"},
	{"a long reply is held", inServer + "wakes.go", " && len(reply) <= maxHeldReply", "", byServer + "TestLongRepliesAreNotHeld"},

	// When a commit begins.
	{"a Lead that was put off is forgotten", inServer + "loops.go", "s.leadPutOff.Load() > 0", "false", byPutOff},
	{"no pass follows one that put off a Lead", inServer + "loops.go", "s.poller.Wake()", "", byPutOff},
	{"a flood puts a Lead off for ever", inServer + "loops.go", "times > maxLeadPutOff", "times < 0", byServer + "TestFloodOfEventsPutsACommitOffOnlyAFewTimes"},

	// What the operator is told.
	{"the tally forgets its largest counts too", inServer + "internal/tally/sketch.go", "bounds[countersPerShard/2]", "bounds[countersPerShard-1]", byTally + "TestFloodIsFirstAmongMillionsOfSenders"},
	{"the tally forgets what a newcomer may have had", inServer + "internal/tally/sketch.go", "missed: sh.floor", "missed: 0", byMargin},
	{"a closed minute hides what it drops", inServer + "internal/tally/ranking.go", "r.Margin += r.Ranks[MaxRanks].Count", "", byMargin},
	{"a refused recipient counts as reached", inServer + "top.go", "write.Outcomes[i].Held()", "i >= 0", byServer + "TestTopCountsDeliveriesAndRefusalsOfAuthenticatedSenders"},
	{"all senders share one account of refusals", inServer + "nondelivery.go", "s.nonDeliveries.Add(record.Sender(),", "s.nonDeliveries.Add(qmail.Mailbox{},", byServer + "TestOneSendersRefusalsDoNotPushOutAnothers"},
	{"the forecast runs to the last free byte", "engine/footprint.go", "space.AboveMinimum()", "space.FreeBytes()", byServer + "TestTellsAreRefusedWhenTheForecastAfterARestartSaid"},
	{"the forecast knows no expiry", inServer + "internal/forecast/forecast.go", "max(m.writtenBy(moment-m.Retention)-segment, 0)", "0.0", byServer + "TestStoreLevelsOffWhereTheForecastSaid"},
	{"a passing state is a problem", inServer + "problems.go", "e.since(while)\n\tisLongEnough := e.now.at-readings[0].at >= while", "e.since(0)\n\tisLongEnough := true", byServer + "TestEachTroubleIsOneProblemOnceItHasLasted"},

	// When a write arrived.
	{"a Tell is as old as its submission", inServer + "tell.go", "w.write.Arrived = c.arrival()", "", byDating},
	{"an ack is as old as its submission", inServer + "ack.go", "w.write.Arrived = c.arrival()", "", byServer + "TestWriteOnAnOldConnectionIsNotOld"},
	{"the wait in the backlog does not count", inServer + "arrival.go", "inputAfter(now - sinceHandshake)", "inputAfter(now - 0*sinceHandshake)", byDating},
	{"the wait behind a parked poll does not count", inServer + "poll.go", "if mayHaveOldInput {", "if mayHaveOldInput && false {", byDating},
	{"a write is as young as the bytes behind it", inServer + "arrival.go", "min(c.work.inputTimes.read, now-sinceInput)", "now - sinceInput", byDating},
	{"the lookout misses a pause", inServer + "arrival.go", "l.recent[beforePause]))", "now))", byServer + "TestLookoutStandsStillUntilTheLoopsHaveCaughtUpWithAPause"},
	{"the time at the gate counts", inServer + "gate.go", "write.Arrived.Add(credit)", "write.Arrived.Add(0 * credit)", byServer + "TestSlowGateDoesNotMakeAPaidTellOld"},

	// Under which keys.
	{"a write is not authenticated again", inServer + "recheck.go", "_, status := s.authenticateAgain(w)", "status := wire.StatusOK; w.write.CheckedUnder = s.writes.KeyGeneration()", byChangedKey},
	{"unknown recipients are refused unconfirmed", inServer + "tell.go", "w.write.CheckedUnder != 0", "false", byAddedMailbox},
	{"a second look takes the allowance twice", inServer + "recheck.go", "s.cancelReservation(w)", "", byAddedMailbox},
	{"a second look asks the gate again", inServer + "gate.go", "g.answers[m]; asked {", "g.answers[m]; asked && false {", byServer + "TestChangeOfKeysWhileAtTheGateCostsNoSecondFee"},
	{"a parked poll keeps its old key", inServer + "poll.go", "c.poll == nil && c.work.write", "c.poll != nil || c.work.write", byServer + "TestParkedPollGetsNoMailOnceItsKeyHasChanged"},
	{"the cache of coins outlasts a change of keys", "qmail/coins/change.go", "defer ownChanges.Add(1)", "", "qmail/coins:TestChangeByThisProcessTakesEffectAtOnce"},
	{"arrivals need no lease", "engine/announce.go", "a.journal.CheckFresh()\n}\n\n// ReadSince", "nil\n}\n\n// ReadSince", byMember + "TestMemberThatCatchesUpWithoutItsLeaseGivesAWatcherNoMail"},
}
