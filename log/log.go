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
// One goroutine at a time may call Next, Append, Seal and Close. Every other method is safe for
// concurrent use.
package log

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Offset is a record's place in the log. Offsets only grow, have gaps, and are not file positions.
type Offset uint64

// Span is the offsets from one up to another, which is not among them.
type Span struct{ From, To Offset }

// Epoch is the random id of one unbroken run of appends. Two copies of a log that part ways give
// the same offsets to different records, but never under the same epoch.
type Epoch uint64

// Options configure Open. The zero value is ready to use.
type Options struct {
	FS           vfs.FS // The default is the operating system's.
	SegmentSize  int64  // A segment is sealed by the batch that takes it past this size. The default is 64 MiB.
	MaxOpenFiles int    // Segments kept open, and mapped, for reading. The default is 256.
	ReadOnly     bool   // Change nothing on disk.

	Logger *slog.Logger // Is told if segments cannot be mapped. The default is slog.Default().
}

func (o Options) withDefaults() Options {
	if o.FS == nil {
		o.FS = vfs.Default
	}
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.SegmentSize = cmp.Or(o.SegmentSize, 64<<20)
	o.MaxOpenFiles = max(cmp.Or(o.MaxOpenFiles, 256), 1)
	return o
}

// Errors that callers act on.
var (
	ErrTrimmed     = errors.New("the offset was trimmed from the log")
	ErrNewerFormat = errors.New("written by a newer version of Beacon")
	ErrClosed      = errors.New("the log is closed")
	errReadOnly    = errors.New("the log is open for reading only")
)

// Log is an open log directory.
type Log struct {
	dir   string
	opts  Options
	torn  *Damage
	place *place
	w     writer // Belongs to the appending goroutine.

	mirrored bool // Only a Mirror appends.

	warnOfMapping sync.Once

	catalog atomic.Pointer[catalog]
	closed  atomic.Bool
	upkeep  sync.Mutex // Taken by Trim, Compress and Drop, so that Close can wait for them.

	mu       sync.Mutex // Guards what follows, and each segment's end and size. Reads of records do not take it.
	segments []*segment // In order, and without gaps between them.
	opened   []*segment // Those with a handle, oldest first.
	obsolete []string   // Files that wait to be unlinked.
	pins     int        // Callers of Hold that have not released the files yet.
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

// Torn describes the unfinished batch that Open cut from the tail, or is nil.
func (l *Log) Torn() *Damage { return l.torn }

// Close marks the tail as complete, so that a bad frame in it is known for damage, and closes the files.
// Once it has returned, the log changes nothing on disk and opens no file: calls that would
// return ErrClosed.
func (l *Log) Close() error {
	if l.closed.Swap(true) { // This also stops a compression that is under way.
		return nil
	}
	l.upkeep.Lock()
	defer l.upkeep.Unlock()
	err := l.appendCloseFrame()
	l.Seal()
	l.w.closeFile()
	if l.place != nil {
		_ = l.place.file.Close() // It was only read.
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.opened) > 0 {
		l.uncacheLocked(l.opened[0]).release()
	}
	return err
}

// writable says why the log may not change its directory, if it may not.
func (l *Log) writable() error {
	switch {
	case l.closed.Load():
		return ErrClosed
	case l.opts.ReadOnly:
		return errReadOnly
	}
	return l.checkDirectory()
}

// open opens one of the log's files for reading.
func (l *Log) open(path string) (vfs.File, error) {
	if l.closed.Load() {
		return nil, ErrClosed
	}
	if err := l.checkDirectory(); err != nil { // Another log's file would pass for damage.
		return nil, err
	}
	return l.opts.FS.Open(path)
}

func (l *Log) path(name string) string { return l.opts.FS.PathJoin(l.dir, name) }

func random64() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // It never fails.
	return binary.BigEndian.Uint64(b[:])
}
