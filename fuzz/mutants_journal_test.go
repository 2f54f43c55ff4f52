package fuzz

var journalMutants = []mutant{
	{"a fenced node goes on", "engine/cluster/journal/stream.go", "return errFenced", "return nil", "TestClusterSimulation"},
	{"the chain is followed over a hole", "engine/cluster/journal/entry.go", "m.Seq != p.seq+1 {", "e, _ := Decode(m); true { p = e.before() } else {", "TestClusterSimulation"},
	{"the chain's hashes are not compared", "engine/cluster/journal/entry.go", "e.Previous != p.hash || ", "", "TestMemberNeverFollowsAJournalThatLostItsEndAndGrewAgain"},
	{"an unknown outcome counts as committed", "engine/cluster/journal/stream.go", `return fmt.Errorf("%w: %w", ErrUnknown, err)`, "return nil", "TestClusterSimulation"},
}
