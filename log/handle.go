package log

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/log/internal/mapped"
)

// A mapping costs as much as dozens of reads, which a segment that is soon closed again never repays.
const readsBeforeMapping = 32

// handle is an open segment. It reads the segment's raw bytes whether or not the file is compressed.
type handle struct {
	log    *Log
	file   vfs.File
	blocks *blockTable  // Nil for a raw file.
	users  atomic.Int32 // The segment that caches the handle is one. The last to leave closes it.

	mappable int64 // Bytes worth mapping.
	reads    atomic.Int64
	mapping  atomic.Pointer[mapped.File]
}

var errRetired = errors.New("the segment was trimmed or compressed meanwhile")

// ReadAt never uses the mapping, so a scan gets the kernel's read-ahead and adds nothing to the resident set.
func (h *handle) ReadAt(b []byte, position int64) (int, error) {
	if h.blocks != nil {
		return h.blocks.readAt(h.file, b, position)
	}
	return h.file.ReadAt(b, position)
}

// readFrame reads through the mapping if it can. Otherwise an ordinary read waits for the disk, or names its error.
func (h *handle) readFrame(f frame, position int64) (int, error) {
	switch m := h.mapping.Load(); {
	case m != nil && h.readMapped(m, f, position):
		return len(f), nil
	case m == nil && h.mappable > 0 && h.reads.Add(1) == readsBeforeMapping:
		mapping, err := mapped.Map(h.file.Fd(), h.mappable)
		h.mapping.Store(mapping)
		h.log.noteMapping(err)
	}
	return readAt(h, f, position)
}

// noteMapping warns of the first failure to map, which nothing else would show but slow reads.
// A log that is only read belongs to a short job, whose output has no place for that.
func (l *Log) noteMapping(err error) {
	if err == nil || l.opts.ReadOnly {
		return
	}
	l.warnOfMapping.Do(func() {
		l.opts.Logger.Warn("mapping of the log is off, so reading a backlog is about three times slower", "cause", err)
	})
}

var errNotResident = errors.New("not in the page cache")

func (h *handle) readMapped(m *mapped.File, b []byte, position int64) (ok bool) {
	finished := mapped.Guard(func() {
		if h.blocks == nil {
			ok = copy(b, m.View(position, len(b))) == len(b)
			return
		}
		ok = h.blocks.holds(position, len(b)) && nil == h.blocks.unpack(b, position, func(start int64, size int) ([]byte, error) {
			if packed := m.View(start, size); packed != nil {
				return packed, nil
			}
			return nil, errNotResident
		})
	})
	if !finished {
		m.Forget()
	}
	return ok
}

// prefetch may be called on a handle that was not acquired.
func (h *handle) prefetch(position int64, size int) {
	switch m := h.mapping.Load(); {
	case m == nil:
	case h.blocks == nil:
		m.Prefetch(position, size)
	case h.blocks.holds(position, size):
		// The block's list of chunks, and about where the frame lies if all shrank alike.
		const margin = 128
		start, packed := h.blocks.extent(int((position - dataStart) / blockSize))
		guess := (position - dataStart) % blockSize * int64(packed) / blockSize
		m.Prefetch(start, 32)
		m.Prefetch(start+guess-margin, size*packed/blockSize+2*margin)
	}
}

// length is the number of raw bytes in a file of the given size.
func (h *handle) length(fileSize int64) int64 {
	if h.blocks != nil {
		return h.blocks.length
	}
	return fileSize
}

// acquire returns a segment's handle, which the caller releases.
func (l *Log) acquire(s *segment) (*handle, error) {
	for h := s.handle.Load(); h != nil; h = s.handle.Load() {
		if users := h.users.Load(); users > 0 && h.users.CompareAndSwap(users, users+1) {
			return h, nil
		}
	}
	h, err := l.openHandle(s)
	var evicted *handle
	defer func() { evicted.release() }()
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err != nil && s.retired:
		return nil, errRetired
	case err != nil:
		return nil, err
	case s.handle.Load() == nil && !s.retired && !l.closed.Load():
		if len(l.opened) >= l.opts.MaxOpenFiles {
			evicted = l.uncacheLocked(l.opened[0])
		}
		h.users.Add(1)
		s.handle.Store(h)
		l.opened = append(l.opened, s)
	}
	return h, nil
}

func (l *Log) openHandle(s *segment) (*handle, error) {
	f, err := l.open(l.path(s.name()))
	if err != nil {
		return nil, err
	}
	h := &handle{log: l, file: f}
	h.users.Store(1)
	if s.compressed {
		if h.blocks, err = readBlockTable(f, s.format); err != nil {
			_ = f.Close()
			return nil, err
		}
	}
	if f.Fd() != vfs.InvalidFd && (h.blocks == nil || h.blocks.stencils != nil) {
		growing := s == l.newest()
		l.mu.Lock()
		defer l.mu.Unlock()
		if h.mappable = s.size; growing {
			h.mappable = max(s.size, l.opts.SegmentSize+MaxRecordSize) // Ordinary reads serve a last batch that goes further.
		}
	}
	return h, nil
}

// release may be called on nil. It may unmap and close the file, which is too slow to do under Log.mu.
func (h *handle) release() {
	if h == nil || h.users.Add(-1) > 0 {
		return
	}
	if m := h.mapping.Load(); m != nil {
		m.Close()
	}
	_ = h.file.Close() // It was only read.
}

// uncacheLocked takes a segment's handle from it, if it has one. The caller releases it.
func (l *Log) uncacheLocked(s *segment) *handle {
	l.opened = slices.DeleteFunc(l.opened, func(o *segment) bool { return o == s })
	return s.handle.Swap(nil)
}
