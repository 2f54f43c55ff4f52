package log

import (
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/klauspost/compress/zstd"
)

// A compressed segment:
//
//	| header | header | table | block | block | ... | table | raw length (8) |
//
//	table:  | raw length (8) | end of each block, from the first one's start (4 each) | CRC-32C (4) |
//
// Block i is one zstd frame with the raw bytes from dataStart + i*blockSize.
const (
	blockSize     = 16 << 10
	maxPackedSize = 2 * blockSize
	maxRawLength  = 1 << 32
)

type blockTable struct {
	length int64 // Of the raw segment.
	ends   []uint32
}

func newBlockTable(length int64) *blockTable {
	return &blockTable{length, make([]uint32, max(0, length-dataStart+blockSize-1)/blockSize)}
}

func (t *blockTable) size() int64       { return 8 + 4*int64(len(t.ends)) + crc32.Size }
func (t *blockTable) firstBlock() int64 { return dataStart + t.size() }

func (t *blockTable) encode() []byte {
	b := be.AppendUint64(nil, uint64(t.length))
	for _, end := range t.ends {
		b = be.AppendUint32(b, end)
	}
	return appendChecksum(b)
}

// readBlockTable reads either copy. If both are bad the table is empty, and every read finds damage.
func readBlockTable(f vfs.File) (*blockTable, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	for i, lengthAt := range []int64{dataStart, max(0, info.Size()-8)} {
		b := make([]byte, 8)
		if _, err := readAt(f, b, lengthAt); err != nil {
			return nil, err
		}
		t := newBlockTable(int64(min(be.Uint64(b), maxRawLength)))
		b = make([]byte, t.size())
		if _, err := readAt(f, b, max(0, lengthAt-int64(i)*t.size())); err != nil {
			return nil, err
		}
		if checksumHolds(b) {
			for i := range t.ends {
				t.ends[i] = be.Uint32(b[8+4*i:])
			}
			return t, nil
		}
	}
	return newBlockTable(0), nil
}

// unpacker holds one decoded block. It remembers which, since a mailbox's Tells and a scan's
// reads often lie in the same.
type unpacker struct {
	decoder     *zstd.Decoder
	packed, raw []byte
	table       *blockTable
	block       int
}

var unpackers = sync.Pool{New: func() any {
	// The options are constant and valid, so this cannot fail.
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxPackedSize))
	return &unpacker{decoder: decoder, raw: make([]byte, blockSize, maxPackedSize)}
}}

// readAt reads raw bytes. A block that does not decode reads as zeros, which the frames'
// checksums then show up as damage.
func (t *blockTable) readAt(f io.ReaderAt, b []byte, position int64) (int, error) {
	u := unpackers.Get().(*unpacker)
	defer unpackers.Put(u)
	for done := 0; done < len(b); {
		at := position + int64(done)
		if at < dataStart || at >= t.length {
			return done, io.EOF
		}
		if err := u.load(f, t, int((at-dataStart)/blockSize)); err != nil {
			return done, err
		}
		done += copy(b[done:], u.raw[(at-dataStart)%blockSize:])
	}
	return len(b), nil
}

func (u *unpacker) load(f io.ReaderAt, t *blockTable, block int) error {
	if u.table == t && u.block == block {
		return nil
	}
	u.table = nil
	var start uint32
	if block > 0 {
		start = t.ends[block-1]
	}
	size := int(min(t.ends[block]-start, maxPackedSize))
	u.packed = slices.Grow(u.packed[:0], size)[:size]
	n, err := readAt(f, u.packed, t.firstBlock()+int64(start))
	if err != nil {
		return err
	}
	u.raw = u.raw[:min(blockSize, t.length-dataStart-int64(block)*blockSize)]
	if raw, err := u.decoder.DecodeAll(u.packed[:n], u.raw[:0]); err != nil || len(raw) != len(u.raw) {
		clear(u.raw)
	} else {
		u.raw = raw
	}
	u.table, u.block = t, block
	return nil
}
