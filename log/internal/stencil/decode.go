package stencil

import (
	"encoding/binary"
	"math/bits"
)

// Read fills out with the bytes of a group's chunks from skip on, and returns how many there were.
// It decodes only the chunks that it needs. A damaged group gives wrong bytes, or too few.
func (s *Set) Read(group []byte, skip int, out []byte) (n int) {
	headsSize, group := cutLength(group)
	if headsSize > len(group) {
		return 0
	}
	heads, bodies := group[:headsSize], group[headsSize:]
	for len(heads) > 0 && n < len(out) {
		head := heads[0]
		heads = heads[1:]
		f := &s.forms[head%maxForms]
		size, bodySize := int(f.size), int(f.holeCount)
		if head == irregular {
			size, heads = cutLength(heads)
		}
		if head >= irregular {
			bodySize, heads = cutLength(heads)
		}
		switch {
		case size > MaxChunk || bodySize > len(bodies):
			return n
		case skip >= size:
			skip -= size
		case skip == 0 && size <= len(out)-n:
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
func cutLength(b []byte) (int, []byte) {
	const tooLong = 1 << 30
	length, n := binary.Uvarint(b)
	if n <= 0 {
		return tooLong, nil
	}
	return int(min(length, tooLong)), b[n:]
}

func (s *Set) decodePart(head byte, body []byte, size, skip int, out []byte) int {
	var chunk [MaxChunk]byte
	s.decode(head, body, chunk[:size])
	return copy(out, chunk[skip:size])
}

// decode writes one whole chunk. Other bytes may follow its body.
func (s *Set) decode(head byte, body, chunk []byte) {
	stencils, cells := s.forms[head%maxForms].stencils, cellsIn(len(chunk))
	switch {
	case head == irregular:
		stencils, body = body[:min(cells, len(body))], body[min(cells, len(body)):]
	case head > irregular:
		var changed [maxCells]byte
		stencils = changed[:copy(changed[:], stencils)]
		bitmap := body[:min((cells+7)/8, len(body))]
		body = body[len(bitmap):]
		for i, differing := range bitmap {
			for ; differing != 0 && len(body) > 0; differing &= differing - 1 {
				changed[8*i+bits.TrailingZeros8(differing)], body = body[0], body[1:]
			}
		}
	}
	if len(stencils) != cells {
		clear(chunk)
		return
	}
	if short := len(chunk) % cellSize; short > 0 {
		var first [cellSize]byte
		s.fill(stencils[:1], body, first[:])
		body = body[min(s.stencils[stencils[0]].holeCount(), len(body)):]
		stencils, chunk = stencils[1:], chunk[copy(chunk, first[cellSize-short:]):]
	}
	s.fill(stencils, body, chunk)
}

// fill writes a cell for each stencil, with the next bytes of holes in its holes.
func (s *Set) fill(stencils, holes, out []byte) {
	var last [2 * cellSize]byte
	for i, n := range stencils {
		if len(holes) < cellSize { // Whole words are loaded, however few of their bytes count.
			copy(last[:], holes)
			holes = last[:]
		}
		st, in, c := &s.stencils[n], (*[cellSize]byte)(holes), (*[cellSize]byte)(out[i*cellSize:])
		low, high := &spreads[byte(st.holes)], &spreads[st.holes>>8]
		first, second := le.Uint64(in[:]), le.Uint64(in[min(low.count, 8):])
		if low.scattered || high.scattered {
			first, second = low.apply(first), high.apply(second)
		} else {
			first, second = first<<(low.lead%64)&low.holes, second<<(high.lead%64)&high.holes
		}
		le.PutUint64(c[:], st.given[0]|first)
		le.PutUint64(c[8:], st.given[1]|second)
		holes = holes[low.count+high.count:]
	}
}

// spread moves the first bytes of a word into the holes of half a stencil, without a branch.
type spread struct {
	by4, by2, by1 uint64 // Where bytes arrive that move by so many places.
	holes         uint64
	count         uint8
	scattered     bool  // Otherwise the holes are one run,
	lead          uint8 // after this many bits.
}

func (s *spread) apply(w uint64) uint64 {
	w ^= (w ^ w<<32) & s.by4
	w ^= (w ^ w<<16) & s.by2
	w ^= (w ^ w<<8) & s.by1
	return w & s.holes
}

// spreads has one for each choice of holes among eight bytes.
var spreads = func() (all [256]spread) {
	for holes := range all {
		s := &all[holes]
		for hole := range 8 {
			if holes>>hole&1 == 0 {
				continue
			}
			at := int(s.count)
			for i, arrivals := range []*uint64{&s.by4, &s.by2, &s.by1} {
				if step := 4 >> i; hole-at >= step {
					at += step
					*arrivals |= 0xff << (8 * at)
				}
			}
			s.holes |= 0xff << (8 * hole)
			s.count++
		}
		s.lead = uint8(bits.TrailingZeros64(s.holes))
		s.scattered = bits.Len64(s.holes>>s.lead) != 8*int(s.count)
	}
	return all
}()
