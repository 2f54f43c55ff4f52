package stencil

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
)

const (
	sampleCells   = 1 << 14
	maxCandidates = 2048
	minSaving     = 3 * cellSize // Bytes that a stencil must save in the sample, lest chance alone explain it.
	minFormUses   = 3
)

// Sample is a fair choice, of a bounded size, from the chunks that are to be encoded.
type Sample struct {
	share  float64
	chance *rand.Rand
	chunks [][]byte
}

// NewSample returns an empty sample of chunks that have this many bytes in all. The same chunks
// always give the same sample.
func NewSample(total int64) *Sample {
	return &Sample{share: sampleCells * cellSize / float64(total+1), chance: rand.New(rand.NewPCG(1, 1))} //nolint:gosec // It must repeat.
}

// Offer may copy the chunk into the sample.
func (s *Sample) Offer(chunk []byte) {
	if s.chance.Float64() < s.share {
		s.chunks = append(s.chunks, slices.Clone(chunk))
	}
}

// Learn returns an encoder for any chunks, which does best on those like the sample's.
func (s *Sample) Learn() *Encoder {
	// Neighbours have more in common, such as the time, than holds for all.
	s.chance.Shuffle(len(s.chunks), func(i, j int) { s.chunks[i], s.chunks[j] = s.chunks[j], s.chunks[i] })
	cells, candidates := propose(s.chunks)
	e := newEncoder(choose(cells, candidates))
	e.learnForms(s.chunks)
	return e
}

// common is the stencil that gives the bytes in which two cells agree.
func common(a, b cell) (s stencil) {
	for place := range cellSize {
		half, mask := place/8, uint64(0xff)<<(place%8*8)
		if a[half]&mask == b[half]&mask {
			s.given[half] |= a[half] & mask
		} else {
			s.holes |= 1 << place
		}
	}
	return s
}

type candidate struct {
	stencil
	saving int // At most this many bytes.
}

// propose cuts the chunks into cells, and returns the most promising of the stencils that related
// cells have in common: those at one place in chunks of one length, and those that share four bytes.
func propose(chunks [][]byte) (cells []cell, candidates []candidate) {
	type relation struct{ kind, value uint32 }
	latest, numbers := map[relation]cell{}, map[stencil]int{}
	relate := func(r relation, c cell) {
		if other, ok := latest[r]; ok {
			s := common(c, other)
			if numbers[s] == 0 {
				candidates = append(candidates, candidate{stencil: s})
				numbers[s] = len(candidates)
			}
			candidates[numbers[s]-1].saving += cellSize - s.holeCount()
		}
		latest[r] = c
	}
	var padded []byte
	for _, chunk := range chunks {
		padded = appendPadded(padded[:0], chunk)
		for at := 0; at < len(padded); at += cellSize {
			c := loadCell(padded[at:])
			cells = append(cells, c)
			relate(relation{uint32(cellSize + at), uint32(len(chunk))}, c)
			for place := 0; place < cellSize; place += 4 {
				relate(relation{uint32(place), le.Uint32(padded[at+place:])}, c)
			}
		}
	}
	candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return c.saving <= cellSize-c.holeCount() }) // Seen once.
	slices.SortStableFunc(candidates, bySaving)
	return cells, candidates[:min(len(candidates), maxCandidates)]
}

func bySaving(a, b candidate) int { return cmp.Compare(b.saving, a.saving) }

// choose takes, again and again, the candidate that saves most beyond those taken before. A saving
// can only shrink, so it is enough to count the leader's anew until it stays in the lead.
func choose(cells []cell, candidates []candidate) []stencil {
	given := make([]byte, len(cells)) // By each cell's best stencil so far.
	saving := func(s stencil, take bool) (total int) {
		low, high, gives := ^spreads[byte(s.holes)].holes, ^spreads[s.holes>>8].holes, byte(cellSize-s.holeCount())
		for i := range cells {
			if (cells[i][0]&low^s.given[0])|(cells[i][1]&high^s.given[1]) == 0 && gives > given[i] {
				if total += int(gives - given[i]); take {
					given[i] = gives
				}
			}
		}
		return total
	}
	for i := range candidates {
		candidates[i].saving = saving(candidates[i].stencil, false)
	}
	slices.SortStableFunc(candidates, bySaving)

	chosen := []stencil{{holes: 1<<cellSize - 1}}
	for len(chosen) < maxStencils && len(candidates) > 0 && candidates[0].saving >= minSaving {
		leader := candidates[0]
		leader.saving = saving(leader.stencil, false)
		if ahead, _ := slices.BinarySearchFunc(candidates[1:], leader, bySaving); ahead > 0 || leader.saving < minSaving {
			copy(candidates, candidates[1:1+ahead])
			candidates[ahead] = leader
			continue
		}
		saving(leader.stencil, true)
		chosen, candidates = append(chosen, leader.stencil), candidates[1:]
	}
	slices.SortStableFunc(chosen, func(a, b stencil) int { return cmp.Compare(a.holeCount(), b.holeCount()) })
	return chosen
}

// learnForms gives a form to each of the most common lengths.
func (e *Encoder) learnForms(chunks [][]byte) {
	bySize := map[int][][]byte{}
	for _, chunk := range chunks {
		bySize[len(chunk)] = append(bySize[len(chunk)], appendPadded(nil, chunk))
	}
	sizes := slices.SortedFunc(maps.Keys(bySize), func(a, b int) int {
		return cmp.Or(cmp.Compare(len(bySize[b]), len(bySize[a])), cmp.Compare(a, b))
	})
	for _, size := range sizes[:min(len(sizes), maxForms-1)] {
		if len(bySize[size]) < minFormUses {
			break
		}
		stencils := make([]byte, cellsIn(size))
		for i := range stencils {
			stencils[i] = e.usualStencil(bySize[size], i*cellSize)
		}
		e.addForm(size, stencils)
		e.formOf[size] = byte(e.formCount)
	}
}

// usualStencil finds the stencil that saves most as the form's, for the cell at one place in the chunks.
func (e *Encoder) usualStencil(padded [][]byte, at int) byte {
	const departure = 3 // About what it costs to depart from a form: a stencil's number, and a share of the bitmap.
	var savings [maxStencils]int
	for _, chunk := range padded {
		fit := e.fitting(chunk[at:])
		otherwise := e.stencils[fit.best()].holeCount() + departure
		for n := int(fit.best()); n < e.stencilCount && e.stencils[n].holeCount() < otherwise; n++ {
			if fit.has(byte(n)) {
				savings[n] += otherwise - e.stencils[n].holeCount()
			}
		}
	}
	return byte(slices.Index(savings[:], slices.Max(savings[:])))
}
