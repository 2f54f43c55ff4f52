package log

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
)

// copyBytes is the size of the buffer through which a segment's bytes are copied or compared.
const copyBytes = 64 << 10

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// appendChecksum appends the checksum of all of b.
func appendChecksum(b []byte) []byte { return be.AppendUint32(b, crc32.Checksum(b, castagnoli)) }

// cutChecksum takes off what appendChecksum added, and reports whether it matches the rest.
func cutChecksum(b []byte) (body []byte, ok bool) {
	if len(b) < crc32.Size {
		return nil, false
	}
	body = b[:len(b)-crc32.Size]
	return body, crc32.Checksum(body, castagnoli) == be.Uint32(b[len(body):])
}

// readAt reads as much of b as the file has. The file's end is no error here: callers judge it.
func readAt(f io.ReaderAt, b []byte, position int64) (int, error) {
	n, err := f.ReadAt(b, position)
	if errors.Is(err, io.EOF) {
		return n, nil
	}
	return n, err
}

// readPadded fills b, with zeros for what lies past the file's end.
func readPadded(f io.ReaderAt, b []byte, position int64) error {
	n, err := readAt(f, b, position)
	clear(b[n:])
	return err
}

// readInParts visits the bytes between two file positions, as many at a time as buf takes. What
// lies past the file's end reads as zeros.
func readInParts(f io.ReaderAt, from, to int64, buf []byte, visit func(position int64, part []byte) error) error {
	for position := from; position < to; position += int64(len(buf)) {
		part := buf[:min(int64(len(buf)), to-position)]
		if err := readPadded(f, part, position); err != nil {
			return err
		}
		if err := visit(position, part); err != nil {
			return err
		}
	}
	return nil
}
