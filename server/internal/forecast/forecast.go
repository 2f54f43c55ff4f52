// Package forecast works out how large a store will grow, and when it will have used up its room.
//
// It needs no history of its own, so it works just after a restart: each segment of the log says when it was begun.
// That gives the time at which each byte will be compressed and will expire, and the present rate unless the caller
// knows it better. The forecast lets the log go on at that rate, and looks at the store's size at many moments.
//
// Every moment is in running time. "Raw" bytes are those of the log before compression.
package forecast

import (
	"cmp"
	"slices"
	"time"
)

const (
	// rateWindow is the time whose segments give the present rate.
	rateWindow = time.Hour
	// minHistory is the least time from which a rate is taken.
	minHistory = time.Minute

	day = 24 * time.Hour
	// maxSpan bounds how far the forecast looks, whatever the retention.
	maxSpan = 50 * 365 * day
	// maxSegmentWait bounds how far it looks for the sake of a segment that is slow to fill.
	maxSegmentWait = 365 * day
	steps          = 1000

	// minIndexedBytes keeps the fixed size of an almost empty index from being taken for a cost of each Tell.
	minIndexedBytes = 16 << 20
)

// Segment is one file of the log.
type Segment struct {
	Began      time.Duration
	Bytes      int64
	RawBytes   int64
	Compressed bool
}

// Store is what a forecast starts from.
type Store struct {
	Now      time.Duration
	Segments []Segment // Oldest first.
	Room     int64     // The bytes by which it can grow before Tells are refused.
	Rate     *float64  // In raw bytes a second. If it is nil, it is taken from the segments.

	IndexBytes   int64
	IndexedBytes int64 // The raw bytes that the index stands for, with the expired ones that it has not swept.

	Retention     time.Duration
	CompressAfter time.Duration // Never if negative.
	SegmentSize   int64
}

// Result is what becomes of a store at its present rate.
type Result struct {
	Fills        bool
	FullIn       time.Duration // If it fills.
	GrowthPerDay int64         // In the next day, after what expiry and compression free. It is not negative.
	PeakBytes    int64         // The largest that it gets, given room enough.
}

// Of makes the forecast, unless the store is too young to have a rate.
func Of(store Store) (result Result, known bool) {
	if len(store.Segments) == 0 || store.Now < minHistory {
		return Result{}, false
	}
	m := newModel(store)
	limit := m.present + float64(store.Room)
	step := m.span() / steps
	result.Fills = store.Room <= 0
	peak, before := m.present, m.present
	for i := range time.Duration(steps) {
		size := m.sizeAfter((i + 1) * step)
		if size > limit && !result.Fills {
			result.Fills = true
			result.FullIn = i*step + time.Duration(float64(step)*(limit-before)/(size-before))
		}
		peak = max(peak, size)
		before = size
	}
	result.PeakBytes = int64(peak)
	result.GrowthPerDay = int64(max(m.sizeAfter(day)-m.present, 0))
	return result, true
}

// model gives a store's size at any later moment. It counts raw bytes from the start of the oldest segment.
type model struct {
	Store
	marks   []mark  // The start of each segment, and last the log's end.
	present float64 // The bytes on disk now.
	rate    float64 // In raw bytes a second.

	compressed    float64 // The raw bytes that are compressed now, which are the oldest.
	shrinksTo     float64 // What a raw byte takes once it is compressed. It is 1 until a segment has shown better.
	indexForAByte float64
}

// mark says how many raw bytes had been written by a moment.
type mark struct {
	moment  time.Duration
	written float64
}

func newModel(store Store) *model {
	m := &model{Store: store, present: float64(store.IndexBytes), shrinksTo: 1}
	var written, compressedTo float64
	for _, segment := range store.Segments {
		m.marks = append(m.marks, mark{moment: min(segment.Began, store.Now), written: written})
		written += float64(segment.RawBytes)
		m.present += float64(segment.Bytes)
		if segment.Compressed {
			m.compressed += float64(segment.RawBytes)
			compressedTo += float64(segment.Bytes)
		}
	}
	m.marks = append(m.marks, mark{moment: store.Now, written: written})
	if m.compressed > 0 {
		m.shrinksTo = compressedTo / m.compressed
	}
	m.indexForAByte = float64(store.IndexBytes) / float64(max(store.IndexedBytes, minIndexedBytes))

	window := min(rateWindow, store.Now-m.marks[0].moment)
	switch {
	case store.Rate != nil:
		m.rate = *store.Rate
	case window > 0:
		m.rate = (written - m.writtenBy(store.Now-window)) / window.Seconds()
	}
	return m
}

// writtenBy takes the rate to be even within a segment.
func (m *model) writtenBy(moment time.Duration) float64 {
	end := m.marks[len(m.marks)-1]
	if moment >= end.moment {
		return end.written + m.rate*(moment-end.moment).Seconds()
	}
	firstLater, _ := slices.BinarySearchFunc(m.marks, moment+1, func(k mark, t time.Duration) int { return cmp.Compare(k.moment, t) })
	if firstLater == 0 {
		return 0
	}
	from, to := m.marks[firstLater-1], m.marks[firstLater]
	return from.written + (to.written-from.written)*float64(moment-from.moment)/float64(to.moment-from.moment)
}

// span is the time after which the store gets no larger: its index has been swept of all that it holds now, and
// its log has turned over.
func (m *model) span() time.Duration {
	segmentWait := maxSegmentWait.Seconds()
	if m.rate > 0 {
		segmentWait = min(segmentWait, 2*float64(m.SegmentSize)/m.rate)
	}
	seconds := min(2*m.Retention.Seconds()+segmentWait, maxSpan.Seconds())
	return time.Duration(seconds * float64(time.Second))
}

func (m *model) sizeAfter(wait time.Duration) float64 {
	return m.logSizeAt(m.Now+wait) + m.indexSizeAt(m.Now+wait)
}

// logSizeAt allows for a segment being removed, or compressed, only once that is due for all of it.
func (m *model) logSizeAt(moment time.Duration) float64 {
	segment := float64(m.SegmentSize)
	removed := max(m.writtenBy(moment-m.Retention)-segment, 0)
	compressed := max(m.compressed, removed)
	if m.CompressAfter >= 0 {
		compressed = max(compressed, m.writtenBy(moment-m.CompressAfter)-segment)
	}
	return (compressed-removed)*m.shrinksTo + m.writtenBy(moment) - compressed
}

// indexSizeAt allows for the index being swept only once half of it has expired. After the first sweep it gives
// the size just before one, since that is what must fit.
func (m *model) indexSizeAt(moment time.Duration) float64 {
	added := m.writtenBy(moment) - m.writtenBy(m.Now)
	live := m.writtenBy(moment) - m.writtenBy(moment-m.Retention)
	indexed := min(float64(m.IndexedBytes)+added, 2*live)
	return float64(m.IndexBytes) + (indexed-float64(m.IndexedBytes))*m.indexForAByte
}
