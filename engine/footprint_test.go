package engine_test

import (
	"slices"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	. "github.com/beacon/beacon/engine/internal/enginetest"
)

func TestFootprintDatesEachSegmentAndOutlastsARestart(t *testing.T) {
	b := OpenStill(t, engine.Options{SegmentSize: engine.MinSegmentSize, CompressAfter: time.Minute})
	b.Send(Bob, 300)
	before := b.Footprint().Segments[0]
	b.Pass(time.Hour)
	b.Send(Bob, 300)

	f := b.Footprint()
	first, last := f.Segments[0], f.Segments[len(f.Segments)-1]
	Equal(t, "whether the first is compressed", first.Compressed, true)
	Below(t, "its size", first.Bytes, first.RawBytes)
	Above(t, "its raw size", first.RawBytes, before.Bytes*8/10)
	Below(t, "its raw size", first.RawBytes, before.Bytes+1)
	Equal(t, "its beginning", first.Began, 0)
	Equal(t, "the last one's beginning", last.Began, time.Hour)
	Above(t, "the log that the index stands for", f.IndexedBytes, int64(600*len(NewRecord(Alice))))

	b.Restart()
	sealed := len(f.Segments) - 1
	Equal(t, "whether a restart keeps the segments' figures", slices.Equal(b.Footprint().Segments[:sealed], f.Segments[:sealed]), true)
}
