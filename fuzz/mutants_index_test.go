package fuzz

var indexMutants = []mutant{
	{"the index is written on after a failure", "index/internal/lsm/guard.go", "if g.frozen.Load() {\n\t\treturn\n\t}", "", "TestFaultInTheIndexCostsAReplayAndNoRebuild"},
	{"the sweep takes live keys", "index/sweep.go", "v.offset < c.horizon {", "v.offset < c.horizon+1000 {", ""},
	{"the sweep takes live Tells", "index/sweep.go", "m.trim(c.horizon)", "m.trim(c.horizon + 1000)", ""},
	{"a cached mailbox misses later rows", "index/read.go", "if run.rowsSoFar() > applied {", "if now.source != headIsCurrent {", ""},
	{"a cached mailbox outlives its keys", "index/cache.go", "if !changed(m.key) {", "if true {", ""},
	{"the last chunk read stands in for any", "index/mailbox.go", "if b.startsAt(c.first) {", "if len(b.entries) > 0 {", ""},
	{"a chunk's summary ignores a change", "index/mailbox.go", "c.staleSummary = true\n", "", ""},
	{"a Tell is put out of order", "index/mailbox.go", "n > 0 && e.Offset <= m.chunks[n-1].last", "false", "index:TestTellThatIsPutOutOfOrderMakesTheIndexCorrupt"},
	{"the copy of a head misses its new rows", "index/heads.go", "c.heads.appendRows(boxOfHeadKey(key), value)", "", ""},
	{"the copy of a head outlives a rewrite", "index/heads.go", "c.heads.set(boxOfHeadKey(key), value)", "", ""},
	{"a GUID's recipients are remembered for good", "index/lastguid.go", " || last.generation != current", "", ""},
	{"the tallies are lost at a restart", "index/index.go", "x.tallies = stored.tallies", "", ""},
	{"the filter lacks the stored GUIDs", "index/filter.go", "l.filter.add(probeFor(guid))", "", ""},
	{"a chunk forgets its senders", "index/values.go", "e.sender ^= senderID(r.Uvarint())", "r.Uvarint()", ""},
	{"a sender's count ignores what is gone", "index/senders.go", "count.seen-gone >= n", "count.seen-0*gone >= n", "TestSimulationOfACrowdedMailbox"},
	{"a sender's count misses later Tells", "index/senders.go", "c.next = e.Offset + 1", "c.next = math.MaxUint64", "TestSimulationOfACrowdedMailbox"},
	{"a comparison of two indexes cannot be stopped", "index/diff.go", "ctx.Err(); err != nil", "ctx.Err(); false", "index:TestDiffStopsWhenItsContextEnds"},
}
