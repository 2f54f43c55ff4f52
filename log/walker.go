package log

import (
	"hash/crc32"
	"io"
	"slices"
)

const walkerReadBytes = 128 << 10

// walker finds the good frames of one segment in order, stepping byte by byte over whatever else is there.
type walker struct {
	file     io.ReaderAt
	header   header
	position int64
	limit    int64
	written  int64 // The end of the last byte seen that is not zero.

	window      []byte
	windowStart int64
}

func newWalker(file io.ReaderAt, h header, from, limit int64) *walker {
	return &walker{file: file, header: h, position: from, limit: limit, windowStart: from}
}

// next returns the next good frame, which is valid until the call after, or nil at the limit.
func (w *walker) next() (position int64, f frame, err error) {
	for ; ; w.position++ {
		head, err := w.peek(frameHeaderSize)
		if err != nil || len(head) == 0 {
			return 0, nil, err
		}
		if head[0] != 0 {
			w.written = w.position + 1
		} else if w.skipZeros() {
			continue
		}
		if len(head) < frameHeaderSize || !head.plausible(w.position) {
			continue
		}
		size := head.size()
		if f, err = w.peek(size); err != nil {
			return 0, nil, err
		}
		if len(f) == size && f.intact(w.header.salt, w.header.base+Offset(w.position)) {
			position = w.position
			w.position += int64(size)
			w.written = w.position
			return position, f, nil
		}
	}
}

// skipZeros passes a run of zeros up to the last position at which no frame can start: a checksum
// may be zero, but the kind after it is not.
func (w *walker) skipZeros() bool {
	rest, zeros := w.window[w.position-w.windowStart:], 0
	for zeros+8 <= len(rest) && be.Uint64(rest[zeros:]) == 0 {
		zeros += 8
	}
	w.position += int64(max(0, zeros-1-crc32.Size))
	return zeros > 0
}

// peek returns n bytes at the position, or fewer at the limit or the file's end.
func (w *walker) peek(n int) (frame, error) {
	n = int(max(0, min(int64(n), w.limit-w.position)))
	skip := int(w.position - w.windowStart)
	if skip+n > len(w.window) {
		want := int(min(int64(n+walkerReadBytes), w.limit-w.position))
		w.window = slices.Grow(w.window[:0], want)[:want]
		got, err := readAt(w.file, w.window, w.position)
		if err != nil {
			return nil, err
		}
		if got < want {
			w.limit = w.position + int64(got)
		}
		w.window, w.windowStart, skip, n = w.window[:got], w.position, 0, min(n, got)
	}
	if n == 0 {
		return nil, nil
	}
	return w.window[skip : skip+n], nil
}
