package log

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
)

const (
	rawSuffix        = ".seg"
	compressedSuffix = ".segz"
)

// segment is one file of the log, or stands in for files that are missing.
type segment struct {
	// These never change once the segment is in the log.
	header
	compressed bool
	format     format
	badHeaders [headerCopies]bool
	lost       cause // Why none of it can be read, or notLost. A lost segment's header has only the base.

	handle atomic.Pointer[handle] // Stored under Log.mu, and loaded without it.

	// Log.mu guards these. Only the appender changes end and size, so it may read them without the lock.
	end     Offset
	size    int64 // The bytes of the file that belong to the log.
	id      fileID
	retired bool // It was trimmed, or replaced by its compressed form.
}

// newSegment returns a segment of which only the name is known.
func newSegment(base Offset, compressed bool) *segment {
	return &segment{header: header{base: base}, compressed: compressed}
}

// missingSegment stands in for the files that should have had the given offsets.
func missingSegment(offsets Span) *segment {
	return &segment{header: header{base: offsets.From}, end: offsets.To, lost: causeMissing}
}

func (s *segment) isLost() bool { return s.lost != notLost }

func (s *segment) hasFile() bool { return s.lost != causeMissing }

// setEnd ends the segment at an offset. The caller holds Log.mu, unless it is still opening the log.
func (s *segment) setEnd(end Offset) {
	s.end = end
	if !s.compressed {
		s.size = min(s.size, s.positionOf(end))
	}
}

func (s *segment) name() string { return segmentName(s.base, s.compressed) }

func segmentName(base Offset, compressed bool) string {
	if compressed {
		return fmt.Sprintf("%016x%s", uint64(base), compressedSuffix)
	}
	return fmt.Sprintf("%016x%s", uint64(base), rawSuffix)
}

// parseSegmentName accepts only the names that segmentName returns.
func parseSegmentName(name string) (base Offset, compressed, ok bool) {
	digits, _, _ := strings.Cut(name, ".")
	n, err := strconv.ParseUint(digits, 16, 63)
	if err != nil {
		return 0, false, false
	}
	base = Offset(n)
	compressed = strings.HasSuffix(name, compressedSuffix)
	return base, compressed, name == segmentName(base, compressed)
}

func isSegmentName(name string) bool {
	_, _, ok := parseSegmentName(name)
	return ok
}

// Segment describes one file of the log.
type Segment struct {
	Name       string
	Base, End  Offset
	Size       int64 // Bytes of the file that belong to the log.
	Epoch      Epoch
	State      []byte // What Append was given when it began the segment; nil if the header is lost.
	Compressed bool
}

// Segments lists the log's files in order.
func (l *Log) Segments() []Segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.describeLocked()
}

func (l *Log) describeLocked() []Segment {
	list := make([]Segment, 0, len(l.segments))
	for _, s := range l.segments {
		if s.hasFile() {
			list = append(list, Segment{
				Name: s.name(), Base: s.base, End: s.end, Size: s.size,
				Epoch: s.epoch, State: s.state, Compressed: s.compressed,
			})
		}
	}
	return list
}
