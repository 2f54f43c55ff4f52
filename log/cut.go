package log

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/internal/durable"
)

// Cut ends a log that nobody has open at the end of a record in its last segment. The next Open
// goes on from there in a new epoch. It is for a copy: after an error the log may or may not be cut.
func Cut(fs vfs.FS, dir string, end Offset) error {
	l, err := Open(dir, Options{FS: fs, ReadOnly: true})
	if err != nil {
		return err
	}
	return errors.Join(l.cut(end), l.Close())
}

func (l *Log) cut(end Offset) error {
	last := l.newest()
	if last == nil || last.lost != "" || end < last.base+dataStart {
		return fmt.Errorf("offset %d is not in the last segment of %s", end, l.dir)
	}
	// The end that Open found may be earlier, if it took damage in the batch that is cut for a torn tail.
	end = min(end, l.End())
	err := durable.Replace(l.opts.FS, l.path(segmentName(last.base, false)), func(f vfs.File) error {
		if _, err := f.Write(last.encode()); err != nil || end == last.base+dataStart {
			return err
		}
		return l.CopyRaw(f, last.base+dataStart, end)
	})
	if err == nil && last.compressed {
		err = l.opts.FS.Remove(l.path(last.name()))
	}
	// What was dropped after the end would hide damage to the records that take its offsets.
	if kept := slices.DeleteFunc(slices.Clone(l.dropped), func(s span) bool { return s.from >= end }); err == nil && len(kept) < len(l.dropped) {
		err = l.writeDropped(kept)
	}
	if err != nil {
		return err
	}
	return durable.SyncDir(l.opts.FS, l.dir)
}

// Absent reports whether the damaged stretch reaches into bytes that no file holds, as opposed to
// bytes that are wrong.
func (l *Log) Absent(d *Damage) bool {
	for _, s := range l.Segments() {
		if s.Base < d.To && d.To <= s.End {
			return !s.Compressed && d.To > s.Base+Offset(s.Size)
		}
	}
	return true
}

// CostsRecords is false for a bad copy of a header whose other copy is good.
func (d *Damage) CostsRecords() bool { return d.Cause != causeHeaderCopy }
