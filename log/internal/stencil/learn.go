package stencil

// Learning takes three steps, on a sample of the chunks. propose compares cells that are likely to
// be alike, and offers what they have in common as candidates. choose takes the candidates that save
// most, greedily. learnForms then finds the usual stencils for each common length of chunk.
//
// What is learnt decides only how small the result is. Any chunk can be encoded with any learnt set.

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
	share  float64 // Of the chunks that it takes.
	random *rand.Rand
	chunks [][]byte
}

// NewSample returns an empty sample of chunks that have this many bytes in all. The same chunks
// always give the same sample.
func NewSample(total int64) *Sample {
	return &Sample{
		share:  sampleCells * cellSize / float64(total+1),
		random: rand.New(rand.NewPCG(1, 1)), //nolint:gosec // It must repeat.
	}
}

// Offer may copy the chunk into the sample.
func (s *Sample) Offer(chunk []byte) {
	draw := s.random.Float64()
	if draw < s.share {
		s.chunks = append(s.chunks, slices.Clone(chunk))
	}
}

// Learn returns an encoder for any chunks, which does best on those like the sample's.
func (s *Sample) Learn() *Encoder {
	// Neighbours have more in common, such as the time, than is true of all.
	s.random.Shuffle(len(s.chunks), func(i, j int) { s.chunks[i], s.chunks[j] = s.chunks[j], s.chunks[i] })
	cells, candidates := propose(s.chunks)
	e := newEncoder(choose(cells, candidates))
	e.learnForms(s.chunks)
	return e
}

type candidate struct {
	stencil
	saving int // An estimate, in bytes.
}

func bySaving(a, b candidate) int { return cmp.Compare(b.saving, a.saving) }

// relation is something that two cells can share, and that makes them likely to be alike: either the
// start within chunks of one size, or four bytes at one start within the cell.
type relation struct {
	start     int32
	chunkSize int32  // Zero in the second kind.
	fourBytes uint32 // Zero in the first kind.
}

// proposer compares each cell with the latest one in each of its relations.
type proposer struct {
	latest     map[relation]cell
	candidates []candidate
	indexOf    map[stencil]int // In candidates.
}

// propose cuts the chunks into cells, and returns those with the most promising candidates.
func propose(chunks [][]byte) ([]cell, []candidate) {
	p := proposer{latest: map[relation]cell{}, indexOf: map[stencil]int{}}
	var cells []cell
	var padded []byte
	for _, chunk := range chunks {
		padded = appendPadded(padded[:0], chunk)
		for start := 0; start < len(padded); start += cellSize {
			c := loadCell(padded[start:])
			cells = append(cells, c)
			p.relate(c, relation{start: int32(start), chunkSize: int32(len(chunk))})
			for i := 0; i < cellSize; i += 4 {
				p.relate(c, relation{start: int32(i), fourBytes: le.Uint32(padded[start+i:])})
			}
		}
	}
	seenOnce := func(c candidate) bool { return c.saving <= c.givenCount() }
	candidates := slices.DeleteFunc(p.candidates, seenOnce)
	slices.SortStableFunc(candidates, bySaving)
	return cells, candidates[:min(len(candidates), maxCandidates)]
}

func (p *proposer) relate(c cell, r relation) {
	other, related := p.latest[r]
	p.latest[r] = c
	if !related {
		return
	}
	s := common(c, other)
	i, known := p.indexOf[s]
	if !known {
		i = len(p.candidates)
		p.indexOf[s] = i
		p.candidates = append(p.candidates, candidate{stencil: s})
	}
	p.candidates[i].saving += s.givenCount()
}

// common is the stencil that gives the bytes in which two cells agree.
func common(a, b cell) stencil {
	var s stencil
	for i := range cellSize {
		if a.byteAt(i) == b.byteAt(i) {
			s.given[i/8] |= a[i/8] & byteMask(i%8)
		} else {
			s.holes |= 1 << i
		}
	}
	return s
}

