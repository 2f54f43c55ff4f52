package log

import (
	"hash/crc32"
	"io"
	"slices"
)

const walkerReadBytes = 128 << 10

// walker finds the good frames of one segment in order, stepping byte by byte over whatever else is there.
type walker struct {
	file       io.ReaderAt
	header     header
	position   int64 // Where the search for the next frame starts.
	limit      int64 // Where the walk ends. It moves back if the file turns out to be shorter.
	nonZeroEnd int64 // The end of the last frame or byte passed, not counting zeros outside frames.

	window      []byte // The bytes that were read last.
	windowStart int64
}

func newWalker(file io.ReaderAt, h header, from, limit int64) *walker {
	return &walker{file: file, header: h, position: from, limit: limit, windowStart: from}
}

// next returns the next good frame and its file position, or a nil frame at the limit. The frame is
// valid until the call after.
func (w *walker) next() (int64, frame, error) {
	for w.position < w.limit {
		f, err := w.frameHere()
		if err != nil {
			return 0, nil, err
		}
		if f == nil {
			w.skipNonFrame()
			continue
		}
		start := w.position
		w.position += int64(len(f))
		w.nonZeroEnd = w.position
		return start, f, nil
	}
	return 0, nil, nil
}

// endOfUnbrokenFrames returns the file position up to which good frames follow each other without a
// gap, from where the walker is.
func (w *walker) endOfUnbrokenFrames() (int64, error) {
	for {
		f, err := w.frameHere()
		if err != nil || f == nil {
			return w.position, err
		}
		w.position += int64(len(f))
	}
}

// frameHere returns the good frame that starts at the walker's position, or nil.
func (w *walker) frameHere() (frame, error) {
	head, err := w.peek(frameHeaderSize)
	if err != nil {
		return nil, err
	}
	if len(head) < frameHeaderSize || !head.plausible(w.position) {
		return nil, nil
	}
	size := head.size()
	f, err := w.peek(size)
	if err != nil {
		return nil, err
	}
	if len(f) < size || !f.intact(w.header.salt, w.header.offsetAt(w.position)) {
		return nil, nil
	}
	return f, nil
}

// skipNonFrame moves on from a position at which frameHere found nothing. It passes a run of zeros a
// word at a time, which BenchmarkOpenAfterAKill pays for.
func (w *walker) skipNonFrame() {
	const wordSize = 8
	rest := w.window[w.position-w.windowStart:]
	if len(rest) > 0 && rest[0] != 0 {
		w.nonZeroEnd = w.position + 1
	}
	zeros := 0
	for zeros+wordSize <= len(rest) && be.Uint64(rest[zeros:]) == 0 {
		zeros += wordSize
	}
	// A frame may start within the last zeros: its checksum can be zero, though its kind cannot.
	w.position += int64(max(1, zeros-crc32.Size))
}

// peek returns n bytes from the walker's position, or fewer at the limit or the file's end.
func (w *walker) peek(n int) (frame, error) {
	end := min(w.position+int64(n), w.limit)
	if end <= w.position {
		return nil, nil
	}
	if end > w.windowStart+int64(len(w.window)) {
		if err := w.readWindow(n + walkerReadBytes); err != nil {
			return nil, err
		}
		end = min(end, w.limit)
	}
	return w.window[w.position-w.windowStart : end-w.windowStart], nil
}

// readWindow reads up to size bytes from the walker's position.
func (w *walker) readWindow(size int) error {
	size = int(min(int64(size), w.limit-w.position))
	buf := slices.Grow(w.window[:0], size)[:size]
	n, err := readAt(w.file, buf, w.position)
	if err != nil {
		return err
	}
	if n < size {
		w.limit = w.position + int64(n)
	}
	w.window = buf[:n]
	w.windowStart = w.position
	return nil
}
