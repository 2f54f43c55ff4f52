package log

import (
	"errors"
	"fmt"
	"slices"
)

// Read returns the record of the given size at an offset. It uses buf's spare capacity, or grows
// it, and returns buf extended by what it used. An error is a *Damage only if the bytes were read
// and are wrong.
func (l *Log) Read(at Offset, size int, buf []byte) (record, extended []byte, err error) {
	s, h, _, err := l.locate(at)
	switch {
	case err != nil:
		return nil, buf, err
	case s == nil:
		return nil, buf, fmt.Errorf("offset %d is past the end of the log", at)
	case at < s.base:
		h.release()
		return nil, buf, ErrTrimmed
	case s.lost != "":
		return nil, buf, l.damage(s, s.base, s.end, s.lost)
	}
	defer h.release()
	size += frameHeaderSize
	extended = slices.Grow(buf, size)[:len(buf)+size]
	f := frame(extended[len(buf):])
	n, err := h.readFrame(f, int64(at-s.base))
	if err != nil {
		return nil, buf, fmt.Errorf("read %s: %w", l.path(s.name()), err)
	}
	if n < size || f.size() != size || !f.intact(s.salt, at) {
		return nil, buf, l.damage(s, at, at+Offset(size), causeChecksum)
	}
	return f.record()[: size-frameHeaderSize : size-frameHeaderSize], extended, nil
}

// Prefetch announces a Read, and returns at once. Records that lie far apart each miss the
// processor's caches, and announcing them a few reads ahead lets those waits overlap.
func (l *Log) Prefetch(at Offset, size int) {
	if s, _ := l.find(at); s != nil && at >= s.base {
		if h := s.handle.Load(); h != nil {
			h.prefetch(int64(at-s.base), min(frameHeaderSize+size, 1<<10))
		}
	}
}

// Scan visits the records from one offset up to another, in order. The record is valid during the
// call. Bytes that should hold records and do not, trimmed ones included, go to damaged, and the
// scan goes on. An error from visit ends the scan and is returned.
//
// from must be a record's offset, the end of one, or a segment's base.
func (l *Log) Scan(from, to Offset, visit func(at, end Offset, record []byte) error, damaged func(*Damage)) error {
	report := func(d *Damage) {
		if !l.wasDropped(d) {
			damaged(d)
		}
	}
	for from < to {
		s, h, end, err := l.locate(from)
		if err != nil || s == nil {
			return err
		}
		if from < s.base {
			report(l.damage(&segment{header: header{base: s.previous}}, from, s.base, causeMissing))
			from = s.base
		}
		if s.lost != "" {
			report(l.damage(s, s.base, end, s.lost))
		} else {
			err = l.scanSegment(s, h, span{from, min(to, end)}, visit, report)
			h.release()
		}
		if err != nil {
			return err
		}
		from = end
	}
	return nil
}

func (l *Log) scanSegment(s *segment, h *handle, part span, visit func(at, end Offset, record []byte) error, damaged func(*Damage)) error {
	for i, bad := range s.badHeaders {
		if start := s.base + Offset(i*headerSize); bad && start >= part.from {
			damaged(l.damage(s, start, start+headerSize, causeHeaderCopy))
		}
	}
	expected := max(part.from, s.base+dataStart)
	w := newWalker(h, s.header, int64(expected-s.base), int64(part.to-s.base))
	for expected < part.to {
		position, f, err := w.next()
		if err != nil {
			return fmt.Errorf("read %s: %w", l.path(s.name()), err)
		}
		if f == nil {
			damaged(l.damage(s, expected, part.to, causeChecksum))
			break
		}
		at := s.base + Offset(position)
		if at > expected {
			damaged(l.damage(s, expected, at, causeChecksum))
		}
		expected = at + Offset(len(f))
		if f.kind() == recordFrame {
			if err := visit(at, expected, f.record()); err != nil {
				return err
			}
		}
	}
	return nil
}

// locate finds the first segment that ends after an offset, and opens it unless it is lost.
func (l *Log) locate(at Offset) (s *segment, h *handle, end Offset, err error) {
	for {
		if s, end = l.find(at); s == nil || s.lost != "" {
			return s, nil, end, nil
		}
		if h, err = l.acquire(s); !errors.Is(err, errRetired) {
			return s, h, end, err
		}
	}
}
