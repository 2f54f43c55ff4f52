package stencil

// Groups have no checksum, so the decoder takes any bytes. It never reads or writes out of bounds,
// and writes every byte that it counts.

import (
	"encoding/binary"
	"math/bits"
)

// Read fills out with the bytes of a group's chunks from skip on, and returns how many there were.
// It decodes only the chunks that it needs. A damaged group gives wrong bytes, or the wrong number.
func (s *Set) Read(group []byte, skip int, out []byte) int {
	headsSize, rest := cutLength(group)
	if headsSize > len(rest) {
		return 0
	}
	heads, bodies := rest[:headsSize], rest[headsSize:]
	n := 0
	for len(heads) > 0 && n < len(out) {
		head := heads[0]
		heads = heads[1:]
		// The form gives both lengths, unless the head goes on to state them.
		f := &s.forms[head%maxForms]
		size, bodySize := int(f.size), int(f.holeCount)
		if head == irregular {
			size, heads = cutLength(heads)
		}
		if head >= irregular {
			bodySize, heads = cutLength(heads)
		}
		if size > MaxChunk || bodySize > len(bodies) {
			break
		}

		switch {
		case skip >= size: // None of the chunk is wanted.
			skip -= size
		case skip == 0 && n+size <= len(out): // All of it is.
			s.decode(head, bodies, out[n:n+size])
			n += size
		default:
			n += s.decodePart(head, bodies, size, skip, out[n:])
			skip = 0
		}
		bodies = bodies[bodySize:]
	}
	return n
}

// cutLength takes a varint off b. A bad one is too long for any use.
func cutLength(b []byte) (length int, rest []byte) {
	const tooLong = 1 << 30
	value, n := binary.Uvarint(b)
	if n <= 0 {
		return tooLong, nil
	}
	return int(min(value, tooLong)), b[n:]
}

// cutUpTo takes n bytes off b, or all if it has fewer.
func cutUpTo(b []byte, n int) (taken, rest []byte) {
	n = min(n, len(b))
	return b[:n], b[n:]
}

// decodePart writes a chunk's bytes from skip on, as many as out takes, and returns how many.
func (s *Set) decodePart(head byte, body []byte, size, skip int, out []byte) int {
	var chunk [MaxChunk]byte
	s.decode(head, body, chunk[:size])
	return copy(out, chunk[skip:size])
}

// decode writes one whole chunk. Other bytes may follow its body.
func (s *Set) decode(head byte, body, chunk []byte) {
	cells := cellsIn(len(chunk))
	stencils := s.forms[head%maxForms].stencils
	switch {
	case head == irregular:
		stencils, body = cutUpTo(body, cells)
	case head > irregular:
		var changed [maxCells]byte
		copy(changed[:], stencils)
		body = applyDepartures(&changed, cells, body)
		stencils = changed[:len(stencils)]
	}
	if len(stencils) != cells {
		clear(chunk)
		return
	}

	// Cells are counted from the chunk's end, so only the first can be short.
	if short := len(chunk) % cellSize; short > 0 {
		var first [cellSize]byte
		s.fill(stencils[:1], body, first[:])
		copy(chunk, first[cellSize-short:])
		_, body = cutUpTo(body, s.stencils[stencils[0]].holeCount())
		stencils = stencils[1:]
		chunk = chunk[short:]
	}
	s.fill(stencils, body, chunk)
}

// applyDepartures replaces those of a form's stencils that a body's bitmap marks. It returns the rest
// of the body, which is the holes.
func applyDepartures(stencils *[maxCells]byte, cells int, body []byte) []byte {
	bitmap, body := cutUpTo(body, bitmapSize(cells))
	for i, marks := range bitmap {
		for marks != 0 && len(body) > 0 {
			stencils[8*i+bits.TrailingZeros8(marks)] = body[0]
			body = body[1:]
			marks &= marks - 1 // This clears the lowest bit that is set.
		}
	}
	return body
}

func bitmapSize(cells int) int { return (cells + 7) / 8 }

// fill writes a cell for each stencil, with the next bytes of holes in its holes. It works on each
// half of a cell as one word. BenchmarkRead in package log pays for that.
func (s *Set) fill(stencils, holes, out []byte) {
	var padded [2 * cellSize]byte
	for i, number := range stencils {
		if len(holes) < cellSize { // Whole words are loaded, however few of their bytes count.
			copy(padded[:], holes)
			holes = padded[:]
		}
		// The arrays and the min change nothing, but spare the bounds checks.
		st := &s.stencils[number]
		source, target := (*[cellSize]byte)(holes), (*[cellSize]byte)(out[i*cellSize:])
		lowSpread, highSpread := &spreads[byte(st.holes)], &spreads[st.holes>>8]
		low, high := le.Uint64(source[:]), le.Uint64(source[min(lowSpread.count, 8):])
		if lowSpread.scattered || highSpread.scattered {
			low, high = lowSpread.apply(low), highSpread.apply(high)
		} else {
			// For holes that are one run, a shift is enough. The same benchmark pays for this.
			low = (low << (lowSpread.lead % 64)) & lowSpread.holes
			high = (high << (highSpread.lead % 64)) & highSpread.holes
		}
		le.PutUint64(target[:], st.given[0]|low)
		le.PutUint64(target[8:], st.given[1]|high)
		holes = holes[lowSpread.count+highSpread.count:]
	}
}