// choose takes, again and again, the candidate that saves most beyond those taken before. A saving
// can only shrink, so it is enough to count the leader's anew until it stays in the lead. It returns
// the stencils with the fewest holes first.
func choose(cells []cell, candidates []candidate) []stencil {
	covered := coverage{cells: cells, given: make([]byte, len(cells))}
	for i := range candidates {
		candidates[i].saving = covered.saving(candidates[i].stencil)
	}
	slices.SortStableFunc(candidates, bySaving)

	chosen := []stencil{allHoles}
	for len(chosen) < maxStencils && len(candidates) > 0 {
		leader := candidates[0]
		if leader.saving < minSaving {
			break
		}
		leader.saving = covered.saving(leader.stencil)
		ahead, _ := slices.BinarySearchFunc(candidates[1:], leader, bySaving)
		if ahead > 0 || leader.saving < minSaving {
			// It goes back behind those that are now ahead of it.
			copy(candidates, candidates[1:1+ahead])
			candidates[ahead] = leader
			continue
		}
		covered.take(leader.stencil)
		chosen = append(chosen, leader.stencil)
		candidates = candidates[1:]
	}
	slices.SortStableFunc(chosen, func(a, b stencil) int { return cmp.Compare(a.holeCount(), b.holeCount()) })
	return chosen
}

// coverage says how well the stencils that were chosen so far serve the sample.
type coverage struct {
	cells []cell
	given []byte // For each cell, how many of its bytes the best of those stencils gives.
}

// saving is how many more bytes would be given if s were chosen too.
func (c coverage) saving(s stencil) int {
	lowMask, highMask := s.givenMasks()
	gives := byte(s.givenCount())
	total := 0
	for i := range c.cells {
		differences := (c.cells[i][0]&lowMask ^ s.given[0]) | (c.cells[i][1]&highMask ^ s.given[1])
		if differences == 0 && gives > c.given[i] {
			total += int(gives - c.given[i])
		}
	}
	return total
}

// take notes that s was chosen.
func (c coverage) take(s stencil) {
	lowMask, highMask := s.givenMasks()
	for i, whole := range c.cells {
		outsideHoles := cell{whole[0] & lowMask, whole[1] & highMask}
		if outsideHoles == s.given {
			c.given[i] = max(c.given[i], byte(s.givenCount()))
		}
	}
}

// givenMasks has the bits of the bytes that the stencil gives, for each half of a cell.
func (s stencil) givenMasks() (low, high uint64) {
	return ^spreads[byte(s.holes)].holes, ^spreads[s.holes>>8].holes
}

// learnForms gives a form to each of the most common lengths.
func (e *Encoder) learnForms(chunks [][]byte) {
	paddedBySize := map[int][][]byte{}
	for _, chunk := range chunks {
		padded := appendPadded(nil, chunk)
		paddedBySize[len(chunk)] = append(paddedBySize[len(chunk)], padded)
	}
	commonestFirst := func(a, b int) int {
		return cmp.Or(cmp.Compare(len(paddedBySize[b]), len(paddedBySize[a])), cmp.Compare(a, b))
	}
	sizes := slices.SortedFunc(maps.Keys(paddedBySize), commonestFirst)
	for _, size := range sizes[:min(len(sizes), maxForms-1)] {
		if len(paddedBySize[size]) < minFormUses {
			break
		}
		stencils := make([]byte, cellsIn(size))
		for i := range stencils {
			stencils[i] = e.usualStencil(paddedBySize[size], i*cellSize)
		}
		e.addForm(size, stencils)
		e.formOf[size] = byte(e.formCount)
	}
}

// usualStencil finds the stencil that saves most as the form's, for the cell with the given start in
// each of the chunks.
func (e *Encoder) usualStencil(padded [][]byte, start int) byte {
	const departure = 3 // About what it costs to depart from a form: a stencil's number, and a share of the bitmap.
	var savings [maxStencils]int
	for _, chunk := range padded {
		fit := e.fitting(chunk[start:])
		best := int(fit.best())
		departureCost := e.stencils[best].holeCount() + departure
		for number := best; number < e.stencilCount; number++ {
			saving := departureCost - e.stencils[number].holeCount()
			if saving <= 0 {
				break // The later stencils have no fewer holes.
			}
			if fit.has(byte(number)) {
				savings[number] += saving
			}
		}
	}
	greatest := slices.Max(savings[:])
	return byte(slices.Index(savings[:], greatest))
}
