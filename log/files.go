package log

import (
	"errors"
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

// ScanStart is the last place from which a Scan reaches an offset, or else the log's start.
func (l *Log) ScanStart(at Offset) (start Offset) {
	for i, s := range l.Segments() {
		if i == 0 || s.Base <= at {
			start = s.Base
		}
	}
	return start
}

// segmentNames lists the segments in a directory, in order.
func segmentNames(fs vfs.FS, dir string) ([]string, error) {
	names, err := fs.List(dir)
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool {
		_, _, ok := parseSegmentName(name)
		return !ok
	}), err
}

// NextSegmentName names the file that the next Append would create in a log that nobody has open.
func NextSegmentName(fs vfs.FS, dir string) (string, error) {
	l, err := Open(dir, Options{FS: fs, ReadOnly: true})
	if err != nil {
		return "", err
	}
	return segmentName(l.End(), false), l.Close()
}

// NewestState returns the State of the last segment that has a readable header, or nil, and whether
// there is a segment at all. It changes nothing, so it can tell whose log this is before Open.
func NewestState(fs vfs.FS, dir string) (state []byte, exists bool, err error) {
	names, err := segmentNames(fs, dir)
	for _, name := range slices.Backward(names) {
		var s segment
		s.base, _, _ = parseSegmentName(name)
		f, err := fs.Open(fs.PathJoin(dir, name))
		if err == nil {
			err = errors.Join(s.readHeader(f), f.Close())
		}
		if err != nil {
			return nil, true, fmt.Errorf("read %s: %w", fs.PathJoin(dir, name), err)
		} else if s.lost == "" {
			return s.state, true, nil
		}
	}
	return nil, len(names) > 0, err
}

// Fingerprint changes whenever the log in a directory does, or more of it becomes durable.
func Fingerprint(fs vfs.FS, dir string) string {
	names, _ := segmentNames(fs, dir)
	if len(names) == 0 {
		return ""
	}
	last := names[len(names)-1]
	f, err := fs.Open(fs.PathJoin(dir, last))
	if err != nil {
		return err.Error()
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err.Error()
	}
	fence, _ := findFence(f)
	return fmt.Sprint(len(names), last, info.Size(), info.ModTime(), fence)
}

// OpenSegments opens the named segments of a log for reading, as if the directory held nothing
// else. So it sees no segment that is added meanwhile, and reports damage that was dropped.
func OpenSegments(fs vfs.FS, dir string, names []string) (*Log, error) {
	return Open(dir, Options{FS: onlyFS{fs, dir, names}, ReadOnly: true})
}

type onlyFS struct {
	vfs.FS
	dir   string
	names []string
}

func (o onlyFS) List(string) ([]string, error) { return slices.Clone(o.names), nil }

func (o onlyFS) Open(path string, opts ...vfs.OpenOption) (vfs.File, error) {
	if path != o.dir && !slices.Contains(o.names, o.PathBase(path)) {
		return nil, fs.ErrNotExist
	}
	return o.FS.Open(path, opts...)
}
