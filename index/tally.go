package index

const tallyCounters = 1 << 16

// tallies bound each mailbox's Tells from above, which shows from memory that nearly every mailbox
// has room. Many mailboxes share a counter, and nothing is ever subtracted: the older tally is
// dropped when all of it has expired, and the newer one takes its place.
type tallies struct{ older, newer tally }

type tally struct {
	end    Offset // Its Tells lie before this.
	guids  uint64 // No fewer than it has different ones.
	counts [tallyCounters]uint32
}

func counterOf(b box) uint64 { return scale(spread(uint64(b)), tallyCounters) }

func (t *tallies) add(names []naming, c Checkpoint) {
	if t.older.end <= c.Horizon && t.older.guids+t.newer.guids > 0 {
		t.older, t.newer = t.newer, tally{}
	}
	for i := range names {
		if t.newer.end = c.End; i == 0 || names[i].guid != names[i-1].guid {
			t.newer.guids++
		}
		t.newer.counts[counterOf(names[i].box)]++
	}
}

func (t *tallies) atMost(b box) int {
	i := counterOf(b)
	return int(t.older.counts[i]) + int(t.newer.counts[i])
}

// append writes each count as a varint, and a stretch of zeros as a zero and its length.
func (t *tallies) append(b []byte) []byte {
	for _, t := range []*tally{&t.older, &t.newer} {
		b = appendVarints(b, uint64(t.end), t.guids)
		for i := 0; i < tallyCounters; {
			start := i
			for i < tallyCounters && t.counts[i] == 0 {
				i++
			}
			if i > start {
				b = appendVarints(b, 0, uint64(i-start))
			} else {
				b, i = appendVarints(b, uint64(t.counts[i])), i+1
			}
		}
	}
	return b
}

func (t *tallies) decode(d *decoder) {
	for _, t := range []*tally{&t.older, &t.newer} {
		t.end, t.guids = Offset(d.uvarint()), d.uvarint()
		for i := uint64(0); i < tallyCounters && !d.failed; {
			if t.counts[i] = uint32(d.uvarint()); t.counts[i] == 0 {
				i += min(d.uvarint(), tallyCounters)
			} else {
				i++
			}
		}
	}
}
