package index

import (
	"hash/maphash"
	"math/bits"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/beacon/beacon/qmail"
)

// filters answer from memory the question that every publication asks: might any mailbox hold this
// GUID? They only ever err towards yes.
//
// A filter cannot forget, so there is one for each stretch of the log, dropped when its stretch has
// expired. Nothing is saved: the filter of what Open found on disk is loaded in the background,
// and until then the answer is left to Pebble's own filters, which takes a few microseconds.
type filters struct {
	stored  atomic.Pointer[filter]
	loading bool
	all     []*filter // Oldest first.
}

const (
	filterBitsPerTell = 16 // About one false positive in a thousand.
	minFilterTells    = 1 << 18
)

// filter is a Bloom filter of GUIDs, with each one's bits in one cache line.
type filter struct {
	lines    []line // Valid only while the filter is reachable.
	tells    int
	capacity int
	end      Offset // Its Tells lie before this.
}

type line [8]uint64

func newFilter(capacity int) *filter {
	f := &filter{capacity: capacity}
	f.allocate(capacity*filterBitsPerTell/512 + 1)
	return f
}

func hashGUID(guid qmail.GUID) uint64 { return maphash.Comparable(hashSeed, guid) }

func scale(hash uint64, n int) uint64 {
	high, _ := bits.Mul64(hash, uint64(n))
	return high
}

func spread(n uint64) uint64 { return bits.RotateLeft64(n*0x9e3779b97f4a7c15, 29) * 0xbf58476d1ce4e5b9 }

func (f *filter) add(hash uint64) {
	line, picks := &f.lines[scale(hash, len(f.lines))], spread(hash)
	for i := range line {
		line[i] |= 1 << (picks >> 58)
		picks <<= 6
	}
	f.tells++
}

// has is free of branches, so that the cache misses of several filters overlap.
func (f *filter) has(hash, picks uint64) uint64 {
	line, found := &f.lines[scale(hash, len(f.lines))], uint64(1)
	for i := range line {
		found &= line[i] >> (picks >> 58)
		picks <<= 6
	}
	runtime.KeepAlive(f)
	return found
}

func (s *filters) ready() bool {
	if s.loading {
		if f := s.stored.Swap(nil); f != nil {
			s.all, s.loading = slices.Insert(s.all, 0, f), false
		}
	}
	return !s.loading
}

func (s *filters) add(names []naming, c Checkpoint) {
	s.all = slices.DeleteFunc(s.all, func(f *filter) bool { return f.end <= c.Horizon })
	for i := range names {
		if i == 0 || names[i].guid != names[i-1].guid {
			f := s.open()
			f.add(hashGUID(names[i].guid))
			f.end = c.End
		}
	}
}

// open returns a filter with room. Each new one is sized by all before it, so there are few.
func (s *filters) open() *filter {
	if n := len(s.all); n > 0 && s.all[n-1].tells < s.all[n-1].capacity {
		return s.all[n-1]
	}
	tells := 0
	for _, f := range s.all {
		tells += f.tells
	}
	s.all = append(s.all, newFilter(max(minFilterTells, tells/2)))
	return s.all[len(s.all)-1]
}

func (s *filters) mayHold(guid qmail.GUID) bool {
	if !s.ready() {
		return true
	}
	hash := hashGUID(guid)
	picks, found := spread(hash), uint64(0)
	for _, f := range s.all {
		found |= f.has(hash, picks)
	}
	return found != 0
}

// newStoredFilter returns an empty filter for the GUIDs that Open found.
func newStoredFilter(s *stored) *filter {
	f := newFilter(int(s.tallies.older.guids + s.tallies.newer.guids))
	f.end, f.capacity = s.End, 0 // It takes no more, so that it goes when its own Tells do.
	return f
}

// loadFilter adds the next few GUIDs in Pebble. It returns the key to go on from, or nil at the end.
func (x *Index) loadFilter(f *filter, from []byte) ([]byte, error) {
	it, err := x.iterator()
	if err != nil {
		return nil, err
	}
	defer it.Release()
	var last qmail.GUID
	for n, valid := 0, it.SeekGE(from); valid && it.Key()[0] == guidSpace; n, valid = n+1, it.Next() {
		switch key := it.Key(); {
		case len(key) != guidKeySize:
			return nil, x.badKey(it, key)
		case n == loadStepKeys:
			return slices.Clone(key), nil
		case n == 0 || qmail.GUID(key[1:]) != last:
			last = qmail.GUID(key[1:])
			f.add(hashGUID(last))
		}
	}
	return nil, it.Error()
}
