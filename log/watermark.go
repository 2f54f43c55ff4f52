package log

// The watermark
//
// Within the writer's process, readers stop at the log's end. Another process sees only the files,
// and a file shows a batch as soon as it is written: before its sync, and also after Append has
// refused it. So the writer keeps a watermark in its segment, which is a lock on all bytes after the last
// durable record.
//
// The invariants are:
//
//   - The watermark is set before the first frame is written to a file, and passes a batch only when
//     that has been accepted.
//   - The watermark stays in front of a refused batch until the next segment's name is durable, which
//     cuts that batch from the log.
//   - A reader only asks where the lock begins, and takes none itself. So it is never in a writer's way.
//   - A reader finds the file's last frame first, and asks for the watermark afterwards. If there is none
//     by then, each frame that it found was accepted, or was cut off by a new segment, or has lost its
//     writer. It notices a new segment by listing the directory again, and starts over.
//   - The watermark goes when the writer's process ends, however that happens. The next Open will then
//     keep the last batch, so a reader may have it too, once it has synced the file.

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

var errSegmentsChanged = errors.New("the log's segments changed while it was opened")

// OpenDurable opens a log for reading, up to its last durable record. Another process may open the
// log, append to it or close it at any time.
func OpenDurable(files vfs.FS, dir string) (*Log, error) {
	for {
		l, err := tryOpenDurable(files, dir)
		if !errors.Is(err, errSegmentsChanged) {
			return l, err
		}
	}
}

func tryOpenDurable(files vfs.FS, dir string) (*Log, error) {
	names, err := segmentNames(files, dir)
	if err != nil {
		return nil, err
	}
	l, err := Open(dir, Options{FS: files, ReadOnly: true})
	if err != nil {
		return nil, err
	}
	if err := l.endAtLastDurableRecord(); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	namesAfter, err := segmentNames(files, dir)
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	if !slices.Equal(names, namesAfter) {
		_ = l.Close() // It was only read.
		return nil, errSegmentsChanged
	}
	return l, nil
}

// endAtLastDurableRecord ends the log at its writer's watermark. Without a writer it syncs the last
// batch instead, since after a kill that may be in the page cache alone.
func (l *Log) endAtLastDurableRecord() error {
	s := l.newest()
	if s == nil || s.isLost() {
		return nil
	}
	f, err := l.openFile(l.segmentPath(s))
	if err != nil {
		return err
	}
	defer f.Close()
	if watermark, ok := findWatermark(f); ok {
		durableEnd := max(watermark, dataStart)
		l.endNewestAt(s, min(durableEnd, s.positionOf(s.end)))
		return nil
	}
	err = f.SyncData()
	if err != nil && !isReadOnly(err) {
		return fmt.Errorf("sync the last batch of %s: %w", l.segmentPath(s), err)
	}
	return nil
}

// isReadOnly reports whether a sync was refused because the file is not open to writes.
func isReadOnly(err error) bool {
	return errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL) || errors.Is(err, fs.ErrPermission)
}
