package log

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/klauspost/compress/zstd"
)

// Compress rewrites the sealed segment with the given base in blocks that can be read alone, and
// reports whether it did: one that is compressed already, lost or the last is left as it is. The
// copy is exact, so offsets and checksums stay. The raw file goes only after the copy is durable
// and has been read back.
func (l *Log) Compress(ctx context.Context, base Offset) (bool, error) {
	if l.opts.ReadOnly {
		return false, errReadOnly
	}
	s, h, end, err := l.locate(base)
	if err != nil || h == nil {
		return false, err
	}
	defer l.release(h)
	if s.base != base || s.compressed || end == l.End() {
		return false, nil
	}
	packed := &segment{header: s.header, end: end, compressed: true}
	// An earlier attempt's leavings must not be unlinked once this one has given them a meaning.
	leavings := []string{packed.name(), packed.name() + temporarySuffix}
	l.mu.Lock()
	l.obsolete = slices.DeleteFunc(l.obsolete, func(name string) bool { return slices.Contains(leavings, name) })
	l.mu.Unlock()
	f, err := l.install(packed.name(), func(f vfs.File) (err error) {
		if packed.size, err = pack(ctx, f, packed, h); err != nil {
			return err
		}
		return comparePacked(f, h, int64(end-base))
	})
	if err != nil {
		l.mu.Lock()
		l.obsolete = append(l.obsolete, leavings...)
		l.mu.Unlock()
		_ = l.unlinkObsolete() // The next Trim tries again, and reports it.
		return false, err
	}
	_ = f.Close() // It is synced.

	l.mu.Lock()
	l.segments[slices.Index(l.segments, s)] = packed
	l.retireLocked(s)
	l.mu.Unlock()
	return true, l.unlinkObsolete()
}

// pack writes the compressed form of a raw segment and returns its size.
func pack(ctx context.Context, f vfs.File, s *segment, raw io.ReaderAt) (int64, error) {
	// Frames carry their own checksums, and without zstd's a flipped byte often costs one record only.
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false), zstd.WithWindowSize(blockSize))
	if err != nil {
		return 0, err
	}
	defer encoder.Close()
	table := newBlockTable(int64(s.end - s.base))
	out := bufio.NewWriterSize(io.NewOffsetWriter(f, table.firstBlock()), 256<<10)
	block, packed, size := make([]byte, blockSize), []byte(nil), uint32(0)
	for i := range table.ends {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		block, err = readPadded(raw, block, dataStart+int64(i)*blockSize, table.length)
		if err != nil {
			return 0, err
		}
		packed = encoder.EncodeAll(block, packed[:0])
		_, _ = out.Write(packed) // Flush reports the error.
		size += uint32(len(packed))
		table.ends[i] = size
	}
	encoded := table.encode()
	_, _ = out.Write(be.AppendUint64(slices.Clone(encoded), uint64(table.length)))
	if err := out.Flush(); err != nil {
		return 0, err
	}
	_, err = f.WriteAt(append(s.encode(), encoded...), 0)
	return table.firstBlock() + int64(size) + int64(len(encoded)) + 8, err
}

func comparePacked(f vfs.File, raw io.ReaderAt, length int64) error {
	table, err := readBlockTable(f)
	if err != nil {
		return err
	}
	packed := &handle{file: f, blocks: table}
	want, got := make([]byte, blockSize), make([]byte, blockSize)
	for position := int64(dataStart); position < length; position += blockSize {
		var rawErr, packedErr error
		want, rawErr = readPadded(raw, want, position, length)
		got, packedErr = readPadded(packed, got, position, length)
		if err := errors.Join(rawErr, packedErr); err != nil {
			return err
		}
		if !bytes.Equal(got, want) {
			return fmt.Errorf("the block at byte %d did not read back as written", position)
		}
	}
	return nil
}

// readPadded reads the block at a position, with zeros for what a truncated file lacks.
func readPadded(f io.ReaderAt, block []byte, position, length int64) ([]byte, error) {
	block = block[:min(blockSize, length-position)]
	n, err := readAt(f, block, position)
	clear(block[n:])
	return block, err
}
