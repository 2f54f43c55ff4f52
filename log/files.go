package log

// These functions look at a log's directory from outside, and change nothing in it.

import (
	"fmt"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// DescribeFile says what can be told of a segment from its file's name and size, as for a copy of
// it. The End of a compressed one is not among that. It returns false for any other file.
func DescribeFile(name string, size int64) (Segment, bool) {
	base, compressed, ok := parseSegmentName(name)
	if !ok {
		return Segment{}, false
	}
	s := Segment{Name: name, Base: base, Size: size, Compressed: compressed}
	if !compressed {
		s.End = base + Offset(size)
	}
	return s, true
}

// segmentNames lists the segments in a directory, in order.
func segmentNames(files vfs.FS, dir string) ([]string, error) {
	names, err := files.List(dir)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !isSegmentName(name) })
	slices.Sort(names)
	return names, nil
}

// NextSegmentName names the file that the next Append would create in a log that nobody has open.
func NextSegmentName(files vfs.FS, dir string) (string, error) {
	l, err := Open(dir, Options{FS: files, ReadOnly: true})
	if err != nil {
		return "", err
	}
	name := segmentName(l.End(), false)
	return name, l.Close()
}

// NewestState returns the State of the last segment that has a readable header, or nil, and whether
// there is a segment at all. It changes nothing, so it can tell whose log this is before Open.
func NewestState(files vfs.FS, dir string) (state []byte, exists bool, err error) {
	names, err := segmentNames(files, dir)
	if err != nil {
		return nil, false, err
	}
	for _, name := range slices.Backward(names) {
		s, err := readHeaderOf(files, dir, name)
		if err != nil {
			return nil, true, fmt.Errorf("read %s: %w", files.PathJoin(dir, name), err)
		}
		if !s.isLost() {
			return s.state, true, nil
		}
	}
	return nil, len(names) > 0, nil
}

func readHeaderOf(files vfs.FS, dir, name string) (*segment, error) {
	f, err := files.Open(files.PathJoin(dir, name))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	base, compressed, _ := parseSegmentName(name)
	s := newSegment(base, compressed)
	if err := s.readHeader(f); err != nil {
		return nil, err
	}
	return s, nil
}

// Fingerprint changes whenever the log in a directory does, or more of it becomes durable.
func Fingerprint(files vfs.FS, dir string) string {
	names, err := segmentNames(files, dir)
	if err != nil || len(names) == 0 {
		return ""
	}
	newest := names[len(names)-1]
	f, err := files.Open(files.PathJoin(dir, newest))
	if err != nil {
		return err.Error()
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err.Error()
	}
	watermark, _ := findWatermark(f)
	return fmt.Sprint(len(names), newest, info.Size(), info.ModTime(), watermark)
}

// OpenSegments opens the named segments of a log for reading, as if the directory had nothing
// else. So it sees no segment that is added meanwhile, and reports damage that was dropped.
func OpenSegments(files vfs.FS, dir string, names []string) (*Log, error) {
	return Open(dir, Options{FS: filteredFS{FS: files, dir: dir, names: names}, ReadOnly: true})
}

// filteredFS shows only the named files of one directory.
type filteredFS struct {
	vfs.FS
	dir   string
	names []string
}

func (f filteredFS) List(string) ([]string, error) { return slices.Clone(f.names), nil }

func (f filteredFS) Open(path string, opts ...vfs.OpenOption) (vfs.File, error) {
	shown := path == f.dir || slices.Contains(f.names, f.PathBase(path))
	if !shown {
		return nil, fs.ErrNotExist
	}
	return f.FS.Open(path, opts...)
}
