package log

import (
	"slices"
	"sync/atomic"
)

// catalog is a copy of Log.segments in which readers find a segment without taking a lock. An append
// moves its end; any other change makes a new catalog. BenchmarkReadInParallel pays for it.
type catalog struct {
	segments []*segment
	ends     []Offset      // Of all segments but the last.
	end      atomic.Uint64 // Of the last segment, and so of the log.
}

// publishLocked shows readers l.segments as they are. It must follow each change of that list.
func (l *Log) publishLocked() {
	c := &catalog{segments: slices.Clone(l.segments)}
	for i, s := range l.segments {
		if i < len(l.segments)-1 {
			c.ends = append(c.ends, s.end)
		} else {
			c.end.Store(uint64(s.end))
		}
	}
	l.catalog.Store(c)
}

// End is the offset after the last durable record.
func (l *Log) End() Offset { return Offset(l.catalog.Load().end.Load()) }

// EpochAt names the epoch that wrote an offset. It returns false if the log does not have that offset.
func (l *Log) EpochAt(at Offset) (Epoch, bool) {
	s, _ := l.find(at)
	if s == nil || at < s.base || s.isLost() {
		return 0, false
	}
	return s.epoch, true
}

// find returns the first segment that ends after an offset, and that end. If there is none it returns nil.
func (l *Log) find(at Offset) (*segment, Offset) {
	c := l.catalog.Load()
	logEnd := Offset(c.end.Load())
	if at >= logEnd {
		return nil, 0
	}
	i, _ := slices.BinarySearch(c.ends, at+1)
	if i == len(c.ends) {
		return c.segments[i], logEnd
	}
	return c.segments[i], c.ends[i]
}

// allSegments returns the segments as they are now. The caller must not change the slice.
func (l *Log) allSegments() []*segment { return l.catalog.Load().segments }

// newest returns the last segment, or nil.
func (l *Log) newest() *segment {
	segments := l.allSegments()
	if len(segments) == 0 {
		return nil
	}
	return segments[len(segments)-1]
}

// addSegment puts a segment at the log's end. Only a mirror's can begin later than the log ended.
func (l *Log) addSegment(s *segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	gap := Span{From: l.End(), To: s.base}
	if len(l.segments) > 0 && gap.From < gap.To {
		l.segments = append(l.segments, missingSegment(gap))
	}
	l.segments = append(l.segments, s)
	l.publishLocked()
}

// extendNewest moves the end of the newest segment, and of the log, forward to a file position.
func (l *Log) extendNewest(s *segment, position int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.end = s.offsetAt(position)
	s.size = position
	l.catalog.Load().end.Store(uint64(s.end))
}

// endNewestAt ends the newest segment, and the log, at a file position. The file stays as it is.
func (l *Log) endNewestAt(s *segment, position int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.setEnd(s.offsetAt(position))
	l.publishLocked()
}
