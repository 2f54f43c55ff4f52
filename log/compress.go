package log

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
	if err := l.writable(); err != nil {
		return false, err
	}
	s, h, end, err := l.locate(base)
	if err != nil || h == nil {
		return false, err
	}
	defer h.release()
	if s.base != base || s.compressed || end == l.End() {
		return false, nil
	}
	packed := &segment{header: s.header, end: end, compressed: true, format: formatVersion}
	p := packer{stoppable{ctx, l, h}, s.header, int64(end - base)}
	// A failed attempt leaves these names to be unlinked, which must not happen once this one uses them.
	outputs := []string{packed.name(), packed.name() + durable.TemporarySuffix}
	l.mu.Lock()
	l.obsolete = slices.DeleteFunc(l.obsolete, func(name string) bool { return slices.Contains(outputs, name) })
	l.mu.Unlock()
	err = durable.Replace(l.opts.FS, l.path(packed.name()), func(f vfs.File) (err error) {
		if packed.size, err = p.pack(f); err != nil {
			return err
		}
		return p.compare(f)
	})
	if err != nil {
		l.mu.Lock()
		l.obsolete = append(l.obsolete, outputs...)
		l.mu.Unlock()
		_ = l.unlinkObsolete() // The next Trim tries again, and reports it.
		return false, err
	}

	l.mu.Lock()
	l.segments[slices.Index(l.segments, s)] = packed
	l.publishLocked()
	cached := l.retireLocked(s)
	l.mu.Unlock()
	cached.release()
	return true, l.unlinkObsolete()
}

// stoppable reads a raw segment until the compression is cancelled or the log is closed.
type stoppable struct {
	ctx context.Context //nolint:containedctx // ReadAt takes none.
	log *Log
	raw io.ReaderAt
}

func (s stoppable) ReadAt(b []byte, position int64) (int, error) {
	if s.log.closed.Load() {
		return 0, ErrClosed
	} else if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	return s.raw.ReadAt(b, position)
}
