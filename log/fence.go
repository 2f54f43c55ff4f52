package log

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A file shows a batch as soon as it is written: before its sync, and also after Append has refused
// it. So the writer keeps a fence in its segment, which is a lock on all bytes after the last durable
// record. Another process asks where that lock begins and takes none itself, so it is never in a
// writer's way. The fence goes when its process ends, however that happens.

// OpenDurable opens a log for reading, up to its last durable record. Another process may open the
// log, append to it or close it at any time.
func OpenDurable(files vfs.FS, dir string) (*Log, error) {
	for {
		names, err := segmentNames(files, dir)
		if err != nil {
			return nil, err
		}
		l, err := Open(dir, Options{FS: files, ReadOnly: true})
		if err != nil {
			return nil, err
		}
		if err := l.endAtDurable(); err != nil {
			return nil, errors.Join(err, l.Close())
		}
		// The fence moves on with each new segment, which may have cut a refused batch from this one.
		namesAfter, err := segmentNames(files, dir)
		if err != nil {
			return nil, errors.Join(err, l.Close())
		}
		if slices.Equal(names, namesAfter) {
			return l, nil
		}
		_ = l.Close() // It was only read.
	}
}

// endAtDurable ends the log at its writer's fence. Without a writer, the next Open keeps the last
// batch, but after a kill that may be in the page cache alone, so it is synced.
func (l *Log) endAtDurable() error {
	s := l.newest()
	if s == nil || s.lost != "" {
		return nil
	}
	f, err := l.open(l.path(s.name()))
	if err != nil {
		return err
	}
	defer f.Close()
	position, fenced := findFence(f)
	if fenced {
		l.cutTo(s, min(s.end, s.base+Offset(max(position, dataStart))))
		return nil
	}
	err = f.SyncData()
	if err != nil && !isReadOnly(err) {
		return fmt.Errorf("sync the last batch of %s: %w", l.path(s.name()), err)
	}
	return nil
}

// isReadOnly reports whether a sync was refused because the file is not open to writes.
func isReadOnly(err error) bool {
	return errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL) || errors.Is(err, fs.ErrPermission)
}
