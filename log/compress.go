package log

// Compression
//
// Compress replaces a raw segment with a compressed one, in these steps:
//
//  1. Write the compressed form under a temporary name (pack.go).
//  2. Read all of it back (blocks.go), and compare it with the raw bytes.
//  3. Sync it, give it its name, and sync the directory.
//  4. Put it in the catalog instead of the raw segment.
//  5. Unlink the raw file, unless the files are pinned.
//
// The invariants are:
//
//   - The compressed form is an exact copy of the raw bytes, damage included. So offsets and checksums
//     stay, and the frames' checksums guard the decoder too: blocks have none of their own.
//   - A file with a compressed segment's name is complete. After a crash between steps 3 and 5, Open
//     finds both files and takes the compressed one.
//   - The newest segment is never compressed, so the raw bytes do not change meanwhile.
//   - Log.upkeep is held throughout, so the segment is not trimmed meanwhile. Close waits for that
//     lock, so every read of the raw bytes first checks whether the log has been closed.
//   - Readers never wait. One that has the raw segment's handle goes on with it. One that finds the
//     raw file gone looks in the catalog again.

import (
	"context"
	"io"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/internal/durable"
)

// Compress rewrites the sealed segment with the given base so that each record can still be read alone, and
// reports whether it did: one that is compressed already, lost or the last is left as it is. The
// copy is exact, so offsets and checksums stay. The raw file goes only after the copy is durable
// and has been read back.
func (l *Log) Compress(ctx context.Context, base Offset) (bool, error) {
	l.upkeep.Lock()
	defer l.upkeep.Unlock()
	if err := l.checkMayChangeDirectory(); err != nil {
		return false, err
	}
	raw, h, end, err := l.locate(base)
	if err != nil || h == nil {
		return false, err
	}
	defer h.release()
	isNewest := end == l.End()
	if raw.base != base || raw.compressed || isNewest {
		return false, nil
	}

	compressed := &segment{header: raw.header, end: end, compressed: true, format: stencilFormat}
	if err := l.writeCompressed(compressed, stoppableReader{ctx: ctx, log: l, raw: h}); err != nil {
		return false, err
	}
	cached := l.replaceSegment(raw, compressed)
	cached.release()
	return true, l.unlinkObsolete()
}

// writeCompressed makes the file of a compressed segment durable, and sets the segment's size.
func (l *Log) writeCompressed(s *segment, raw io.ReaderAt) error {
	// An earlier attempt that failed may have left these names to be unlinked, which must not happen
	// once this attempt uses them.
	names := []string{s.name(), s.name() + durable.TemporarySuffix}
	l.mu.Lock()
	l.obsolete = slices.DeleteFunc(l.obsolete, func(name string) bool { return slices.Contains(names, name) })
	l.mu.Unlock()

	p := packer{raw: raw, header: s.header, rawSize: s.positionOf(s.end)}
	err := durable.Replace(l.opts.FS, l.segmentPath(s), func(f vfs.File) error {
		size, err := p.pack(f)
		if err != nil {
			return err
		}
		s.size = size
		return p.compare(f)
	})
	if err != nil {
		l.mu.Lock()
		l.obsolete = append(l.obsolete, names...)
		l.mu.Unlock()
		_ = l.unlinkObsolete() // The next Trim tries again, and reports it.
		return err
	}
	return nil
}

// replaceSegment puts a segment's compressed form in the log. It returns the raw segment's handle, or
// nil, for the caller to release.
func (l *Log) replaceSegment(raw, compressed *segment) *handle {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments[slices.Index(l.segments, raw)] = compressed
	l.publishLocked()
	return l.retireLocked(raw)
}

// stoppableReader reads a raw segment until the compression is cancelled or the log is closed.
type stoppableReader struct {
	ctx context.Context //nolint:containedctx // ReadAt takes none.
	log *Log
	raw io.ReaderAt
}

func (r stoppableReader) ReadAt(b []byte, position int64) (int, error) {
	if r.log.closed.Load() {
		return 0, errClosed
	}
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.raw.ReadAt(b, position)
}
