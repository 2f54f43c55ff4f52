package index

import (
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// filters answer from memory the question that every publication asks: might any mailbox have this GUID?
//
// Invariants:
//
//   - They err only towards yes. Every GUID that was put at or after the horizon is in some filter, or
//     else loading is true and every answer is yes.
//   - A Bloom filter cannot forget. So each has the GUIDs of one span of the log, and is dropped whole
//     when its span has expired.
//   - Nothing is saved. After Open the worker builds one filter of the GUIDs that are in Pebble, while
//     the writer adds later ones to filters of its own. Until it is done, Pebble's own filters
//     answer, which takes a few microseconds.
//   - The filters belong to the writer, and have no lock. The worker hands its filter over through
//     loaded, and does not use it again.
type filters struct {
	all     []*filter // Oldest first. Only the last takes more GUIDs.
	loading bool      // The filter of stored GUIDs is not among them yet.
	loaded  atomic.Pointer[filter]
}

const (
	filterBitsPerGUID = 16 // That gives about one false positive in a thousand.
	minFilterGUIDs    = 1 << 18
)

// add takes a batch's GUIDs, and drops the filters that have expired.
func (s *filters) add(rows []guidRow, c Checkpoint) {
	s.all = slices.DeleteFunc(s.all, func(f *filter) bool { return f.end <= c.Horizon })
	for i := range rows {
		if beginsGUID(rows, i) {
			f := s.withRoom()
			f.add(probeFor(rows[i].key.guid))
			f.end = c.End
		}
	}
}

// withRoom returns the last filter, or begins another. That is half as large as all before it, so there are few.
func (s *filters) withRoom() *filter {
	if len(s.all) > 0 {
		last := s.all[len(s.all)-1]
		if last.guids < last.capacity {
			return last
		}
	}
	guids := 0
	for _, f := range s.all {
		guids += f.guids
	}
	next := newFilter(max(minFilterGUIDs, guids/2))
	s.all = append(s.all, next)
	return next
}

// takeLoaded takes over the worker's filter, if that is done.
func (s *filters) takeLoaded() {
	stored := s.loaded.Swap(nil)
	if stored != nil {
		s.all = slices.Insert(s.all, 0, stored)
		s.loading = false
	}
}

func (s *filters) mayContain(guid qmail.GUID) bool {
	if s.loading {
		s.takeLoaded()
	}
	if s.loading {
		return true
	}
	p := probeFor(guid)
	var found uint64
	for _, f := range s.all {
		found |= f.test(p)
	}
	return found != 0
}

// filter is a blocked Bloom filter. A GUID sets one bit in each word of one cache line.
type filter struct {
	lines    []cacheLine // They may lie outside the heap, and are valid only while the filter is reachable.
	guids    int
	capacity int        // It takes GUIDs until it has so many.
	end      log.Offset // Its Tells lie before this.
}

type cacheLine [8]uint64

const cacheLineBits = 512

func newFilter(capacity int) *filter {
	f := &filter{capacity: capacity}
	f.allocate(capacity*filterBitsPerGUID/cacheLineBits + 1)
	return f
}

// probe says where a GUID's bits are, in a filter of any size.
type probe struct {
	line uint64 // A hash that picks the line.
	bits uint64 // For each word of the line, six bits that pick its bit, from the top down.
}

func probeFor(guid qmail.GUID) probe {
	hash := hashGUID(guid)
	return probe{line: hash, bits: spread(hash)}
}

func (f *filter) add(p probe) {
	line := &f.lines[scale(p.line, len(f.lines))]
	for i := range line {
		line[i] |= 1 << (p.bits >> 58)
		p.bits <<= 6
	}
	f.guids++
}

// test returns 1 if all of a probe's bits are set, and otherwise 0. It has no branch on what it loads, so
// the cache misses of several filters overlap.
func (f *filter) test(p probe) uint64 {
	line := &f.lines[scale(p.line, len(f.lines))]
	found := uint64(1)
	for i := range line {
		found &= line[i] >> (p.bits >> 58)
		p.bits <<= 6
	}
	runtime.KeepAlive(f)
	return found
}

// filterLoader builds the filter of the GUIDs that Open found. It belongs to the worker.
type filterLoader struct {
	filter *filter
	next   []byte // The key at which the next step starts.
}

func newFilterLoader(stored *storedState) *filterLoader {
	f := newFilter(stored.tallies.guidsAtMost())
	f.end = stored.checkpoint.End
	f.capacity = 0 // The writer adds nothing to it, so that it goes when its own Tells do.
	return &filterLoader{filter: f, next: []byte{guidSpace}}
}

// step adds the next few GUIDs in Pebble.
func (l *filterLoader) step(x *Index) (done bool, err error) {
	it, err := x.iterator()
	if err != nil {
		return false, err
	}
	defer it.Release()
	var previous qmail.GUID
	it.SeekGE(l.next)
	for keys := 0; it.Valid() && it.Key()[0] == guidSpace; keys++ {
		key := it.Key()
		if len(key) != guidKeySize {
			return false, x.corruptKey(key)
		}
		if keys == loadStepKeys {
			l.next = slices.Clone(key)
			return false, nil
		}
		guid := decodeGUIDKey(key).guid
		if keys == 0 || guid != previous {
			l.filter.add(probeFor(guid))
		}
		previous = guid
		it.Next()
	}
	return true, it.Error()
}
