package log

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

// Read returns the record of the given size at an offset. It uses buf's spare capacity, or grows
// it, and returns buf extended by what it used. An error is a *Damage only if the bytes were read
// and are wrong.
func (l *Log) Read(at Offset, size int, buf []byte) (record, extended []byte, err error) {
	s, h, _, err := l.locate(at)
	if err != nil {
		return nil, buf, err
	}
	defer h.release()
	switch {
	case s == nil:
		return nil, buf, fmt.Errorf("offset %d is past the end of the log", at)
	case at < s.base:
		return nil, buf, ErrTrimmed
	case s.isLost():
		return nil, buf, l.lostDamage(s)
	}

	frameSize := frameHeaderSize + size
	extended = slices.Grow(buf, frameSize)[:len(buf)+frameSize]
	f := frame(extended[len(buf):])
	n, err := h.readFrame(f, s.positionOf(at))
	if err != nil {
		return nil, buf, fmt.Errorf("read %s: %w", l.segmentPath(s), err)
	}
	whole := n == frameSize && f.size() == frameSize
	if !whole || !f.intact(s.salt, at) {
		return nil, buf, l.newDamage(s, Span{From: at, To: at + Offset(frameSize)}, causeChecksum)
	}
	return slices.Clip(f.record()), extended, nil
}

// ReadUnsized is Read for a caller that knows only the record's offset. The span of a *Damage is then
// a guess, since the size that the frame states may be what is wrong.
func (l *Log) ReadUnsized(at Offset, buf []byte) (record, extended []byte, err error) {
	size, err := l.statedSize(at)
	if err != nil {
		return nil, buf, err
	}
	return l.Read(at, size, buf)
}

// statedSize is the size of a record by its frame's header, which is not checked. It is zero if there
// is no such header, and Read then says why.
func (l *Log) statedSize(at Offset) (int, error) {
	s, h, _, err := l.locate(at)
	if err != nil {
		return 0, err
	}
	defer h.release()
	if h == nil || at < s.base {
		return 0, nil
	}
	head := make(frame, frameHeaderSize)
	n, err := readAt(h, head, s.positionOf(at))
	if err != nil {
		return 0, fmt.Errorf("read %s: %w", l.segmentPath(s), err)
	}
	if n < frameHeaderSize || !head.plausible(s.positionOf(at)) {
		return 0, nil
	}
	return head.size() - frameHeaderSize, nil
}

// maxPrefetchBytes is enough for a usual record. In a longer one the processor reads ahead by itself.
const maxPrefetchBytes = 1 << 10

// Prefetch announces a Read, and returns at once. Records that lie far apart each miss the
// processor's caches, and announcing them a few reads ahead lets those waits overlap.
// BenchmarkRead pays for it: compare prefetch=4 with prefetch=0.
func (l *Log) Prefetch(at Offset, size int) {
	s, _ := l.find(at)
	if s == nil || at < s.base {
		return
	}
	if h := s.handle.Load(); h != nil {
		h.prefetch(s.positionOf(at), min(frameHeaderSize+size, maxPrefetchBytes))
	}
}

// CopyRaw writes one segment's bytes between two offsets to w, as they were before any
// compression and without checking them. What a truncated file lacks is written as zeros.
func (l *Log) CopyRaw(w io.Writer, from, to Offset) error {
	s, h, end, err := l.locate(from)
	if err != nil {
		return err
	}
	defer h.release()
	if h == nil || from < s.firstFrame() || to > end {
		return fmt.Errorf("no readable segment holds log offsets %d to %d", from, to)
	}
	buf := make([]byte, copyBytes)
	return readInParts(h, s.positionOf(from), s.positionOf(to), buf, func(_ int64, part []byte) error {
		_, err := w.Write(part)
		return err
	})
}

// locate is find, and also acquires the segment's handle, which the caller releases. The handle is
// nil if there is no such segment, or it is lost.
func (l *Log) locate(at Offset) (*segment, *handle, Offset, error) {
	for {
		s, end := l.find(at)
		if s == nil || s.isLost() {
			return s, nil, end, nil
		}
		h, err := l.acquire(s)
		if errors.Is(err, errRetired) {
			continue // The catalog already has what replaced it.
		}
		return s, h, end, err
	}
}
