package index

import (
	"errors"
	"math"
	"math/bits"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/beacon/beacon/qmail"
)

// filters answer from memory the two questions that every publication asks: might the mailbox
// hold this GUID, and might it be at its quota? They only ever err towards yes.
//
// A filter cannot forget, so there is one for each stretch of the log, dropped when its stretch has
// expired. Nothing is saved: the filter of what Open found on disk is loaded in the background,
// and until then every answer is yes.
type filters struct {
	stored  atomic.Pointer[filter]
	loading bool
	all     []*filter // Oldest first.
}

const (
	filterBitsPerTell = 16 // About one false positive in a thousand.
	tellsPerCounter   = 128
	minFilterTells    = 1 << 18
	minGUIDKeyBytes   = 24 // On disk, which sizes the filter of a stored index.
)

// filter is a Bloom filter of names, with each name's bits in one cache line, and counts of Tells
// that many mailboxes share.
type filter struct {
	lines    []line // Valid only while the filter is reachable.
	counts   []uint32
	tells    int
	capacity int
	end      Offset // Its Tells lie before this.
}

type line [8]uint64

func newFilter(capacity int) *filter {
	f := &filter{counts: make([]uint32, capacity/tellsPerCounter+1), capacity: capacity}
	f.allocate(capacity*filterBitsPerTell/512 + 1)
	return f
}

func scale(hash uint64, n int) uint64 {
	high, _ := bits.Mul64(hash, uint64(n))
	return high
}

func spread(n uint64) uint64 { return bits.RotateLeft64(n*0x9e3779b97f4a7c15, 29) * 0xbf58476d1ce4e5b9 }

func (f *filter) add(hash uint64, b box) {
	line, picks := &f.lines[scale(hash, len(f.lines))], spread(hash)
	for i := range line {
		line[i] |= 1 << (picks >> 58)
		picks <<= 6
	}
	f.counts[scale(spread(uint64(b)), len(f.counts))]++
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

func (s *filters) add(holdings []namedHolding, c Checkpoint) {
	s.all = slices.DeleteFunc(s.all, func(f *filter) bool { return f.end <= c.Horizon })
	for i := range holdings {
		f := s.open()
		f.add(holdings[i].hash(), holdings[i].box)
		f.end = c.End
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

func (s *filters) mayHold(hash uint64) bool {
	if !s.ready() {
		return true
	}
	picks, found := spread(hash), uint64(0)
	for _, f := range s.all {
		found |= f.has(hash, picks)
	}
	return found != 0
}

func (s *filters) countAtMost(b box) int {
	if !s.ready() {
		return math.MaxInt
	}
	count := 0
	for _, f := range s.all {
		count += int(f.counts[scale(spread(uint64(b)), len(f.counts))])
	}
	return count
}

// startLoadingFilter reads the stored GUID keys in the background.
func (x *Index) startLoadingFilter(stored Checkpoint) {
	if !x.filters.loading {
		return
	}
	x.workers.Go(func() {
		if f, err := x.loadFilter(stored); err != nil {
			x.fail(err)
		} else {
			x.filters.stored.Store(f)
		}
	})
}

func (x *Index) loadFilter(stored Checkpoint) (_ *filter, err error) {
	lower, upper := []byte{guidSpace}, []byte{guidSpace + 1}
	size, err := x.db.EstimateDiskUsage(lower, upper)
	if err != nil {
		return nil, err
	}
	done := x.iterators.steadily()
	it, err := x.db.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	done()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	f := newFilter(int(size / minGUIDKeyBytes))
	for it.First(); it.Valid(); it.Next() {
		if len(it.Key()) != guidKeySize {
			return nil, x.badKey(it)
		}
		n := name{boxOfKey(it.Key()), qmail.GUID(it.Key()[mailboxKeySize:])}
		f.add(n.hash(), n.box)
		if f.tells%4096 == 0 && x.isClosing() {
			return nil, nil
		}
	}
	f.end, f.capacity = stored.End, 0 // It takes no more, so that it goes when its own Tells do.
	return f, nil
}
