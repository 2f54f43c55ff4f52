package log

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/internal/durable"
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
	path    string
	id      fileID
	length  int64 // Of the file, zeros included.

	unfinished bool // The file may hold frames past the log's end.
}

// closeFile also takes the file's fence away.
func (w *writer) closeFile() {
	if w.file != nil {
		_ = w.file.Close() // All that counts in it was synced.
		w.file = nil
	}
}

// writeTo makes a segment the one that is appended to.
func (l *Log) writeTo(s *segment, f vfs.File, id fileID, length int64) {
	l.w.closeFile()
	l.w = writer{epoch: s.epoch, segment: s, file: f, path: l.placeOf(s), id: id, length: length}
	setFence(f, s.size)
}

// Next is the offset at which the next batch must start.
func (l *Log) Next() Offset {
	if l.w.segment == nil {
		return l.End() + dataStart
	}
	return l.End()
}

// Append returns once the batch is durable. If the batch starts a segment, state goes into its header.
// It fails with ErrDisplaced rather than accept a batch into a file that the next Open would not find.
//
// After an error the log goes on from its last durable record, in a new epoch. If the process
// ends first, the next Open may find the failed batch whole or in part, and keep that.
func (l *Log) Append(b *Batch, state []byte) error {
	switch {
	case l.closed.Load():
		return ErrClosed
	case l.opts.ReadOnly:
		return errReadOnly
	case l.mirrored:
		return errors.New("a mirror appends nothing of its own")
	}
	err := checkBatch(b, l.Next(), state)
	if err != nil {
		return err
	}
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

func checkBatch(b *Batch, next Offset, state []byte) error {
	switch {
	case b.start != next:
		return fmt.Errorf("a batch made for offset %d cannot go at %d", b.start, next)
	case len(state) > maxStateSize:
		return fmt.Errorf("%d bytes of state do not fit a segment header", len(state))
	}
	return nil
}

// Seal ends the current segment, so that the next batch starts another.
func (l *Log) Seal() {
	l.w.segment = nil
	if !l.w.unfinished { // A refused batch stays behind its fence until the next segment cuts it off.
		l.w.closeFile()
	}
}

func (l *Log) beginSegment(state []byte) error {
	h := header{base: l.End(), epoch: l.w.epoch, salt: random64(), state: append([]byte{}, state...)}
	if last := l.newest(); last != nil {
		h.previous = last.base
	}
	return l.createSegment(h)
}

func (l *Log) createSegment(h header) error {
	if err := cmp.Or(l.checkDirectory(), l.checkSegment(l.newest())); err != nil {
		return err
	}
	s := &segment{header: h}
	s.end, s.size = s.base+dataStart, dataStart

	f, err := durable.Create(l.opts.FS, l.path(s.name()), func(f vfs.File) (err error) {
		if s.id, _, err = describe(f.Stat()); err == nil {
			_, err = f.Write(s.encode())
		}
		return err
	})
	if err != nil {
		return err
	}
	l.writeTo(s, f, s.id, dataStart)
	end := l.End()
	l.mu.Lock()
	if len(l.segments) > 0 && end < s.base { // Only in a mirror.
		l.segments = append(l.segments, &segment{header: header{base: end}, end: s.base, lost: causeMissing})
	}
	l.segments = append(l.segments, s)
	l.publishLocked()
	l.mu.Unlock()
	return nil
}

func (l *Log) checkOpenSegment() error { return l.checkFile(l.w.path, l.w.id, l.w.length) }

func (l *Log) write(b *Batch) error {
	b.sign(l.w.segment.salt)
	return l.writeFrames(b.start, b.frames)
}

func (l *Log) writeFrames(at Offset, frames []byte) error {
	s := l.w.segment
	position := int64(at - s.base)
	end := position + int64(len(frames))
	if end > l.w.length { // Growing the file would hide that it was cut short.
		if err := l.checkOpenSegment(); err != nil {
			return err
		}
	}
	l.w.unfinished = true
	_, err := l.w.file.WriteAt(frames, position)
	length := max(l.w.length, end)
	if err == nil && end > l.w.length && len(frames) < smallBatchBytes {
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
	if err := l.checkOpenSegment(); err != nil { // Only now: the file may go during the sync.
		return err
	}
	l.mu.Lock()
	s.end, s.size = s.base+Offset(end), end
	l.catalog.Load().end.Store(uint64(s.end))
	l.mu.Unlock()
	l.w.unfinished = false
	advanceFence(l.w.file, end)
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
	if l.w.segment == nil || l.mirrored {
		return nil
	}
	var b Batch
	b.Reset(l.Next())
	b.add(closeFrame, nil)
	return l.write(&b)
}
