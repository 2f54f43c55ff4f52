package log

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/beacon/beacon/internal/binread"
)

// A segment's header:
//
//	| magic (8) | format (2) | base (8) | previous base (8) | epoch (8) | salt (8) | state (2 + n) | zeros | CRC-32C (4) |
const (
	magic = "BEACONLG"

	// Each copy of the header has a disk block to itself, since no frame can be checked without one.
	headerSize   = 4096
	headerCopies = 2
	dataStart    = headerCopies * headerSize // The file position of a segment's first frame.

	headerFieldsSize = len(magic) + 2 + 4*8 + 2 // All that comes before the state's bytes.
	maxStateSize     = headerSize - headerFieldsSize - crc32.Size
)

// format is the version of a segment's layout. The versions differ only in how a segment is compressed.
type format uint16

const (
	rawFormat     format = 1 // Of every raw segment.
	zstdFormat    format = 1 // Of a compressed segment that blocks_format1.go reads.
	stencilFormat format = 2 // Of a compressed segment that pack.go writes.
	newestFormat         = stencilFormat
)

type header struct {
	base     Offset
	previous Offset // The base of the segment before, which shows when that one is missing.
	epoch    Epoch
	salt     uint64 // Seeds each frame's checksum. Senders never learn it.
	state    []byte
}

// firstFrame is the offset at which the segment's frames start.
func (h *header) firstFrame() Offset { return h.base + dataStart }

// positionOf turns an offset in the segment into a file position.
func (h *header) positionOf(at Offset) int64 { return int64(at - h.base) }

// offsetAt turns a file position into an offset.
func (h *header) offsetAt(position int64) Offset { return h.base + Offset(position) }

// cloneState never returns nil, which is the state only of a segment that is lost.
func cloneState(state []byte) []byte { return append([]byte{}, state...) }

// encode returns every copy of the header.
func (h *header) encode(version format) []byte {
	b := make([]byte, 0, headerSize)
	b = append(b, magic...)
	b = be.AppendUint16(b, uint16(version))
	b = be.AppendUint64(b, uint64(h.base))
	b = h.appendFields(b)
	padded := b[:headerSize-crc32.Size]
	return bytes.Repeat(appendChecksum(padded), headerCopies)
}

// appendFields appends the fields after the base. A piece that begins a segment has them too.
func (h *header) appendFields(b []byte) []byte {
	b = be.AppendUint64(b, uint64(h.previous))
	b = be.AppendUint64(b, uint64(h.epoch))
	b = be.AppendUint64(b, h.salt)
	b = be.AppendUint16(b, uint16(len(h.state)))
	return append(b, h.state...)
}

// readHeaderFields reads what appendFields wrote. It fails the reader if no header can have those values.
func readHeaderFields(r *binread.Reader, base Offset) header {
	h := header{base: base}
	h.previous = Offset(r.Uint64())
	h.epoch = Epoch(r.Uint64())
	h.salt = r.Uint64()
	stateSize := int(r.Uint16())
	if h.previous > base || stateSize > maxStateSize {
		r.Fail()
		return header{}
	}
	h.state = cloneState(r.Take(stateSize))
	return h
}

var errBadHeader = errors.New("bad segment header")

// decodeHeader decodes one copy of the header of the segment that is named after base.
func decodeHeader(b []byte, base Offset) (header, format, error) {
	body, ok := cutChecksum(b)
	if !ok {
		return header{}, 0, errBadHeader
	}
	r := binread.New(body)
	statedMagic := string(r.Take(len(magic)))
	if statedMagic != magic {
		return header{}, 0, errBadHeader
	}
	version := format(r.Uint16())
	if version > newestFormat {
		return header{}, 0, fmt.Errorf("segment format %d: %w", version, ErrNewerFormat)
	}
	statedBase := Offset(r.Uint64())
	h := readHeaderFields(&r, base)
	if r.Failed() || statedBase != base {
		return header{}, 0, errBadHeader
	}
	return h, version, nil
}

// readHeader fills in a new segment's header from any good copy, and notes the bad ones. If none is
// good the segment is lost, which is no error.
func (s *segment) readHeader(f io.ReaderAt) error {
	copies := make([]byte, dataStart)
	if _, err := readAt(f, copies, 0); err != nil {
		return err
	}
	s.lost = causeHeaders
	for i := range headerCopies {
		h, version, err := decodeHeader(copies[i*headerSize:(i+1)*headerSize], s.base)
		if errors.Is(err, errBadHeader) {
			s.badHeaders[i] = true
			continue
		}
		if err != nil {
			return err
		}
		s.header = h
		s.format = version
		s.lost = notLost
	}
	return nil
}

// headerCopy returns the offsets that one copy of the header takes.
func (h *header) headerCopy(i int) Span {
	from := h.base + Offset(i*headerSize)
	return Span{From: from, To: from + headerSize}
}

func (h *header) equal(other *header) bool {
	return bytes.Equal(h.encode(rawFormat), other.encode(rawFormat))
}
