package log

// Paths
//
// A write to an open file succeeds even when the file has been deleted, moved or replaced, but the
// next Open would not find what was written. So a writable log remembers the identity of its
// directory and of its segments' files, and checks that their paths still lead to them:
//
//   - A batch is accepted only if, after its sync, the segment's path leads to the file that was
//     written, and that file has not shrunk.
//   - No file is created, opened or unlinked while the log's path leads to some other directory.
//   - A failed check is not remembered. When the files are back, the log goes on.
//   - A complete copy of the newest segment may stand in for it. A copy of the directory may not:
//     whatever locks the directory does not lock the copy, in which another process may be writing.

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

var errReplaced = errors.New("was replaced or cut short; put it back, or restart to go on with what is there now")

// openedDir is the directory that Open found.
type openedDir struct {
	id   fileID
	file vfs.File // Kept open, so that no other directory can get its id.

	// If the directory is the operating system's, native is set and the path is absolute. A relative
	// path would follow a working directory that is moved, and so hide the move.
	path   string
	native bool
}

// fileStat is what the checks need to know of a file.
type fileStat struct {
	id   fileID
	size int64
}

func statOf(info fs.FileInfo) fileStat { return fileStat{id: idOf(info), size: info.Size()} }

func statFile(f vfs.File) (fileStat, error) {
	info, err := f.Stat()
	if err != nil {
		return fileStat{}, err
	}
	return statOf(info), nil
}

// statPath describes the file that a path leads to now.
func (l *Log) statPath(path string) (fileStat, error) {
	if l.openedDir.native {
		return statNative(path)
	}
	info, err := l.opts.FS.Stat(path)
	if err != nil {
		return fileStat{}, err
	}
	return statOf(info), nil
}

// rememberDirectory sets l.openedDir.
func (l *Log) rememberDirectory() error {
	f, err := l.opts.FS.OpenDir(l.dir)
	if err != nil {
		return err
	}
	stat, err := statFile(f)
	if err != nil {
		_ = f.Close() // It was only read.
		return err
	}
	l.openedDir = &openedDir{id: stat.id, file: f, path: l.dir}
	if f.Fd() == vfs.InvalidFd {
		return nil
	}
	if path, ok := nativePath(l.dir, stat.id); ok {
		l.openedDir.path = path
		l.openedDir.native = true
	}
	return nil
}

// nativePath makes a path absolute, and reports whether the operating system finds the given file there.
func nativePath(path string, id fileID) (string, bool) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", false
	}
	stat, err := statNative(absolute)
	return absolute, err == nil && stat.id == id
}

// CheckPaths returns an error that wraps ErrDisplaced if the log's directory, a directory above it
// or the newest segment was deleted, moved or replaced. It costs two look-ups of a name.
//
// Append makes the same check, and refuses for as long as it fails. All is well again once the
// same directory is back, with the same segment or a complete copy of it.
func (l *Log) CheckPaths() error {
	if l.opts.ReadOnly {
		return nil
	}
	if err := l.checkMayChangeDirectory(); err != nil {
		return err
	}
	s := l.newest()
	err := l.checkSegmentPath(s)
	if errors.Is(err, errReplaced) {
		adopted := l.adoptCopy(s)
		if adopted {
			return nil
		}
	}
	if s != l.newest() {
		return nil // A segment was added meanwhile, so this one may have been trimmed.
	}
	return err
}

// checkDirectoryPath checks that the log's path leads to the directory that Open found.
func (l *Log) checkDirectoryPath() error {
	dir := l.openedDir
	if dir == nil {
		return nil
	}
	found, err := l.statPath(dir.path)
	if isGone(err) {
		return fmt.Errorf("%w: %s was deleted or moved; put it back", ErrDisplaced, l.topmostGone(dir.path))
	}
	if err != nil {
		return err
	}
	if found.id != dir.id {
		return fmt.Errorf("%w: %s, or a directory above it, was replaced or unmounted; put it back, or restart to use what is there now",
			ErrDisplaced, dir.path)
	}
	return nil
}

func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) }

// topmostGone returns the highest directory that has gone, on a path that leads nowhere.
func (l *Log) topmostGone(path string) string {
	for {
		parent := l.opts.FS.PathDir(path)
		if parent == path {
			return path
		}
		if _, err := l.statPath(parent); !isGone(err) {
			return path
		}
		path = parent
	}
}

// pathToCheck is a segment's path in the form that statPath takes.
func (l *Log) pathToCheck(s *segment) string { return l.opts.FS.PathJoin(l.openedDir.path, s.name()) }

// checkSegmentPath is checkFilePath for a segment, which may be nil.
func (l *Log) checkSegmentPath(s *segment) error {
	if s == nil {
		return nil
	}
	return l.checkFilePath(l.pathToCheck(s), l.expectedStat(s))
}

func (l *Log) expectedStat(s *segment) fileStat {
	l.mu.Lock()
	defer l.mu.Unlock()
	return fileStat{id: s.id, size: s.size}
}

// checkFilePath checks that a path leads to the expected file, and that this has not shrunk.
func (l *Log) checkFilePath(path string, expected fileStat) error {
	found, statErr := l.statPath(path)
	if statErr == nil && found.id == expected.id && found.size >= expected.size {
		return nil
	}
	// If the directory has gone too, that is what the operator has to put back.
	if err := l.checkDirectoryPath(); err != nil {
		return err
	}
	if isGone(statErr) {
		return fmt.Errorf("%w: %s was deleted or moved; put it back, or restart to go on without its records", ErrDisplaced, path)
	}
	if statErr != nil {
		return statErr
	}
	return fmt.Errorf("%w: %s %w", ErrDisplaced, path, errReplaced)
}

// adoptCopy takes the file that has a segment's name for the segment if it has every frame, as
// it does after a move to another disk and back, and reports whether it did. The writer never appends
// to the copy: it knows its own file's id, so its next batch fails and the one after begins a segment.
func (l *Log) adoptCopy(s *segment) bool {
	size := l.expectedStat(s).size
	f, err := l.openFile(l.segmentPath(s))
	if err != nil {
		return false
	}
	defer f.Close()
	if !isCompleteCopy(f, s, size) {
		return false
	}
	stat, err := statFile(f)
	if err != nil {
		return false
	}
	// Whoever made the copy may have synced neither its bytes nor its name.
	if err := f.Sync(); err != nil {
		return false
	}
	if err := l.openedDir.file.Sync(); err != nil {
		return false
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if s.size != size {
		return false // A batch was accepted meanwhile, which the copy may lack.
	}
	s.id = stat.id
	return true
}

// isCompleteCopy reports whether f has the header of s, and unbroken frames up to the given size.
func isCompleteCopy(f vfs.File, s *segment, size int64) bool {
	found := newSegment(s.base, false)
	if err := found.readHeader(f); err != nil {
		return false
	}
	if found.isLost() || found.salt != s.salt {
		return false
	}
	end, err := newWalker(f, s.header, dataStart, size).endOfUnbrokenFrames()
	return err == nil && end >= size
}
