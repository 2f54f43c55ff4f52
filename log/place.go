package log

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrDisplaced is wrapped by the errors which say that the log's directory or its newest segment is
// no longer where the next Open would look for it.
var ErrDisplaced = errors.New("the log is not in its place")

// place is the directory that Open found. A read-only log has none.
type place struct {
	path   string
	native bool // The path is absolute, so that it does not follow a working directory, and needs no FS.
	id     fileID
	file   vfs.File // Kept open, so that no other directory can get its id.
}

func (l *Log) notePlace() error {
	dir, err := l.opts.FS.OpenDir(l.dir)
	if err != nil {
		return err
	}
	l.place = &place{path: l.dir, file: dir}
	if l.place.id, _, err = describe(dir.Stat()); err != nil || dir.Fd() == vfs.InvalidFd {
		return err
	}
	if path, err := filepath.Abs(l.dir); err == nil {
		if id, _, err := lookNatively(path); err == nil && id == l.place.id {
			l.place.path, l.place.native = path, true
		}
	}
	return nil
}

// look returns the id and the size of what a path leads to.
func (l *Log) look(path string) (fileID, int64, error) {
	if l.place.native {
		return lookNatively(path)
	}
	return describe(l.opts.FS.Stat(path))
}

func describe(info fs.FileInfo, err error) (fileID, int64, error) {
	if err != nil {
		return fileID{}, 0, err
	}
	return idOf(info), info.Size(), nil
}

// CheckPlace returns an error that wraps ErrDisplaced if the log's directory, a directory above it
// or the newest segment was deleted, moved or replaced. It costs two look-ups of a name.
//
// Append makes the same check, and refuses for as long as it fails. All is well again once the
// same directory is back, with the same segment or a complete copy of it.
func (l *Log) CheckPlace() error {
	if l.opts.ReadOnly {
		return nil
	}
	if err := l.writable(); err != nil {
		return err
	}
	s := l.newest()
	err := l.checkSegment(s)
	if errors.Is(err, errReplaced) && l.adoptCopy(s) || s != l.newest() { // An older one may be trimmed.
		return nil
	}
	return err
}

// checkDirectory accepts no copy: whatever locks the directory does not lock a copy, in which
// another process may be writing.
func (l *Log) checkDirectory() error {
	if l.place == nil {
		return nil
	}
	id, _, err := l.look(l.place.path)
	switch {
	case isGone(err):
		return fmt.Errorf("%w: %s was deleted or moved; put it back", ErrDisplaced, l.topmostGone(l.place.path))
	case err == nil && id != l.place.id:
		return fmt.Errorf("%w: %s, or a directory above it, was replaced or unmounted; put it back, or restart to use what is there now",
			ErrDisplaced, l.place.path)
	}
	return err
}

func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) }

func (l *Log) topmostGone(path string) string {
	for parent := l.opts.FS.PathDir(path); parent != path; path, parent = parent, l.opts.FS.PathDir(parent) {
		if _, _, err := l.look(parent); !isGone(err) {
			break
		}
	}
	return path
}

var errReplaced = errors.New("was replaced or cut short; put it back, or restart to go on with what is there now")

func (l *Log) checkSegment(s *segment) error {
	if s == nil {
		return nil
	}
	l.mu.Lock()
	id, size := s.id, s.size
	l.mu.Unlock()
	return l.checkFile(l.placeOf(s), id, size)
}

func (l *Log) placeOf(s *segment) string { return l.opts.FS.PathJoin(l.place.path, s.name()) }

// checkFile checks that a path still leads to a file, and that it has not shrunk.
func (l *Log) checkFile(path string, id fileID, size int64) error {
	found, foundSize, err := l.look(path)
	if err == nil && found == id && foundSize >= size {
		return nil
	}
	switch dirErr := l.checkDirectory(); {
	case dirErr != nil:
		return dirErr
	case isGone(err):
		return fmt.Errorf("%w: %s was deleted or moved; put it back, or restart to go on without its records", ErrDisplaced, path)
	case err == nil:
		return fmt.Errorf("%w: %s %w", ErrDisplaced, path, errReplaced)
	}
	return err
}

// adoptCopy takes the file that has a segment's name for the segment, if it holds every frame, as
// it does after a move to another disk and back. The writer never appends to it: it knows its own
// file's id, so its next batch fails and the one after begins a segment.
func (l *Log) adoptCopy(s *segment) bool {
	l.mu.Lock()
	size := s.size
	l.mu.Unlock()
	f, err := l.open(l.path(s.name()))
	if err != nil {
		return false
	}
	defer f.Close()
	found := segment{header: header{base: s.base}}
	if found.readHeader(f) != nil || found.lost != "" || found.salt != s.salt {
		return false
	}
	w := newWalker(f, s.header, dataStart, size)
	for expected := int64(dataStart); expected < size; {
		position, frame, _ := w.next()
		if frame == nil || position != expected {
			return false
		}
		expected += int64(len(frame))
	}
	id, _, err := describe(f.Stat())
	if err != nil || f.Sync() != nil || l.place.file.Sync() != nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.size == size {
		s.id = id
	}
	return s.size == size
}
