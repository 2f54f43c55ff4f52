package datadir

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"math"
	"slices"
	"sync"

	"github.com/beacon/beacon/engine/event"
)

// maxSkippedPerSegment bounds the syncs that a ruined segment costs. What is put back is whole files,
// so a few spans of each are enough to notice it.
const maxSkippedPerSegment = 16

// skippedDamage remembers across restarts where readers have been led past damage. If records turn up
// there again, as when a segment is put back, those readers' cursors would skip them for good.
type skippedDamage struct {
	folder folder

	mu    sync.Mutex // Guards spans and skippedFile.
	spans []skippedSpan
}

// skippedSpan is an entry of skippedFile.
type skippedSpan struct {
	Segment event.Offset `json:"segment"`
	From    event.Offset `json:"from"`
	To      event.Offset `json:"to"`
}

func loadSkippedDamage(f folder) (*skippedDamage, error) {
	s := &skippedDamage{folder: f}
	text, err := f.readFile(skippedFile)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(text, &s.spans) != nil { // Anything may have been skipped.
		s.spans = []skippedSpan{{To: math.MaxUint64}}
	}
	return s, nil
}

// add returns once the damage is noted on disk.
func (s *skippedDamage) add(d *event.Damage) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	added := skippedSpan{Segment: d.From - event.Offset(d.Position), From: d.From, To: d.To}
	inSegment := 0
	for _, known := range s.spans {
		if known.Segment == added.Segment {
			inSegment++
		}
	}
	if inSegment >= maxSkippedPerSegment || slices.Contains(s.spans, added) {
		return nil
	}
	s.spans = append(s.spans, added)
	return s.saveLocked()
}

func (s *skippedDamage) saveLocked() error {
	return s.folder.replaceFile(skippedFile, func(w io.Writer) error { return json.NewEncoder(w).Encode(s.spans) })
}

// SkippedRecordsAreBack reports whether records have turned up where readers were led past damage. It
// forgets those spans and the expired ones, but only in memory: the caller first expires the cursors,
// and then calls SaveSkipped.
func (d *Dir) SkippedRecordsAreBack(events *event.Log, horizon event.Offset) (bool, error) {
	s := d.skipped
	s.mu.Lock()
	defer s.mu.Unlock()
	anyAreBack := false
	var remaining []skippedSpan
	for _, span := range s.spans {
		if span.To <= horizon {
			continue
		}
		isBack, err := events.Contains(event.Span{From: span.From, To: span.To}, func(*event.Event) bool { return true })
		if err != nil {
			return false, err
		}
		if isBack {
			anyAreBack = true
		} else {
			remaining = append(remaining, span)
		}
	}
	s.spans = remaining
	return anyAreBack, nil
}

// SaveSkipped writes down the spans that are still skipped.
func (d *Dir) SaveSkipped() error {
	d.skipped.mu.Lock()
	defer d.skipped.mu.Unlock()
	return d.skipped.saveLocked()
}
