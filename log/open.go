package log

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/internal/durable"
	"github.com/beacon/beacon/log/internal/mapped"
)

// Open reads the log in an existing directory. It cuts a torn tail, leaves damage before the tail
// for Scan and Read to report, and makes durable whatever it will serve.
func Open(dir string, opts Options) (*Log, error) {
	l := &Log{dir: dir, opts: opts.withDefaults(), w: writer{epoch: Epoch(random64())}}
	l.publishLocked() // Nobody else has the log yet.
	err := l.loadSegments()
	l.publishLocked()
	if err == nil {
		err = l.loadDropped()
	}
	if err == nil {
		err = l.recoverTail()
	}
	if err == nil && !opts.ReadOnly {
		err = l.notePlace()
	}
	if err != nil {
		_ = l.Close() // Nothing was written.
		return nil, err
	}
	l.noteMapping(mapped.Check())
	return l, nil
}

func (l *Log) loadSegments() error {
	names, err := l.opts.FS.List(l.dir)
	if err != nil {
		return err
	}
	slices.Sort(names)
	for i, name := range names {
		base, compressed, ok := parseSegmentName(name)
		// A compressed segment gets its name only when it is complete, so it replaces the raw one.
		_, replaced := slices.BinarySearch(names[i+1:], segmentName(base, true))
		switch {
		case isTemporary(name):
			if !l.opts.ReadOnly {
				_ = l.opts.FS.Remove(l.path(name)) // It holds nothing, and is overwritten if it stays.
			}
		case ok && replaced:
			l.obsolete = append(l.obsolete, name)
		case ok:
			if err := l.loadSegment(&segment{header: header{base: base}, compressed: compressed}); err != nil {
				return fmt.Errorf("read %s: %w", l.path(name), err)
			}
		}
	}
	return nil
}

// isTemporary reports whether a name is that of a file which the log began and did not finish.
func isTemporary(name string) bool {
	final, unfinished := strings.CutSuffix(name, durable.TemporarySuffix)
	_, _, isSegment := parseSegmentName(final)
	return unfinished && (isSegment || final == droppedName)
}

// loadSegment adds the next file, whose base says where the one before it ends.
func (l *Log) loadSegment(s *segment) error {
	f, err := l.open(l.path(s.name()))
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	s.size, s.id = info.Size(), idOf(info)
	s.end = s.base + Offset(max(s.size, dataStart))
	if err := s.readHeader(f); err != nil {
		return err
	}
	if len(l.segments) > 0 {
		if err := l.endBefore(s); err != nil {
			return err
		}
	}
	l.segments = append(l.segments, s)
	return nil
}

// endBefore ends the last loaded segment where next begins, or else notes that files are missing between them.
func (l *Log) endBefore(next *segment) error {
	last := l.segments[len(l.segments)-1]
	if next.lost != "" || next.previous <= last.base {
		last.setEnd(next.base)
		return nil
	}
	end := last.end
	if last.lost == "" {
		t, err := l.findTail(last)
		if err != nil {
			return err
		}
		end = last.base + Offset(t.end)
	}
	last.setEnd(min(end, next.previous)) // Frames past that are of a refused batch, whose offsets were used again.
	l.segments = append(l.segments, &segment{header: header{base: last.end}, end: next.base, lost: causeMissing})
	return nil
}

func (s *segment) setEnd(end Offset) {
	s.end = end
	if !s.compressed {
		s.size = min(s.size, int64(end-s.base))
	}
}

// cutTo ends the last segment at an offset.
func (l *Log) cutTo(s *segment, end Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.setEnd(end)
	l.publishLocked()
}

// tail is the end of a segment that no later one vouches for, in positions.
type tail struct {
	lastBatch int64 // Where the last batch starts.
	end       int64 // Where its unbroken frames end.
	written   int64 // Where the last byte that is not zero ends.
}

// findTail tells a torn batch from damage. Power loss can tear only the last batch, anywhere in
// it; bad bytes before that batch had been synced, so they are damage and stay in the log.
func (l *Log) findTail(s *segment) (tail, error) {
	h, err := l.acquire(s)
	if err != nil {
		return tail{}, err
	}
	defer h.release()
	// Each frame says where its batch starts, so the end of the file is enough to find the last one.
	length := h.length(s.size)
	from := max(dataStart, length-2*maxZerosAhead)
	t, err := walkToTail(newWalker(h, s.header, from, length))
	if err != nil || t.lastBatch >= from {
		return t, err
	}
	return walkToTail(newWalker(h, s.header, t.lastBatch, length))
}

func walkToTail(w *walker) (tail, error) {
	t := tail{lastBatch: dataStart, end: dataStart}
	for {
		position, f, err := w.next()
		if f == nil {
			t.written = w.written
			return t, err
		}
		if batch := position - f.distance(); batch > t.lastBatch {
			t.lastBatch, t.end = batch, batch
		}
		if position == t.end {
			t.end += int64(len(f))
		}
	}
}

func (l *Log) recoverTail() error {
	if len(l.segments) == 0 {
		return nil
	}
	if s := l.segments[len(l.segments)-1]; s.lost == "" {
		t, err := l.findTail(s)
		if err != nil {
			return fmt.Errorf("read %s: %w", l.path(s.name()), err)
		}
		l.cutTo(s, s.base+Offset(t.end))
		if t.written > t.end {
			l.torn = l.damage(s, s.end, s.base+Offset(t.written), causeTorn)
		}
		if !l.opts.ReadOnly && !s.compressed {
			if err := l.resync(s, t); err != nil {
				return fmt.Errorf("sync the last batch of %s: %w", l.path(s.name()), err)
			}
		}
	}
	if l.opts.ReadOnly {
		return nil
	}
	return durable.SyncDir(l.opts.FS, l.dir)
}

// resync makes the last batch durable: after a kill it may be in the page cache alone. It writes
// the bytes again, because a sync that failed leaves pages marked as clean.
func (l *Log) resync(s *segment, t tail) error {
	f, err := l.opts.FS.OpenReadWrite(l.path(s.name()), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	batch := make([]byte, t.end-t.lastBatch)
	if _, err = readAt(f, batch, t.lastBatch); err == nil && len(batch) > 0 {
		_, err = f.WriteAt(batch, t.lastBatch)
	}
	if err == nil {
		err = f.SyncData()
	}
	return errors.Join(err, f.Close())
}
