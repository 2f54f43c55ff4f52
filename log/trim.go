package log

import (
	"errors"
	"io/fs"
	"slices"
	"sync"
)

// Trim takes out the segments that end at or before an offset, but never the last, and returns
// how many. Then, unless the log is held, it unlinks every file that is no longer needed. One that
// cannot be unlinked is tried again by the next Trim, and found again by the next Open.
func (l *Log) Trim(before Offset) (int, error) {
	if l.opts.ReadOnly {
		return 0, errReadOnly
	}
	l.mu.Lock()
	n := 0
	for ; n < len(l.segments)-1 && l.segments[n].end <= before; n++ {
		l.retireLocked(l.segments[n])
	}
	l.segments = slices.Delete(l.segments, 0, n)
	l.mu.Unlock()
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
	l.holds++
	if len(l.dropped) > 0 {
		others = append(others, droppedName)
	}
	return l.describeLocked(), others, sync.OnceFunc(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.holds--
	})
}

func (l *Log) retireLocked(s *segment) {
	s.retired = true
	l.closeHandleLocked(s)
	if s.lost != causeMissing {
		l.obsolete = append(l.obsolete, s.name())
	}
}

func (l *Log) unlinkObsolete() error {
	l.mu.Lock()
	var names []string
	if l.holds == 0 {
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
