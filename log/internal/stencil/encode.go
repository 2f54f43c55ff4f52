package stencil

import (
	"encoding/binary"
	"math/bits"
)

// choice is a bit for each stencil of a set.
type choice [maxStencils / 64]uint64

func (c *choice) add(number byte)      { c[number/64] |= 1 << (number % 64) }
func (c *choice) has(number byte) bool { return c[number/64]>>(number%64)&1 != 0 }

// best is the first stencil, which has the fewest holes, since a set is sorted that way. There always
// is one, since a set's last stencil fits any cell.
func (c *choice) best() byte {
	i := 0
	for c[i] == 0 {
		i++
	}
	return byte(64*i + bits.TrailingZeros64(c[i]))
}

// Encoder turns chunks into groups. Learn makes one.
type Encoder struct {
	Set
	allowing [cellSize][256]choice // For each byte of a cell and each value, the stencils that allow it.
	formOf   [MaxChunk + 1]byte    // The number of the form for each length of chunk, or 0.

	heads, bodies []byte // Of the current group.

	// Add uses these anew for each chunk.
	padded [MaxChunk]byte
	plan   plan
}

func newEncoder(stencils []stencil) *Encoder {
	e := &Encoder{}
	e.stencilCount = copy(e.stencils[:], stencils)
	for number, s := range stencils {
		for i := range cellSize {
			if !s.hasHoleAt(i) {
				e.allowing[i][s.given.byteAt(i)].add(byte(number))
				continue
			}
			for value := range 256 {
				e.allowing[i][value].add(byte(number))
			}
		}
	}
	return e
}

// fitting finds the stencils that fit the cell at the start of b.
func (e *Encoder) fitting(b []byte) choice {
	const all = ^uint64(0)
	fit := choice{all, all, all, all}
	for i, value := range b[:cellSize] {
		allowed := &e.allowing[i][value]
		for word := range fit {
			fit[word] &= allowed[word]
		}
	}
	return fit
}

// appendPadded appends a chunk behind the zeros that make its first cell whole.
func appendPadded(b, chunk []byte) []byte {
	padding := cellsIn(len(chunk))*cellSize - len(chunk)
	b = append(b, make([]byte, padding)...)
	return append(b, chunk...)
}

// plan is the cheapest stencil for each cell of a chunk, given that departing from the form costs a byte.
type plan struct {
	stencils   []byte             // For every cell.
	departures []byte             // Those of the stencils that are not the form's.
	bitmap     [maxCells / 8]byte // The cells that they are for.
	holeCount  int
	formFits   bool // The chunk has a form, and each of its stencils fits, though others may be cheaper.
}

// makePlan takes a padded chunk, and its form's stencils or nil. The plan is valid until the next call.
func (e *Encoder) makePlan(cells, usual []byte) *plan {
	p := &e.plan
	*p = plan{stencils: p.stencils[:0], departures: p.departures[:0], formFits: usual != nil}
	for i := range len(cells) / cellSize {
		fit := e.fitting(cells[i*cellSize:])
		number := fit.best()
		usualFits := usual != nil && fit.has(usual[i])
		if !usualFits {
			p.formFits = false
		}
		departureCost := 1 + e.stencils[number].holeCount()
		if usualFits && e.stencils[usual[i]].holeCount() <= departureCost {
			number = usual[i]
		} else {
			p.bitmap[i/8] |= 1 << (i % 8)
			p.departures = append(p.departures, number)
		}
		p.stencils = append(p.stencils, number)
		p.holeCount += e.stencils[number].holeCount()
	}
	return p
}

// Add puts a chunk of 1 to MaxChunk bytes into the current group.
func (e *Encoder) Add(chunk []byte) {
	cells := appendPadded(e.padded[:0], chunk)
	formNumber := e.formOf[len(chunk)]
	f := &e.forms[formNumber]
	p := e.makePlan(cells, f.stencils)

	// Without a form the bitmap is empty, and every stencil is a departure.
	bitmap := p.bitmap[:bitmapSize(len(f.stencils))]
	bodySize := len(bitmap) + len(p.departures) + p.holeCount
	irregularCost := bodySize + 1 // Its head also has the body's length.
	if p.formFits && int(f.holeCount) <= irregularCost {
		e.heads = append(e.heads, formNumber)
		e.bodies = e.appendHoles(e.bodies, f.stencils, cells)
		return
	}

	e.heads = append(e.heads, irregular+formNumber)
	if formNumber == 0 {
		e.heads = binary.AppendUvarint(e.heads, uint64(len(chunk)))
	}
	e.heads = binary.AppendUvarint(e.heads, uint64(bodySize))
	e.bodies = append(e.bodies, bitmap...)
	e.bodies = append(e.bodies, p.departures...)
	e.bodies = e.appendHoles(e.bodies, p.stencils, cells)
}

// appendHoles appends the bytes of the cells that lie in their stencils' holes.
func (e *Encoder) appendHoles(b, stencils, cells []byte) []byte {
	for i, number := range stencils {
		holes := e.stencils[number].holes
		for holes != 0 {
			b = append(b, cells[i*cellSize+bits.TrailingZeros16(holes)])
			holes &= holes - 1 // This clears the lowest bit that is set.
		}
	}
	return b
}

// AppendGroup appends the current group to b, and begins the next.
func (e *Encoder) AppendGroup(b []byte) []byte {
	b = binary.AppendUvarint(b, uint64(len(e.heads)))
	b = append(b, e.heads...)
	b = append(b, e.bodies...)
	e.heads = e.heads[:0]
	e.bodies = e.bodies[:0]
	return b
}
