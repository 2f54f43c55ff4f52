package stencil

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

// alike returns chunks of a few common lengths and many rare ones, in which constants, common
// values and noise alternate.
func alike(r *rand.Rand, count int) (chunks [][]byte) {
	variety := make([]int, MaxChunk)
	for i := range variety {
		variety[i] = []int{1, 1, 1, 2, 256}[r.IntN(5)]
	}
	for range count {
		chunk := make([]byte, []int{1, 16, 52, 52, 385, 385, 385, 1 + r.IntN(600)}[r.IntN(8)])
		if r.IntN(100) == 0 {
			chunk = make([]byte, MaxChunk-r.IntN(2))
		}
		for i := range chunk {
			chunk[len(chunk)-1-i] = byte(i + r.IntN(variety[i]))
		}
		chunks = append(chunks, chunk)
	}
	return chunks
}

func encode(t testing.TB, learnFrom, chunks [][]byte) (*Set, []byte) {
	sample := NewSample(0)
	for _, chunk := range learnFrom {
		sample.Offer(chunk)
	}
	e := sample.Learn()
	for _, chunk := range chunks {
		e.Add(chunk)
	}
	set := Parse(e.Append(nil))
	if set == nil {
		t.Fatal("the set does not parse")
	}
	return set, e.AppendGroup(nil)
}

func TestAnyPartOfAGroupReadsBack(t *testing.T) {
	for seed := range uint64(12) {
		r := rand.New(rand.NewPCG(seed, 0))
		chunks := alike(r, 300)
		set, group := encode(t, [][][]byte{chunks, chunks[:20], alike(r, 100), nil}[seed%4], chunks)
		whole := slices.Concat(chunks...)
		if seed%4 == 0 && len(group) > len(whole)*2/3 {
			t.Errorf("seed %d: %d bytes became %d", seed, len(whole), len(group))
		}
		check := func(from, size int) {
			got := make([]byte, size)
			n := set.Read(group, from, got)
			if !bytes.Equal(got[:n], whole[from:min(from+size, len(whole))]) {
				t.Fatalf("seed %d: %d bytes from %d are wrong", seed, size, from)
			}
		}
		check(0, len(whole)+1)
		from := 0
		for _, chunk := range chunks {
			check(from, len(chunk))
			check(r.IntN(len(whole)), r.IntN(1000))
			from += len(chunk)
		}
	}
}

func TestEveryChoiceOfHolesIsFilledInOrder(t *testing.T) {
	for holes := range spreads {
		var want [8]byte
		next := byte(1)
		for i := range want {
			if holes>>i&1 != 0 {
				want[i], next = next, next+1
			}
		}
		if got := spreads[holes].apply(0x0807060504030201); got != le.Uint64(want[:]) {
			t.Errorf("holes %08b give %016x", holes, got)
		}
	}
}

// FuzzRead wants no panic from any set and group, and no byte counted that was not written.
func FuzzRead(f *testing.F) {
	r := rand.New(rand.NewPCG(1, 0))
	chunks := alike(r, 40)
	set, group := encode(f, chunks, chunks[:12])
	for i := range 60 {
		harmed := slices.Clone(group)
		harmed[i] ^= 1 << r.IntN(8)
		f.Add(set.Append(nil), harmed[:len(harmed)-i%2*r.IntN(len(harmed))], uint16(r.IntN(500)))
	}
	f.Fuzz(func(t *testing.T, encoded, group []byte, skip uint16) {
		set := Parse(encoded)
		if set == nil {
			return
		}
		zeros, ones := make([]byte, 5000), bytes.Repeat([]byte{0xff}, 5000)
		if !bytes.Equal(zeros[:set.Read(group, int(skip), zeros)], ones[:set.Read(group, int(skip), ones)]) {
			t.Fatal("the result depends on what the buffer held")
		}
	})
}
