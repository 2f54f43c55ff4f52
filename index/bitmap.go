package index

import (
	"encoding/binary"
	"math/bits"
)

// bitmap is a set of numbers below maxChunkTells, which are indexes into a body's entries.
type bitmap struct{ low, high uint64 }

func (b bitmap) has(i int) bool {
	word := b.low
	if i >= 64 {
		word = b.high
	}
	return word&(1<<(i&63)) != 0
}

func (b *bitmap) set(i int, member bool) {
	word := &b.low
	if i >= 64 {
		word = &b.high
	}
	bit := uint64(1) << (i & 63)
	if member {
		*word |= bit
	} else {
		*word &^= bit
	}
}

func (b bitmap) count() int { return bits.OnesCount64(b.low) + bits.OnesCount64(b.high) }

// remove drops bit i and moves all higher bits down by one, as removing an entry moves those after it.
func (b *bitmap) remove(i int) {
	if i >= 64 {
		b.high = removeBit(b.high, i-64)
		return
	}
	b.low = removeBit(b.low, i) | b.high<<63
	b.high >>= 1
}

func removeBit(word uint64, i int) uint64 {
	below := uint64(1)<<i - 1
	return (word & below) | (word >> 1 &^ below)
}

// encode puts the lowest bit first.
func (b bitmap) encode() [maxChunkTells / 8]byte {
	var encoded [maxChunkTells / 8]byte
	binary.LittleEndian.PutUint64(encoded[:8], b.low)
	binary.LittleEndian.PutUint64(encoded[8:], b.high)
	return encoded
}

// decodeBitmap takes the start of what encode returned. The rest counts as zeros.
func decodeBitmap(start []byte) bitmap {
	var encoded [maxChunkTells / 8]byte
	copy(encoded[:], start)
	return bitmap{low: binary.LittleEndian.Uint64(encoded[:8]), high: binary.LittleEndian.Uint64(encoded[8:])}
}
