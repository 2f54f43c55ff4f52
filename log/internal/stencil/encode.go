package stencil

import (
	"encoding/binary"
	"math/bits"
)

// choice is a bit for each stencil of a set.
type choice [maxStencils / 64]uint64

func (c *choice) has(n byte) bool { return c[n/64]>>(n%64)&1 != 0 }

// best is the stencil with the fewest holes, since a set is sorted that way. The last one fits any cell.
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
	allowing      [cellSize][256]choice // The stencils that allow a value at a place.
	formOf        [MaxChunk + 1]byte
	heads, bodies []byte
	padded        [MaxChunk]byte
}

func newEncoder(stencils []stencil) *Encoder {
	e := &Encoder{}
	e.stencilCount = copy(e.stencils[:], stencils)
	for n, s := range stencils {
		for place := range cellSize {
			for value := range 256 {
				if s.holes>>place&1 != 0 || byte(s.given[place/8]>>(place%8*8)) == byte(value) {
					e.allowing[place][value][n/64] |= 1 << (n % 64)
				}
			}
		}
	}
	return e
}

// fitting finds the stencils that fit the cell at the start of b.
func (e *Encoder) fitting(b []byte) choice {
	c0, c1, c2, c3 := ^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0)
	for place, value := range b[:cellSize] {
		a := &e.allowing[place][value]
		c0, c1, c2, c3 = c0&a[0], c1&a[1], c2&a[2], c3&a[3]
	}
	return choice{c0, c1, c2, c3}
}

// appendPadded appends a chunk behind the zeros that make its first cell whole.
func appendPadded(b, chunk []byte) []byte {
	return append(append(b, make([]byte, cellsIn(len(chunk))*cellSize-len(chunk))...), chunk...)
}

// Add puts a chunk of 1 to MaxChunk bytes into the current group.
func (e *Encoder) Add(chunk []byte) {
	cells, number := appendPadded(e.padded[:0], chunk), e.formOf[len(chunk)]
	usual := e.forms[number].stencils
	var bitmap [maxCells / 8]byte
	stencils, stated := make([]byte, 0, maxCells), make([]byte, 0, maxCells)
	formFits, holeCount := number != 0, 0
	for i := range len(cells) / cellSize {
		fit := e.fitting(cells[i*cellSize:])
		n := fit.best()
		usualFits := number != 0 && fit.has(usual[i])
		if formFits = formFits && usualFits; usualFits && e.stencils[usual[i]].holeCount() <= 1+e.stencils[n].holeCount() {
			n = usual[i]
		} else {
			bitmap[i/8] |= 1 << (i % 8)
			stated = append(stated, n)
		}
		stencils = append(stencils, n)
		holeCount += e.stencils[n].holeCount()
	}

	bitmapSize := (len(usual) + 7) / 8
	if bodySize := bitmapSize + len(stated) + holeCount; formFits && int(e.forms[number].holeCount) <= bodySize+1 {
		e.heads, stencils = append(e.heads, number), usual
	} else {
		if e.heads = append(e.heads, irregular+number); number == 0 {
			e.heads = binary.AppendUvarint(e.heads, uint64(len(chunk)))
		}
		e.heads = binary.AppendUvarint(e.heads, uint64(bodySize))
		e.bodies = append(append(e.bodies, bitmap[:bitmapSize]...), stated...)
	}
	e.bodies = e.appendHoles(e.bodies, stencils, cells)
}

func (e *Encoder) appendHoles(b, stencils, cells []byte) []byte {
	for i, n := range stencils {
		for holes := e.stencils[n].holes; holes != 0; holes &= holes - 1 {
			b = append(b, cells[i*cellSize+bits.TrailingZeros16(holes)])
		}
	}
	return b
}

// AppendGroup appends the current group to b, and begins the next.
func (e *Encoder) AppendGroup(b []byte) []byte {
	b = append(append(binary.AppendUvarint(b, uint64(len(e.heads))), e.heads...), e.bodies...)
	e.heads, e.bodies = e.heads[:0], e.bodies[:0]
	return b
}
