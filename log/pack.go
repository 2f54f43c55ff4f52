package log

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/log/internal/stencil"
)

const copyBytes = 64 << 10

// packer writes the compressed form of a raw segment.
type packer struct {
	raw    io.ReaderAt
	header header
	length int64
}

// pack returns the size of what it wrote.
func (p packer) pack(f vfs.File) (int64, error) {
	sample := stencil.NewSample(p.length - dataStart)
	if err := p.eachChunk(func(_ int64, chunk []byte) { sample.Offer(chunk) }); err != nil {
		return 0, err
	}
	encoder := sample.Learn()
	stencils, ends := encoder.Append(nil), make([]byte, 4*blockCount(uint64(p.length), blockSize))
	firstBlock := dataStart + int64(len(encodeBlockTable(p.length, ends, stencils)))
	out := bufio.NewWriterSize(io.NewOffsetWriter(f, firstBlock), 256<<10)

	block, size, packed := 0, 0, be.AppendUint16(nil, 0)
	advance := func(position int64) { // Ends the block, if a chunk at this position belongs to the next.
		if next := dataStart + int64(block+1)*blockSize; position >= next {
			packed = encoder.AppendGroup(packed)
			_, _ = out.Write(packed) // Flush reports the error.
			size += len(packed)
			be.PutUint32(ends[4*block:], uint32(size))
			block, packed = block+1, be.AppendUint16(packed[:0], uint16(min(position-next, blockSize)))
		}
	}
	if err := p.eachChunk(func(position int64, chunk []byte) { advance(position); encoder.Add(chunk) }); err != nil {
		return 0, err
	}
	for 4*block < len(ends) {
		advance(maxRawLength + blockSize)
	}

	table := encodeBlockTable(p.length, ends, stencils)
	_, _ = out.Write(append(bytes.Clone(table), table[:8]...))
	if err := out.Flush(); err != nil {
		return 0, err
	}
	_, err := f.WriteAt(append(p.header.encodeAs(formatVersion), table...), 0)
	return firstBlock + int64(size+len(table)+8), err
}

// eachChunk cuts all of the segment's bytes into chunks: its frames, and whatever lies between them.
func (p packer) eachChunk(visit func(position int64, chunk []byte)) error {
	w, between := newWalker(p.raw, p.header, dataStart, p.length), make([]byte, stencil.MaxChunk)
	for done := int64(dataStart); done < p.length; {
		position, f, err := w.next()
		if f == nil {
			position = p.length
		}
		for ; done < position && err == nil; done += int64(len(between)) {
			between, err = readPadded(p.raw, between, done, position)
			visit(done, between)
		}
		if err != nil {
			return err
		}
		for len(f) > 0 {
			n := (len(f)-1)%stencil.MaxChunk + 1 // The odd part goes first, since cells are counted from the end.
			visit(done, f[:n])
			f, done = f[n:], done+int64(n)
		}
	}
	return nil
}

// compare reads the compressed form back.
func (p packer) compare(f vfs.File) error {
	table, err := readBlockTable(f, formatVersion)
	if err != nil {
		return err
	}
	packed := &handle{file: f, blocks: table}
	want, got := make([]byte, copyBytes), make([]byte, copyBytes)
	for position := int64(dataStart); position < p.length; position += copyBytes {
		var rawErr, packedErr error
		want, rawErr = readPadded(p.raw, want, position, p.length)
		got, packedErr = readPadded(packed, got, position, p.length)
		if err := errors.Join(rawErr, packedErr); err != nil {
			return err
		}
		if !bytes.Equal(got, want) {
			return fmt.Errorf("the bytes from %d on did not read back as written", position)
		}
	}
	return nil
}

// readPadded fills b's capacity from a position, but not past limit, with zeros for what a truncated file lacks.
func readPadded(f io.ReaderAt, b []byte, position, limit int64) ([]byte, error) {
	b = b[:min(int64(cap(b)), limit-position)]
	n, err := readAt(f, b, position)
	clear(b[n:])
	return b, err
}
