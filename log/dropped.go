package log

import (
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/internal/binread"
	"github.com/beacon/beacon/internal/durable"
)

// droppedName is the file that lists damage an operator has given up on. Listing it, rather than
// rewriting segments, means that a repair cannot make anything worse.
//
//	| from (8) | to (8) | from (8) | to (8) | ... | CRC-32C (4) |
const droppedName = "DROPPED"

const encodedSpanSize = 16

// Drop durably turns damage into a gap that Scan no longer reports.
func (l *Log) Drop(damage []*Damage) error {
	var spans []Span
	for _, d := range damage {
		spans = append(spans, d.span())
	}
	return l.dropSpans(spans)
}

func (l *Log) dropSpans(spans []Span) error {
	l.upkeep.Lock()
	defer l.upkeep.Unlock()
	if err := l.checkMayChangeDirectory(); err != nil {
		return err
	}
	return l.saveDropped(slices.Concat(l.droppedSpans(), spans))
}

// droppedSpans returns the list as it is now. The caller must not change it.
func (l *Log) droppedSpans() []Span {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.dropped
}

// wasDropped reports whether one dropped span covers all the given offsets.
func (l *Log) wasDropped(offsets Span) bool {
	return slices.ContainsFunc(l.droppedSpans(), func(dropped Span) bool {
		return dropped.From <= offsets.From && offsets.To <= dropped.To
	})
}

// saveDropped replaces the list, first on disk and then in memory.
func (l *Log) saveDropped(dropped []Span) error {
	encoded := appendChecksum(appendSpans(nil, dropped))
	err := durable.Replace(l.opts.FS, l.path(droppedName), func(f vfs.File) error {
		_, err := f.Write(encoded)
		return err
	})
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropped = dropped
	return nil
}

// loadDropped ignores a garbled list: the worst that follows is that old damage is reported again.
func (l *Log) loadDropped() error {
	f, err := l.openFile(l.path(droppedName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	encoded, err := io.ReadAll(f)
	if err != nil {
		return err
	}
	if body, ok := cutChecksum(encoded); ok {
		r := binread.New(body)
		l.dropped = readSpans(&r, uint32(len(body)/encodedSpanSize))
	}
	return nil
}

func appendSpans(b []byte, spans []Span) []byte {
	for _, s := range spans {
		b = be.AppendUint64(b, uint64(s.From))
		b = be.AppendUint64(b, uint64(s.To))
	}
	return b
}

// readSpans reads what appendSpans wrote. It fails the reader if that has fewer than count spans left.
func readSpans(r *binread.Reader, count uint32) []Span {
	if int64(count)*encodedSpanSize > int64(r.Len()) {
		r.Fail()
		return nil
	}
	spans := make([]Span, count)
	for i := range spans {
		spans[i].From = Offset(r.Uint64())
		spans[i].To = Offset(r.Uint64())
	}
	return spans
}
