package log

import (
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/internal/durable"
)

// Truncate ends a log that nobody has open at the end of a record in its last segment. The next Open
// goes on from there in a new epoch. It is for a copy of a log, since after an error the log may or
// may not be truncated.
func Truncate(files vfs.FS, dir string, end Offset) error {
	l, err := Open(dir, Options{FS: files, ReadOnly: true})
	if err != nil {
		return err
	}
	err = l.truncate(end)
	return errors.Join(err, l.Close())
}

func (l *Log) truncate(end Offset) error {
	last := l.newest()
	if last == nil || last.isLost() || end < last.firstFrame() {
		return fmt.Errorf("offset %d is not in the last segment of %s", end, l.dir)
	}
	// Open may have found an earlier end, if it took damage in the last batch for a torn tail.
	end = min(end, l.End())
	if err := l.replaceWithRawCopy(last, end); err != nil {
		return err
	}
	if err := l.forgetDroppedFrom(end); err != nil {
		return err
	}
	return durable.SyncDir(l.opts.FS, l.dir)
}

// replaceWithRawCopy replaces a segment's file with a raw one that ends at the given offset.
func (l *Log) replaceWithRawCopy(s *segment, end Offset) error {
	rawPath := l.path(segmentName(s.base, false))
	err := durable.Replace(l.opts.FS, rawPath, func(f vfs.File) error {
		if _, err := f.Write(s.encode(rawFormat)); err != nil {
			return err
		}
		if end == s.firstFrame() {
			return nil
		}
		return l.CopyRaw(f, s.firstFrame(), end)
	})
	if err != nil {
		return err
	}
	if s.compressed {
		return l.opts.FS.Remove(l.segmentPath(s))
	}
	return nil
}

// forgetDroppedFrom forgets the dropped spans past the log's new end. They would hide damage to the
// records that take their offsets.
func (l *Log) forgetDroppedFrom(end Offset) error {
	dropped := l.droppedSpans()
	var kept []Span
	for _, s := range dropped {
		if s.From < end {
			kept = append(kept, s)
		}
	}
	if len(kept) == len(dropped) {
		return nil
	}
	return l.saveDropped(kept)
}
