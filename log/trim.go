package log

import (
	"errors"
	"io/fs"
	"slices"
	"sync"
)

// Trim takes out the segments that end at or before an offset, but never the last, and returns
// how many. Then, unless Hold has pinned the files, it unlinks every file that is no longer needed. One that
// cannot be unlinked is tried again by the next Trim, and found again by the next Open.
func (l *Log) Trim(before Offset) (int, error) {
	l.upkeep.Lock()
	defer l.upkeep.Unlock()
	if err := l.writable(); err != nil {
		return 0, err
	}
	l.mu.Lock()
	n := 0
	var handles []*handle
	for ; n < len(l.segments)-1 && l.segments[n].end <= before; n++ {
		handles = append(handles, l.retireLocked(l.segments[n]))
	}
	if n > 0 {
		l.segments = slices.Delete(l.segments, 0, n)
		l.publishLocked()
	}
	l.mu.Unlock()
	for _, h := range handles {
		h.release()
	}
	return n, l.unlinkObsolete()
}

// Obsolete is the number of files that wait to be unlinked.
func (l *Log) Obsolete() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.obsolete)
}

// Hold keeps the log's present files on disk until release is called. The first Size bytes of
// each segment, with the whole of each other file, are a copy of the log up to its durable end.
func (l *Log) Hold() (segments []Segment, others []string, release func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pins++
	if len(l.dropped) > 0 {
		others = append(others, droppedName)
	}
	return l.describeLocked(), others, sync.OnceFunc(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.pins--
	})
}

// retireLocked returns the segment's handle, for the caller to release.
func (l *Log) retireLocked(s *segment) *handle {
	s.retired = true
	if s.lost != causeMissing {
		l.obsolete = append(l.obsolete, s.name())
	}
	return l.uncacheLocked(s)
}

func (l *Log) unlinkObsolete() error {
	l.mu.Lock()
	var names []string
	if l.pins == 0 {
		names = slices.Clone(l.obsolete)
	}
	l.mu.Unlock()

	var first error
	gone := make(map[string]bool, len(names))
	for _, name := range names {
		if err := l.opts.FS.Remove(l.path(name)); err == nil || errors.Is(err, fs.ErrNotExist) {
			gone[name] = true
		} else if first == nil {
			first = err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.obsolete = slices.DeleteFunc(l.obsolete, func(name string) bool { return gone[name] })
	return first
}
