package log

import (
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/log/internal/stencil"
)

// A compressed segment:
//
//	| header | header | table | block | block | ... | table | the table's first 8 bytes |
//
//	table:  | its own size (8) | raw length (8) | end of each block (4 each) | stencils | CRC-32C (4) |
//	block:  | where its first chunk starts (2) | group of chunks |
//
// The raw bytes are cut into chunks, which are whole frames wherever that is possible. Block i has
// the chunks that start in the blockSize bytes from dataStart + i*blockSize, and counts from there.
const (
	blockSize     = stencil.MaxChunk // So a chunk starts in every block, but perhaps the last.
	maxPackedSize = 8 * blockSize
	maxRawLength  = 1 << 32
)

type blockTable struct {
	length     int64 // Of the raw segment.
	firstBlock int64
	ends       []byte       // As in the file, counted from firstBlock.
	stencils   *stencil.Set // Nil in format 1.
}

func blockCount(rawLength uint64, size int64) int64 {
	return (max(0, int64(min(rawLength, maxRawLength))-dataStart) + size - 1) / size
}

func encodeBlockTable(length int64, ends, stencils []byte) []byte {
	b := be.AppendUint64(nil, uint64(16+len(ends)+len(stencils)+crc32.Size))
	return appendChecksum(slices.Concat(be.AppendUint64(b, uint64(length)), ends, stencils))
}

// decodeBlockTable returns nil for a bad table.
func decodeBlockTable(b []byte, format uint16) *blockTable {
	if !checksumHolds(b) {
		return nil
	}
	t := &blockTable{firstBlock: dataStart + int64(len(b))}
	b = b[:len(b)-crc32.Size]
	if format == firstFormat {
		t.length, t.ends = int64(min(be.Uint64(b), maxRawLength)), b[8:]
		return t
	}
	if len(b) < 16 {
		return nil
	}
	t.length, b = int64(min(be.Uint64(b[8:]), maxRawLength)), b[16:]
	n := min(4*blockCount(uint64(t.length), blockSize), int64(len(b)))
	if t.ends, t.stencils = b[:n], stencil.Parse(b[n:]); t.stencils == nil {
		return nil
	}
	return t
}

// readBlockTable reads either copy. If both are bad the table is empty, and every read finds damage.
func readBlockTable(f vfs.File, format uint16) (*blockTable, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	const maxTableSize = 8 << 20
	for i, leadAt := range []int64{dataStart, max(0, info.Size()-8)} {
		b := make([]byte, 8)
		if _, err := readAt(f, b, leadAt); err != nil {
			return nil, err
		}
		size := be.Uint64(b)
		if format == firstFormat {
			size = zstdTableSize(size)
		}
		if size > maxTableSize {
			continue
		}
		b = make([]byte, size)
		if _, err := readAt(f, b, max(0, leadAt-int64(i*len(b)))); err != nil {
			return nil, err
		}
		if t := decodeBlockTable(b, format); t != nil {
			return t, nil
		}
	}
	return &blockTable{}, nil
}

// extent says where in the file a block lies.
func (t *blockTable) extent(block int) (position int64, size int) {
	var start uint32
	if block > 0 {
		start = be.Uint32(t.ends[4*block-4:])
	}
	return t.firstBlock + int64(start), int(min(be.Uint32(t.ends[4*block:])-start, maxPackedSize))
}

func (t *blockTable) holds(position int64, size int) bool {
	return position >= dataStart && position+int64(size) <= t.length
}

var packedBlocks = sync.Pool{New: func() any { return new([maxPackedSize]byte) }}

// readAt reads raw bytes. What does not decode reads as zeros, which the frames' checksums then
// show up as damage.
func (t *blockTable) readAt(f io.ReaderAt, b []byte, position int64) (n int, err error) {
	if !t.holds(position, 1) {
		return 0, io.EOF
	}
	n = int(min(int64(len(b)), t.length-position))
	if t.stencils == nil {
		err = t.unpackZstd(f, b[:n], position)
	} else {
		packed := packedBlocks.Get().(*[maxPackedSize]byte)
		defer packedBlocks.Put(packed)
		err = t.unpack(b[:n], position, func(start int64, size int) ([]byte, error) {
			got, err := readAt(f, packed[:size], start)
			return packed[:got], err
		})
	}
	if err != nil {
		return 0, err
	} else if n < len(b) {
		return n, io.EOF
	}
	return n, nil
}

// unpack fills b with raw bytes that the table holds. fetch gives a stretch of the file.
func (t *blockTable) unpack(b []byte, position int64, fetch func(position int64, size int) ([]byte, error)) error {
	load := func(block int) (start int64, group []byte, err error) {
		packed, err := fetch(t.extent(block))
		if start = dataStart + int64(block)*blockSize; len(packed) < 2 {
			return start + blockSize, nil, err
		}
		return start + int64(min(be.Uint16(packed), blockSize)), packed[2:], err
	}
	take := func(start int64, group []byte) {
		if gap := int(min(start-position, int64(len(b)))); gap > 0 {
			clear(b[:gap])
			b, position = b[gap:], position+int64(gap)
		}
		if len(b) > 0 {
			n := t.stencils.Read(group, int(position-start), b)
			b, position = b[n:], position+int64(n)
		}
	}

	block := int((position - dataStart) / blockSize)
	start, group, err := load(block)
	if err == nil && start > position && block > 0 { // The byte is in the last chunk of the block before.
		block--
		start, group, err = load(block)
	}
	for err == nil {
		take(start, group)
		if block++; len(b) == 0 || 4*block == len(t.ends) {
			clear(b)
			break
		}
		start, group, err = load(block)
	}
	return err
}
