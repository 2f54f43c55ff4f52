package log

import (
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// handle is an open segment. It reads the segment's raw bytes whether or not the file is compressed.
type handle struct {
	file   vfs.File
	blocks *blockTable // Nil for a raw file.
	users  int         // Guarded by Log.mu. The segment that caches the handle is one.
}

var errRetired = errors.New("the segment was trimmed or compressed meanwhile")

func (h *handle) ReadAt(b []byte, position int64) (int, error) {
	if h.blocks != nil {
		return h.blocks.readAt(h.file, b, position)
	}
	return h.file.ReadAt(b, position)
}

// length is the number of raw bytes in a file of the given size.
func (h *handle) length(fileSize int64) int64 {
	if h.blocks != nil {
		return h.blocks.length
	}
	return fileSize
}

// acquire opens a segment and caches the handle in place of the oldest. The caller releases it.
func (l *Log) acquire(s *segment) (*handle, error) {
	h, err := l.openHandle(l.path(s.name()), s.compressed)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err != nil && s.retired:
		return nil, errRetired
	case err != nil:
		return nil, err
	case s.handle == nil && !s.retired:
		if len(l.opened) >= l.opts.MaxOpenFiles {
			l.closeHandleLocked(l.opened[0])
		}
		h.users++
		s.handle, l.opened = h, append(l.opened, s)
	}
	return h, nil
}

func (l *Log) openHandle(path string, compressed bool) (*handle, error) {
	f, err := l.opts.FS.Open(path)
	if err != nil {
		return nil, err
	}
	h := &handle{file: f, users: 1}
	if compressed {
		if h.blocks, err = readBlockTable(f); err != nil {
			_ = f.Close()
			return nil, err
		}
	}
	return h, nil
}

func (l *Log) release(h *handle) {
	l.mu.Lock()
	h.releaseLocked()
	l.mu.Unlock()
}

func (h *handle) releaseLocked() {
	if h.users--; h.users == 0 {
		_ = h.file.Close() // It was only read.
	}
}

func (l *Log) closeHandleLocked(s *segment) {
	if s.handle != nil {
		s.handle.releaseLocked()
		s.handle = nil
		l.opened = slices.DeleteFunc(l.opened, func(o *segment) bool { return o == s })
	}
}
