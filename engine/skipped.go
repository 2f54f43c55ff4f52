package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
)

// maxSkippedPerSegment bounds the syncs that a ruined segment costs. What is put back is whole files.
const maxSkippedPerSegment = 16

// skippedDamage remembers across restarts where readers have been led past damage. If records turn up
// there again, as when a segment is put back, those readers' cursors would skip them for good.
type skippedDamage struct {
	dir *directory

	mu        sync.Mutex
	stretches []skippedStretch
}

// skippedStretch is an entry of skippedFile.
type skippedStretch struct {
	Segment Offset `json:"segment"`
	From    Offset `json:"from"`
	To      Offset `json:"to"`
}

func loadSkippedDamage(dir *directory) (*skippedDamage, error) {
	s := &skippedDamage{dir: dir}
	b, err := dir.readFile(skippedFile)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(b, &s.stretches) != nil { // Anything may have been skipped.
		s.stretches = []skippedStretch{{To: ^Offset(0)}}
	}
	return s, nil
}

// add returns once the damage is noted on disk.
func (s *skippedDamage) add(d *Damage) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	added := skippedStretch{Segment: d.From - Offset(d.Position), From: d.From, To: d.To}
	inSegment := 0
	for _, known := range s.stretches {
		if known.Segment == added.Segment {
			inSegment++
		}
	}
	if inSegment >= maxSkippedPerSegment || slices.Contains(s.stretches, added) {
		return nil
	}
	s.stretches = append(s.stretches, added)
	return s.saveLocked()
}

func (s *skippedDamage) save() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.saveLocked()
}

func (s *skippedDamage) saveLocked() error {
	return s.dir.replaceFile(skippedFile, func(w io.Writer) error { return json.NewEncoder(w).Encode(s.stretches) })
}

// forgetMended drops the stretches that have expired or hold records again, and reports whether any
// of the second kind was among them. It saves nothing.
func (s *skippedDamage) forgetMended(events *eventLog, horizon Offset) (mended bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var remaining []skippedStretch
	for _, stretch := range s.stretches {
		if stretch.To <= horizon {
			continue
		}
		err := events.scan(span{stretch.From, stretch.To}, func(*Event, Offset) error { return errStopScan }, func(*Damage) {})
		switch {
		case errors.Is(err, errStopScan):
			mended = true
		case err != nil:
			return false, err
		default:
			remaining = append(remaining, stretch)
		}
	}
	s.stretches = remaining
	return mended, nil
}

// recoverMended comes before the index is opened, which may lack the records that are back.
func (e *Engine) recoverMended(ctx context.Context) error {
	if e.opts.ReadOnly || e.member != nil {
		return nil
	}
	mended, err := e.events.skipped.forgetMended(e.events, e.projection.horizon())
	if err != nil || !mended {
		return err
	}
	e.opts.Logger.Warn("records that were damaged are back; rebuilding the index and expiring all cursors, so that no device misses them")
	if err := e.resetAndRebuild(ctx); err != nil {
		return fmt.Errorf("take up the records that are back: %w", err)
	}
	return e.events.skipped.save()
}
