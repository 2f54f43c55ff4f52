package log

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/log/internal/stencil"
)

const packWriteBytes = 256 << 10

// packer writes the compressed form of a raw segment. blocks.go has the layout.
type packer struct {
	raw     io.ReaderAt
	header  header
	rawSize int64
}

// pack reads the raw bytes twice, to learn the stencils and to encode. It returns the size of what it wrote.
func (p packer) pack(f vfs.File) (int64, error) {
	sample := stencil.NewSample(p.rawSize - dataStart)
	if err := p.eachChunk(func(_ int64, chunk []byte) { sample.Offer(chunk) }); err != nil {
		return 0, err
	}
	encoder := sample.Learn()
	stencils := encoder.Append(nil)

	// The first copy of the table is written last, when the blocks' ends are known.
	blocks := blockCount(p.rawSize, blockSize)
	firstBlock := dataStart + blockTableSize(blocks, stencils)
	out := bufio.NewWriterSize(io.NewOffsetWriter(f, firstBlock), packWriteBytes)
	w := blockWriter{out: out, encoder: encoder}
	if err := p.eachChunk(w.addChunk); err != nil {
		return 0, err
	}
	for len(w.ends) < blocks {
		w.endBlock(noChunkStarts)
	}

	table := encodeBlockTable(p.rawSize, w.ends, stencils)
	trailer := slices.Concat(table, table[:tableLeadSize])
	_, _ = out.Write(trailer) // Flush reports the error.
	if err := out.Flush(); err != nil {
		return 0, err
	}
	if _, err := f.WriteAt(slices.Concat(p.header.encode(stencilFormat), table), 0); err != nil {
		return 0, err
	}
	return firstBlock + w.written + int64(len(trailer)), nil
}

// blockWriter encodes chunks, and writes them as blocks.
type blockWriter struct {
	out     *bufio.Writer // It keeps the first error, for Flush to report.
	encoder *stencil.Encoder
	written int64
	ends    []uint32 // Of the blocks that were written.

	firstChunk uint16 // Where the current block's first chunk starts, counted from the block's raw start.
	buf        []byte
}

// addChunk takes the chunk that starts at a file position, which is where the one before it ended.
func (w *blockWriter) addChunk(position int64, chunk []byte) {
	nextBlock := blockStart(len(w.ends) + 1)
	if position >= nextBlock {
		w.endBlock(uint16(position - nextBlock))
	}
	w.encoder.Add(chunk)
}

// endBlock writes the current block, and begins one whose first chunk starts as given.
func (w *blockWriter) endBlock(nextFirstChunk uint16) {
	w.buf = be.AppendUint16(w.buf[:0], w.firstChunk)
	w.buf = w.encoder.AppendGroup(w.buf)
	_, _ = w.out.Write(w.buf)
	w.written += int64(len(w.buf))
	w.ends = append(w.ends, uint32(w.written))
	w.firstChunk = nextFirstChunk
}

// eachChunk cuts all of the segment's bytes into chunks: its frames, and whatever lies between them.
func (p packer) eachChunk(visit func(position int64, chunk []byte)) error {
	buf := make([]byte, stencil.MaxChunk)
	visitDamage := func(from, to int64) error {
		return readInParts(p.raw, from, to, buf, func(position int64, chunk []byte) error {
			visit(position, chunk)
			return nil
		})
	}

	w := newWalker(p.raw, p.header, dataStart, p.rawSize)
	done := int64(dataStart)
	for {
		position, f, err := w.next()
		if err != nil {
			return err
		}
		if f == nil {
			return visitDamage(done, p.rawSize)
		}
		if err := visitDamage(done, position); err != nil {
			return err
		}
		eachChunkOfFrame(f, position, visit)
		done = position + int64(len(f))
	}
}

// eachChunkOfFrame cuts a frame that is too long for one chunk. The short part goes first, since a
// chunk's cells are counted from its end.
func eachChunkOfFrame(f frame, position int64, visit func(position int64, chunk []byte)) {
	for len(f) > 0 {
		size := len(f) % stencil.MaxChunk
		if size == 0 {
			size = stencil.MaxChunk
		}
		visit(position, f[:size])
		f = f[size:]
		position += int64(size)
	}
}

// compare reads the compressed form back, and fails unless it gives the raw bytes.
func (p packer) compare(f vfs.File) error {
	table, err := readBlockTable(f, stencilFormat)
	if err != nil {
		return err
	}
	compressed := &handle{file: f, blocks: table}
	rawBuf := make([]byte, copyBytes)
	unpackedBuf := make([]byte, copyBytes)
	return readInParts(p.raw, dataStart, p.rawSize, rawBuf, func(position int64, raw []byte) error {
		unpacked := unpackedBuf[:len(raw)]
		if err := readPadded(compressed, unpacked, position); err != nil {
			return err
		}
		if !bytes.Equal(unpacked, raw) {
			return fmt.Errorf("the bytes from %d on did not read back as written", position)
		}
		return nil
	})
}
