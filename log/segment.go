package log

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
)

const (
	formatVersion = 2 // The newest. It differs from the first only in how a segment is compressed.
	firstFormat   = 1
	// Each copy of the header has a disk block to itself, since no frame can be checked without one.
	headerSize   = 4096
	headerCopies = 2
	dataStart    = headerCopies * headerSize
	headerFields = 44
	maxStateSize = headerSize - headerFields - crc32.Size

	rawSuffix        = ".seg"
	compressedSuffix = ".segz"
)

var (
	magic      = []byte("BEACONLG")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	be         = binary.BigEndian
)

type header struct {
	base     Offset
	previous Offset // The base of the segment before, which shows when that one is missing.
	epoch    Epoch
	salt     uint64 // Seeds each frame's checksum. Senders never learn it.
	state    []byte
}

type segment struct {
	header
	lost       string // Why none of it can be read; empty if it can.
	compressed bool
	format     uint16
	badHeaders [headerCopies]bool
	handle     atomic.Pointer[handle] // Changed under Log.mu.

	// Guarded by Log.mu.
	end     Offset
	size    int64
	id      fileID
	retired bool // Trimmed, or replaced by its compressed form.
}

func (s *segment) name() string { return segmentName(s.base, s.compressed) }

func segmentName(base Offset, compressed bool) string {
	if compressed {
		return fmt.Sprintf("%016x%s", uint64(base), compressedSuffix)
	}
	return fmt.Sprintf("%016x%s", uint64(base), rawSuffix)
}

func parseSegmentName(name string) (base Offset, compressed, ok bool) {
	digits, _, _ := strings.Cut(name, ".")
	n, err := strconv.ParseUint(digits, 16, 63)
	base, compressed = Offset(n), strings.HasSuffix(name, compressedSuffix)
	return base, compressed, err == nil && name == segmentName(base, compressed)
}

// encode returns every copy of a raw segment's header.
func (h header) encode() []byte { return h.encodeAs(firstFormat) }

func (h header) encodeAs(format uint16) []byte {
	b := be.AppendUint16(append(make([]byte, 0, headerSize), magic...), format)
	for _, field := range []uint64{uint64(h.base), uint64(h.previous), uint64(h.epoch), h.salt} {
		b = be.AppendUint64(b, field)
	}
	b = append(be.AppendUint16(b, uint16(len(h.state))), h.state...)
	return bytes.Repeat(appendChecksum(b[:headerSize-crc32.Size]), headerCopies)
}

var errBadHeader = errors.New("bad segment header")

func decodeHeader(b []byte, base Offset) (header, error) {
	if !bytes.HasPrefix(b, magic) || !checksumHolds(b) {
		return header{}, errBadHeader
	}
	if version := be.Uint16(b[8:]); version > formatVersion {
		return header{}, fmt.Errorf("segment format %d: %w", version, ErrNewerFormat)
	}
	h := header{
		base: Offset(be.Uint64(b[10:])), previous: Offset(be.Uint64(b[18:])),
		epoch: Epoch(be.Uint64(b[26:])), salt: be.Uint64(b[34:]),
	}
	stateSize := int(be.Uint16(b[42:]))
	if h.base != base || h.previous > base || stateSize > maxStateSize {
		return header{}, errBadHeader
	}
	h.state = bytes.Clone(b[headerFields : headerFields+stateSize])
	return h, nil
}

// readHeader fills in the header from any good copy and notes the bad ones.
func (s *segment) readHeader(f io.ReaderAt) error {
	b := make([]byte, dataStart)
	if _, err := readAt(f, b, 0); err != nil {
		return err
	}
	s.lost = causeHeaders
	for i := range headerCopies {
		switch h, err := decodeHeader(b[i*headerSize:][:headerSize], s.base); {
		case err == nil:
			s.header, s.format, s.lost = h, be.Uint16(b[i*headerSize+len(magic):]), ""
		case errors.Is(err, errBadHeader):
			s.badHeaders[i] = true
		default:
			return err
		}
	}
	return nil
}

// readAt reads as much of b as the file holds. The file's end is no error here: callers judge it.
func readAt(f io.ReaderAt, b []byte, position int64) (int, error) {
	n, err := f.ReadAt(b, position)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

func appendChecksum(b []byte) []byte { return be.AppendUint32(b, crc32.Checksum(b, castagnoli)) }

func checksumHolds(b []byte) bool {
	end := len(b) - crc32.Size
	return end >= 0 && crc32.Checksum(b[:end], castagnoli) == be.Uint32(b[end:])
}
