package fuzz

var indexMutants = []mutant{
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
	{"a chunk forgets its senders", "index/values.go", "e.sender ^= senderID(d.uvarint())", "d.uvarint()", ""},
	{"a sender's count ignores what is gone", "index/senders.go", "count.seen - gone,", "count.seen - 0*gone,", "TestSimulationOfACrowdedMailbox"},
	{"a sender's count misses later Tells", "index/senders.go", "c.next = e.Offset + 1", "c.next = math.MaxUint64", "TestSimulationOfACrowdedMailbox"},
}
