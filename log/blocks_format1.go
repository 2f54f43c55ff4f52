package log

import (
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// Compressed segments of format 1 are only read. Their table is
//
//	| raw size (8) | end of each block (4 each) | CRC-32C (4) |
//
// and block i is one zstd frame with the raw bytes from dataStart + i*zstdBlockSize.
const (
	zstdBlockSize = 16 << 10
	maxZstdFrame  = 2 * zstdBlockSize
)

func zstdTableSize(rawSize int64) uint64 {
	return uint64(tableLeadSize + blockEndSize*blockCount(rawSize, zstdBlockSize) + crc32.Size)
}

// zstdUnpacker has one decoded block. It remembers which, since a mailbox's Tells and a scan's
// reads often lie in the same.
type zstdUnpacker struct {
	decoder     *zstd.Decoder
	packed, raw []byte
	table       *blockTable // Nil unless raw is a whole block.
	block       int
}

var zstdUnpackers = sync.Pool{New: func() any {
	// The options are constant and valid, so this cannot fail.
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxZstdFrame))
	return &zstdUnpacker{decoder: decoder, raw: make([]byte, zstdBlockSize, maxZstdFrame)}
}}

// unpackZstd fills b with raw bytes that the table covers.
func (t *blockTable) unpackZstd(f io.ReaderAt, b []byte, position int64) error {
	u := zstdUnpackers.Get().(*zstdUnpacker)
	defer zstdUnpackers.Put(u)
	for len(b) > 0 {
		block := int((position - dataStart) / zstdBlockSize)
		inBlock := (position - dataStart) % zstdBlockSize
		if err := u.load(f, t, block); err != nil {
			return err
		}
		n := copy(b, u.raw[inBlock:])
		b = b[n:]
		position += int64(n)
	}
	return nil
}

// load makes u.raw the raw bytes of a block, or as many zeros if the block does not decode.
func (u *zstdUnpacker) load(f io.ReaderAt, t *blockTable, block int) error {
	if u.table == t && u.block == block {
		return nil
	}
	u.table = nil
	start, size := t.extent(block)
	u.packed = slices.Grow(u.packed[:0], size)[:size]
	n, err := readAt(f, u.packed, start)
	if err != nil {
		return err
	}

	rawStart := dataStart + int64(block)*zstdBlockSize
	rawSize := int(min(zstdBlockSize, t.rawSize-rawStart))
	decoded, err := u.decoder.DecodeAll(u.packed[:n], u.raw[:0])
	if err == nil && len(decoded) == rawSize {
		u.raw = decoded
	} else {
		u.raw = u.raw[:rawSize]
		clear(u.raw)
	}
	u.table = t
	u.block = block
	return nil
}
