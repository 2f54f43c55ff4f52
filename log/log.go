// Package log keeps opaque records in checksummed, append-only segment files.
//
// A segment is two copies of a header, then frames, then zeros written ahead of the next append:
//
//	+--------+--------+-------+-------+-----+-------+---------+
//	| header | header | frame | frame | ... | close | 0 0 0 0 |
//	+--------+--------+-------+-------+-----+-------+---------+
//	0        4096     8192
//
//	frame:  | CRC-32C (4) | kind (1) | length (3) | distance to its batch's start (4) | record |
//
// A segment is named after its base offset, which is where the segment before it ends. Bytes that
// a file holds past that point, such as a torn or failed batch, are not part of the log. Files are
// never reopened for appending: each Open, and each failed Append, starts a new epoch in a new
// segment. docs/storage.md has the whole format.
//
// One goroutine at a time may call Next, Append, Seal and Close, and one at a time Trim and
// Compress. Every other method is safe for concurrent use.
package log

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"sort"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Offset is a record's place in the log. Offsets only grow, have gaps, and are not file positions.
type Offset uint64

// Epoch is the random id of one unbroken run of appends. Two copies of a log that part ways give
// the same offsets to different records, but never under the same epoch.
type Epoch uint64

// Options configure Open.
type Options struct {
	FS           vfs.FS
	SegmentSize  int64 // A segment is sealed by the batch that takes it past this size.
	MaxOpenFiles int   // Segments kept open for reading.
	ReadOnly     bool  // Change nothing on disk.
}

// Errors that callers act on.
var (
	ErrTrimmed     = errors.New("the offset was trimmed from the log")
	ErrNewerFormat = errors.New("written by a newer version of Beacon")
	errReadOnly    = errors.New("the log is open for reading only")
)

// Log is an open log directory.
type Log struct {
	dir  string
	opts Options
	torn *Damage
	w    writer // Belongs to the appending goroutine.

	mu       sync.Mutex // Guards what follows, and each segment's end, size and handle.
	segments []*segment // In order, and without gaps between them.
	opened   []*segment // Those with a handle, oldest first.
	obsolete []string   // Files that wait to be unlinked.
	holds    int
	dropped  []span
}

// Segment describes one file of the log.
type Segment struct {
	Name       string
	Base, End  Offset
	Size       int64 // Bytes of the file that belong to the log.
	Epoch      Epoch
	State      []byte // What Append was given when it began the segment; nil if the header is lost.
	Compressed bool
}

// Segments lists the log's files in order.
func (l *Log) Segments() []Segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.describeLocked()
}

func (l *Log) describeLocked() []Segment {
	list := make([]Segment, 0, len(l.segments))
	for _, s := range l.segments {
		if s.lost != causeMissing {
			list = append(list, Segment{s.name(), s.base, s.end, s.size, s.epoch, s.state, s.compressed})
		}
	}
	return list
}

// End is the offset after the last durable record.
func (l *Log) End() Offset {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.segments) == 0 {
		return 0
	}
	return l.segments[len(l.segments)-1].end
}

// EpochAt names the epoch that wrote an offset. It returns false if the log does not hold it.
func (l *Log) EpochAt(at Offset) (Epoch, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.findLocked(at); s != nil && at >= s.base && s.lost == "" {
		return s.epoch, true
	}
	return 0, false
}

// Torn describes the unfinished batch that Open cut from the tail, or is nil.
func (l *Log) Torn() *Damage { return l.torn }

// findLocked returns the first segment that ends after an offset.
func (l *Log) findLocked(at Offset) *segment {
	i := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].end > at })
	if i == len(l.segments) {
		return nil
	}
	return l.segments[i]
}

// Close marks the tail as complete, so that a bad frame in it is known for damage, and closes the files.
func (l *Log) Close() error {
	err := l.appendCloseFrame()
	l.Seal()
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.opened) > 0 {
		l.closeHandleLocked(l.opened[0])
	}
	return err
}

func (l *Log) path(name string) string { return l.opts.FS.PathJoin(l.dir, name) }

func (l *Log) syncDir() error {
	dir, err := l.opts.FS.OpenDir(l.dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// install writes a file under a temporary name and renames it once it is durable, so that the
// name never shows a part of it. It returns the file open.
func (l *Log) install(name string, fill func(vfs.File) error) (vfs.File, error) {
	temporary := l.path(name + temporarySuffix)
	f, err := l.opts.FS.Create(temporary, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	if err == nil {
		err = l.opts.FS.Rename(temporary, l.path(name))
	}
	if err == nil {
		err = l.syncDir()
	}
	if err != nil {
		_ = f.Close()
		_ = l.opts.FS.Remove(temporary) // Open removes what this leaves.
		return nil, fmt.Errorf("create %s: %w", l.path(name), err)
	}
	return f, nil
}

func random64() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // It never fails.
	return binary.BigEndian.Uint64(b[:])
}
