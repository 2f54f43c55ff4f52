package log

import (
	"io"
	"sync"

	"github.com/beacon/beacon/log/internal/stencil"
)

// A compressed segment:
//
//	| header | header | table | block | block | ... | table | the table's first 8 bytes |
//
//	block:  | where its first chunk starts (2) | group of chunks |
//
// The raw bytes are cut into chunks, which are whole frames wherever that is possible. Block i has
// the chunks that start in the blockSize raw bytes from blockStart(i), and counts from there. So a
// block's last chunk usually reaches into the raw bytes of the next block.
const (
	blockSize       = stencil.MaxChunk // So a chunk starts in every block, but perhaps the last.
	blockHeaderSize = 2
	noChunkStarts   = blockSize // Is in the header of a block that has no chunk.
)

// blockAt returns the number of the block whose raw bytes include a file position.
func blockAt(position int64) int { return int((position - dataStart) / blockSize) }

// blockStart returns the file position at which a block's raw bytes start.
func blockStart(number int) int64 { return dataStart + int64(number)*blockSize }

// block is a block that has been fetched.
type block struct {
	number     int
	firstChunk int64  // The file position at which its first chunk starts.
	group      []byte // Its chunks, as package stencil encodes them.
}

// fetchFunc returns bytes of the compressed file, or fewer at its end. They are valid until the next call.
type fetchFunc func(position int64, size int) ([]byte, error)

var packedBlocks = sync.Pool{New: func() any { return new([maxPackedSize]byte) }}

// readAt reads raw bytes from the compressed file f, as an io.ReaderAt does. What does not decode
// reads as zeros, which the frames' checksums then show up as damage.
func (t *blockTable) readAt(f io.ReaderAt, b []byte, position int64) (int, error) {
	if !t.covers(position, 1) {
		return 0, io.EOF
	}
	n := int(min(int64(len(b)), t.rawSize-position))
	if err := t.unpackFile(f, b[:n], position); err != nil {
		return 0, err
	}
	if n < len(b) {
		return n, io.EOF
	}
	return n, nil
}

// unpackFile fills b with raw bytes that the table covers, using ordinary reads.
func (t *blockTable) unpackFile(f io.ReaderAt, b []byte, position int64) error {
	if t.stencils == nil {
		return t.unpackZstd(f, b, position)
	}
	packed := packedBlocks.Get().(*[maxPackedSize]byte)
	defer packedBlocks.Put(packed)
	return t.unpack(b, position, func(start int64, size int) ([]byte, error) {
		n, err := readAt(f, packed[:size], start)
		return packed[:n], err
	})
}

// unpack fills b with raw bytes that the table covers.
func (t *blockTable) unpack(b []byte, position int64, fetch fetchFunc) error {
	current, err := t.fetchBlock(blockAt(position), fetch)
	if err != nil {
		return err
	}
	if position < current.firstChunk && current.number > 0 {
		// The first byte is in the last chunk of the block before.
		current, err = t.fetchBlock(current.number-1, fetch)
		if err != nil {
			return err
		}
	}
	for {
		n := t.decodeBlock(current, b, position)
		b = b[n:]
		position += int64(n)
		if len(b) == 0 {
			return nil
		}
		if current.number+1 == t.blockCount() {
			clear(b) // The last block is damaged, and gave too little.
			return nil
		}
		current, err = t.fetchBlock(current.number+1, fetch)
		if err != nil {
			return err
		}
	}
}

func (t *blockTable) fetchBlock(number int, fetch fetchFunc) (block, error) {
	packed, err := fetch(t.extent(number))
	if err != nil {
		return block{}, err
	}
	if len(packed) < blockHeaderSize {
		return block{number: number, firstChunk: blockStart(number) + noChunkStarts}, nil
	}
	firstChunk := blockStart(number) + int64(min(be.Uint16(packed), noChunkStarts))
	return block{number: number, firstChunk: firstChunk, group: packed[blockHeaderSize:]}, nil
}

// decodeBlock fills the start of b with the raw bytes from a file position up to the end of the
// block's last chunk, and returns how many there were.
func (t *blockTable) decodeBlock(source block, b []byte, position int64) int {
	// A damaged block can claim any number of bytes, and must not take those of the blocks after it.
	// A good one stays within this, since its last chunk starts before the next block does.
	limit := blockStart(source.number+1) + stencil.MaxChunk
	b = b[:min(int64(len(b)), limit-position)]

	// If the block before was damaged and gave too little, zeros make up for that.
	gap := 0
	if position < source.firstChunk {
		gap = int(min(source.firstChunk-position, int64(len(b))))
		clear(b[:gap])
	}
	skip := int(max(0, position-source.firstChunk))
	return gap + t.stencils.Read(source.group, skip, b[gap:])
}
