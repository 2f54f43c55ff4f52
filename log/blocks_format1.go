package log

import (
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// Compressed segments of format 1 are read, but no longer written. Their table is
//
//	| raw length (8) | end of each block (4 each) | CRC-32C (4) |
//
// and block i is one zstd frame with the raw bytes from dataStart + i*zstdBlockSize.
const (
	zstdBlockSize = 16 << 10
	maxZstdFrame  = 2 * zstdBlockSize
)

func zstdTableSize(rawLength uint64) uint64 {
	return uint64(8 + 4*blockCount(rawLength, zstdBlockSize) + crc32.Size)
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
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxZstdFrame))
	return &unpacker{decoder: decoder, raw: make([]byte, zstdBlockSize, maxZstdFrame)}
}}

// unpackZstd fills b with raw bytes.
func (t *blockTable) unpackZstd(f io.ReaderAt, b []byte, position int64) error {
	u := unpackers.Get().(*unpacker)
	defer unpackers.Put(u)
	for done := 0; done < len(b); {
		at := position - dataStart + int64(done)
		if err := u.load(f, t, int(at/zstdBlockSize)); err != nil {
			return err
		}
		done += copy(b[done:], u.raw[at%zstdBlockSize:])
	}
	return nil
}

func (u *unpacker) load(f io.ReaderAt, t *blockTable, block int) error {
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
	u.raw = u.raw[:min(zstdBlockSize, t.length-dataStart-int64(block)*zstdBlockSize)]
	if raw, err := u.decoder.DecodeAll(u.packed[:n], u.raw[:0]); err != nil || len(raw) != len(u.raw) {
		clear(u.raw)
	} else {
		u.raw = raw
	}
	u.table, u.block = t, block
	return nil
}
