package log

import (
	"slices"
	"sync/atomic"
)

// catalog is the list of segments as readers see it, without a lock. Only its end ever changes.
type catalog struct {
	segments []*segment
	ends     []Offset // Of all segments but the last.
	end      atomic.Uint64
}

// publishLocked must follow each change of l.segments.
func (l *Log) publishLocked() {
	c := &catalog{segments: slices.Clone(l.segments)}
	for _, s := range l.segments {
		c.ends = append(c.ends, s.end)
	}
	if last := len(c.ends) - 1; last >= 0 {
		c.end.Store(uint64(c.ends[last]))
		c.ends = c.ends[:last]
	}
	l.catalog.Store(c)
}

// find returns the first segment that ends after an offset, or nil.
func (l *Log) find(at Offset) (s *segment, end Offset) {
	c := l.catalog.Load()
	if end = Offset(c.end.Load()); at >= end {
		return nil, 0
	}
	i, _ := slices.BinarySearch(c.ends, at+1)
	if i < len(c.ends) {
		end = c.ends[i]
	}
	return c.segments[i], end
}

// newest returns the last segment, or nil.
func (l *Log) newest() *segment {
	if c := l.catalog.Load(); len(c.segments) > 0 {
		return c.segments[len(c.segments)-1]
	}
	return nil
}

// End is the offset after the last durable record.
func (l *Log) End() Offset { return Offset(l.catalog.Load().end.Load()) }

// EpochAt names the epoch that wrote an offset. It returns false if the log does not hold it.
func (l *Log) EpochAt(at Offset) (Epoch, bool) {
	if s, _ := l.find(at); s != nil && at >= s.base && s.lost == "" {
		return s.epoch, true
	}
	return 0, false
}
