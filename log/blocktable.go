package log

import (
	"hash/crc32"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/internal/binread"
	"github.com/beacon/beacon/log/internal/stencil"
)

// The table of a compressed segment:
//
//	| its own size (8) | raw size (8) | end of each block (4 each) | stencils | CRC-32C (4) |
//
// Its first 8 bytes, the lead, say how long it is. They are repeated at the very end of the file, so
// that the second copy of the table can be found without the first.
const (
	tableLeadSize = 8
	blockEndSize  = 4

	// These bound what a damaged table can make a reader allocate.
	maxTableSize  = 8 << 20
	maxRawSize    = 1 << 32
	maxPackedSize = 8 * blockSize
)

// blockTable says where the blocks of a compressed segment lie, and how to decode them.
type blockTable struct {
	rawSize    int64
	firstBlock int64        // Where the blocks start in the compressed file.
	ends       []byte       // As in the file, counted from firstBlock.
	stencils   *stencil.Set // Nil in format 1.
}

// blockCount is the number of blocks of the given size that a raw segment's frames take.
func blockCount(rawSize, bytesPerBlock int64) int {
	frameBytes := max(0, rawSize-dataStart)
	return int((frameBytes + bytesPerBlock - 1) / bytesPerBlock)
}

func boundedRawSize(stated uint64) int64 { return int64(min(stated, maxRawSize)) }

func blockTableSize(blocks int, stencils []byte) int64 {
	return int64(tableLeadSize + 8 + blocks*blockEndSize + len(stencils) + crc32.Size)
}

func encodeBlockTable(rawSize int64, ends []uint32, stencils []byte) []byte {
	b := be.AppendUint64(nil, uint64(blockTableSize(len(ends), stencils)))
	b = be.AppendUint64(b, uint64(rawSize))
	for _, end := range ends {
		b = be.AppendUint32(b, end)
	}
	b = append(b, stencils...)
	return appendChecksum(b)
}

// decodeBlockTable returns nil for a bad table. The table shares b's memory.
func decodeBlockTable(b []byte, version format) *blockTable {
	body, ok := cutChecksum(b)
	if !ok {
		return nil
	}
	r := binread.New(body)
	t := &blockTable{firstBlock: dataStart + int64(len(b))}
	if version == zstdFormat {
		t.rawSize = boundedRawSize(r.Uint64())
		t.ends = r.Take(blockEndSize * blockCount(t.rawSize, zstdBlockSize))
		if !r.Done() {
			return nil
		}
		return t
	}
	r.Take(tableLeadSize)
	t.rawSize = boundedRawSize(r.Uint64())
	t.ends = r.Take(blockEndSize * blockCount(t.rawSize, blockSize))
	t.stencils = stencil.Parse(r.Peek())
	if r.Failed() || t.stencils == nil {
		return nil
	}
	return t
}

// readBlockTable reads either copy. If both are bad the table is empty, and every read finds damage.
func readBlockTable(f vfs.File, version format) (*blockTable, error) {
	stat, err := statFile(f)
	if err != nil {
		return nil, err
	}

	size, err := readTableSize(f, dataStart, version)
	if err != nil {
		return nil, err
	}
	first, err := readTableCopy(f, dataStart, size, version)
	if err != nil || first != nil {
		return first, err
	}

	lastLead := max(0, stat.size-tableLeadSize)
	size, err = readTableSize(f, lastLead, version)
	if err != nil {
		return nil, err
	}
	second, err := readTableCopy(f, max(0, lastLead-size), size, version)
	if err != nil || second != nil {
		return second, err
	}
	return &blockTable{}, nil
}

// readTableSize reads a lead, and returns the size of its table, or zero if no table can have that size.
func readTableSize(f io.ReaderAt, position int64, version format) (int64, error) {
	lead := make([]byte, tableLeadSize)
	if _, err := readAt(f, lead, position); err != nil {
		return 0, err
	}
	size := be.Uint64(lead)
	if version == zstdFormat {
		size = zstdTableSize(boundedRawSize(be.Uint64(lead)))
	}
	if size > maxTableSize {
		return 0, nil
	}
	return int64(size), nil
}

// readTableCopy returns nil if the copy is bad.
func readTableCopy(f io.ReaderAt, position, size int64, version format) (*blockTable, error) {
	b := make([]byte, size)
	if _, err := readAt(f, b, position); err != nil {
		return nil, err
	}
	return decodeBlockTable(b, version), nil
}

func (t *blockTable) blockCount() int { return len(t.ends) / blockEndSize }

// extent says where a block lies in the compressed file.
func (t *blockTable) extent(block int) (position int64, size int) {
	var start uint32
	if block > 0 {
		start = be.Uint32(t.ends[blockEndSize*(block-1):])
	}
	end := be.Uint32(t.ends[blockEndSize*block:])
	return t.firstBlock + int64(start), int(min(end-start, maxPackedSize))
}

// covers reports whether the blocks have all the raw bytes of the given size from a file position.
func (t *blockTable) covers(position int64, size int) bool {
	return position >= dataStart && position+int64(size) <= t.rawSize
}
