package stencil

import "math/bits"

// spread moves the first bytes of a word into the holes of half a stencil, without a branch.
//
// Each byte has to move up by 0 to 7 bytes. All take their steps together: first those that have 4 or
// more to go move by 4, then by 2, then by 1. Bytes keep their order, so none lands on another that
// is still needed.
type spread struct {
	by4, by2, by1 uint64 // Masks of where bytes arrive in each step.
	holes         uint64 // A mask of the holes' bytes.
	count         uint8  // Of the holes.
	scattered     bool   // The holes are not one run.
	lead          uint8  // The bits before the first hole.
}

// spreads has one for each choice of holes among eight bytes.
var spreads = allSpreads()

func allSpreads() [256]spread {
	var all [256]spread
	for holes := range all {
		all[holes] = newSpread(byte(holes))
	}
	return all
}

// newSpread takes a bit for each byte that is a hole.
func newSpread(holes byte) spread {
	var s spread
	for hole := range 8 {
		if holes>>hole&1 == 0 {
			continue
		}
		at := int(s.count) // The byte for the nth hole starts as the word's nth.
		for i, arrivals := range []*uint64{&s.by4, &s.by2, &s.by1} {
			step := 4 >> i
			if at+step <= hole {
				at += step
				*arrivals |= byteMask(at)
			}
		}
		s.holes |= byteMask(hole)
		s.count++
	}
	s.lead = uint8(bits.TrailingZeros64(s.holes))
	firstToLastHole := bits.Len64(s.holes>>s.lead) / 8
	s.scattered = firstToLastHole != int(s.count)
	return s
}

// byteMask has the bits of one byte of a word.
func byteMask(i int) uint64 { return 0xff << (8 * i) }

// apply returns a word that has w's first bytes in the holes, and zeros elsewhere.
func (s *spread) apply(w uint64) uint64 {
	// Each line takes the masked bytes from the shifted word, and keeps the others.
	w ^= (w ^ w<<32) & s.by4
	w ^= (w ^ w<<16) & s.by2
	w ^= (w ^ w<<8) & s.by1
	return w & s.holes
}
