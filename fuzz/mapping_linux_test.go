//go:build amd64 || arm64

package fuzz

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/beacon/beacon/log"
)

// The simulated disk cannot be mapped into memory, so these tests use a log on the real one.

const (
	mappedSegments    = 3
	recordsPerSegment = 100
)

type realLog struct {
	*log.Log
	t       *testing.T
	dir     string
	offsets [20 * recordsPerSegment]log.Offset
	count   atomic.Int64
}

func newRealLog(t *testing.T) *realLog {
	l := &realLog{t: t, dir: t.TempDir()}
	var err error
	l.Log, err = log.Open(l.dir, log.Options{MaxOpenFiles: mappedSegments})
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func numberedRecord(n int) []byte { return fmt.Appendf(nil, "%0300d", n*n) }

// add appends half a segment's records.
func (l *realLog) add() {
	var b log.Batch
	b.Reset(l.Next())
	first := int(l.count.Load())
	for n := first; n < first+recordsPerSegment/2; n++ {
		l.offsets[n] = b.Add(numberedRecord(n))
	}
	must(l.t, l.Append(&b, nil))
	if l.count.Add(recordsPerSegment/2)%recordsPerSegment == 0 {
		l.Seal()
	}
}

func (l *realLog) read(n int, buf []byte) error {
	want := numberedRecord(n)
	l.Prefetch(l.offsets[n], len(want))
	got, _, err := l.Read(l.offsets[n], len(want), buf)
	if err == nil && !bytes.Equal(got, want) {
		err = fmt.Errorf("record %d reads as %q", n, got)
	}
	return err
}

func (l *realLog) readAll() {
	for n := range int(l.count.Load()) {
		must(l.t, l.read(n, nil))
	}
}

func (l *realLog) wantMappings(want int) {
	l.t.Helper()
	maps, err := os.ReadFile("/proc/self/maps")
	must(l.t, err)
	if got := bytes.Count(maps, []byte(l.dir)); got != want {
		l.t.Fatalf("%d segments are mapped, want %d", got, want)
	}
}

func TestMappingsAreBoundedAndGoWithTheirSegments(t *testing.T) {
	l := newRealLog(t)
	for range 10 {
		l.add()
		l.readAll()
	}
	l.wantMappings(mappedSegments)
	_, err := l.Compress(t.Context(), l.Segments()[3].Base)
	must(t, err)
	l.wantMappings(mappedSegments - 1)
	l.readAll()
	l.wantMappings(mappedSegments)
	_, err = l.Trim(l.End())
	must(t, err)
	l.wantMappings(1)
	must(t, l.Close())
	l.wantMappings(0)
}

func TestSegmentCutShortUnderItsMappingIsDamageAndNoCrash(t *testing.T) {
	for _, compress := range []bool{false, true} {
		l := newRealLog(t)
		for range 3 {
			l.add()
		}
		if compress {
			_, err := l.Compress(t.Context(), 0)
			must(t, err)
		}
		l.readAll()
		buf := make([]byte, 0, 1000)
		must(t, l.read(0, buf))
		l.wantMappings(2)
		must(t, os.Truncate(filepath.Join(l.dir, l.Segments()[0].Name), 0))
		if err := l.read(0, buf); !errors.As(err, new(*log.Damage)) {
			t.Fatalf("compressed %t: a read of what is gone gives %v", compress, err)
		}
	}
}

func TestMappedReadsRaceAppendsCompressionAndTrimming(t *testing.T) {
	l := newRealLog(t)
	l.add()
	var done atomic.Bool
	var readers sync.WaitGroup
	defer readers.Wait()
	defer done.Store(true)
	for range 3 {
		readers.Go(func() {
			for !done.Load() {
				count := int(l.count.Load())
				n := count - 1 - rand.IntN(min(count, 4*recordsPerSegment))
				for range 50 {
					if err := l.read(n, nil); err != nil && !errors.Is(err, log.ErrTrimmed) {
						t.Error(err)
						return
					}
				}
			}
		})
	}
	for int(l.count.Load()) < len(l.offsets) {
		l.add()
		if segments := l.Segments(); len(segments) > 3 {
			_, compressErr := l.Compress(t.Context(), segments[2].Base)
			_, trimErr := l.Trim(segments[0].End)
			must(t, errors.Join(compressErr, trimErr))
		}
	}
}
