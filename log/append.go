package log

import (
	"fmt"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A sync of bytes written over zeros needs no update of the file's size or extents, and takes a
// third of the time. So a small batch that grows the file grows it by a run of zeros. A large
// batch does not: its sync is shared widely, and writing every byte twice would cost more.
const (
	smallBatchBytes = 16 << 10
	maxZerosAhead   = 256 << 10
	// Linux caches a large write as one large page, all of which each later sync has to walk.
	zerosPerWrite = 16 << 10
)

type writer struct {
	epoch   Epoch
	segment *segment // Nil until an append needs one.
	file    vfs.File
	length  int64 // Of the file, zeros included.
}

// Next is the offset at which the next batch must start.
func (l *Log) Next() Offset {
	if l.w.segment == nil {
		return l.End() + dataStart
	}
	return l.End()
}

// Append returns once the batch is durable. If the batch starts a segment, state goes into its header.
//
// After an error the log goes on from its last durable record, in a new epoch. If the process
// ends first, the next Open may find the failed batch whole or in part, and keep that.
func (l *Log) Append(b *Batch, state []byte) error {
	switch {
	case l.opts.ReadOnly:
		return errReadOnly
	case b.start != l.Next():
		return fmt.Errorf("a batch made for offset %d cannot go at %d", b.start, l.Next())
	case len(state) > maxStateSize:
		return fmt.Errorf("%d bytes of state do not fit a segment header", len(state))
	}
	var err error
	if l.w.segment == nil {
		err = l.beginSegment(state)
	}
	if err == nil {
		err = l.write(b)
	}
	if err != nil {
		// After a failed sync nobody knows what the file holds, and a second sync would not say.
		l.Seal()
		l.w.epoch = Epoch(random64())
	} else if int64(b.End()-l.w.segment.base) >= l.opts.SegmentSize {
		l.Seal()
	}
	return err
}

// Seal ends the current segment, so that the next batch starts another.
func (l *Log) Seal() {
	if l.w.segment != nil {
		_ = l.w.file.Close() // All that counts in it was synced.
		l.w.segment, l.w.file = nil, nil
	}
}

func (l *Log) beginSegment(state []byte) error {
	s := &segment{header: header{epoch: l.w.epoch, salt: random64(), state: append([]byte{}, state...)}}
	l.mu.Lock()
	if n := len(l.segments); n > 0 {
		s.base, s.previous = l.segments[n-1].end, l.segments[n-1].base
	}
	l.mu.Unlock()
	s.end, s.size = s.base+dataStart, dataStart

	f, err := l.install(s.name(), func(f vfs.File) error {
		_, err := f.Write(s.encode())
		return err
	})
	if err != nil {
		return err
	}
	l.w.segment, l.w.file, l.w.length = s, f, dataStart
	l.mu.Lock()
	l.segments = append(l.segments, s)
	l.mu.Unlock()
	return nil
}

func (l *Log) write(b *Batch) error {
	s := l.w.segment
	b.sign(s.salt)
	position, end := int64(b.start-s.base), int64(b.End()-s.base)
	_, err := l.w.file.WriteAt(b.frames, position)
	length := max(l.w.length, end)
	if err == nil && end > l.w.length && len(b.frames) < smallBatchBytes {
		// No more than the segment holds already, so that a short-lived one stays small.
		length += max(0, min(maxZerosAhead, end, l.opts.SegmentSize-end))
		err = writeZeros(l.w.file, end, length)
	}
	if err != nil {
		return fmt.Errorf("append to %s: %w", l.path(s.name()), err)
	}
	if err := l.w.file.SyncData(); err != nil {
		return fmt.Errorf("sync %s: %w", l.path(s.name()), err)
	}
	l.w.length = length
	l.mu.Lock()
	s.end, s.size = b.End(), end
	l.mu.Unlock()
	return nil
}

func writeZeros(f vfs.File, from, to int64) error {
	var zeros [zerosPerWrite]byte
	for from < to {
		clear(zeros[:]) // A vfs.File may scramble what it is given.
		n, err := f.WriteAt(zeros[:min(zerosPerWrite-from%zerosPerWrite, to-from)], from)
		if err != nil {
			return err
		}
		from += int64(n)
	}
	return nil
}

func (l *Log) appendCloseFrame() error {
	if l.w.segment == nil {
		return nil
	}
	var b Batch
	b.Reset(l.Next())
	b.add(closeFrame, nil)
	return l.write(&b)
}
