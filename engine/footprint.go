package engine

import (
	"time"

	"github.com/beacon/beacon/engine/event"
)

// Footprint says what the store takes of its disk, and since when. It is for a forecast.
type Footprint struct {
	Segments []SegmentFootprint // Oldest first.
	// IndexedBytes is how much log the index stands for, before compression. That includes what has expired,
	// until the index is swept.
	IndexedBytes int64
	// Room is how many bytes can be written before this disk refuses Tells. It means nothing while
	// Stats.FreeDiskBytes is zero because the file system does not say.
	Room int64

	// These are the options in force.
	SegmentSize   int64
	CompressAfter time.Duration
}

// SegmentFootprint describes one file of the log.
type SegmentFootprint struct {
	Began      time.Duration // In running time.
	Bytes      int64
	RawBytes   int64 // Before compression.
	Compressed bool
}

// Footprint reads no file.
func (e *Engine) Footprint() Footprint {
	space := e.parts.Dir.Space
	f := Footprint{Room: space.AboveMinimum(), SegmentSize: e.opts.SegmentSize, CompressAfter: e.opts.CompressAfter}
	if e.opts.Journal != nil {
		f.Room = min(f.Room, space.Room(0))
	}
	swept := e.parts.Projection.Swept()
	var began time.Duration // A segment whose header is lost gets that of the one before.
	for i, segment := range e.parts.Log.Segments() {
		header, readable := event.DecodeHeader(segment.State)
		if readable {
			began = max(began, header.State.Running)
		}
		raw := segment.Size
		if segment.Compressed {
			raw = int64(segment.End - segment.Base)
		}
		f.Segments = append(f.Segments, SegmentFootprint{Began: began, Bytes: segment.Size, RawBytes: raw, Compressed: segment.Compressed})

		indexedFrom := max(swept, segment.Base)
		if i == 0 { // The index may still hold what the log has removed.
			indexedFrom = swept
		}
		if segment.End > indexedFrom {
			f.IndexedBytes += int64(segment.End - indexedFrom)
		}
	}
	return f
}
