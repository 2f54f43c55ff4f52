package log

// Appending
//
// An append takes these steps, and a batch is accepted only after the last:
//
//  1. If no segment is being written, create one. Its header and its name are synced first.
//  2. Write the frames at the log's end, and sync the file.
//  3. Check that the segment's path still leads to that file (paths.go).
//  4. Move the log's end past the batch, and then the watermark (watermark.go).
//
// The invariants are:
//
//   - All before the log's end is durable, and readers see nothing past it.
//   - A batch is written only when the one before it is durable. So a crash can tear only the last
//     batch, which is what recovery relies on (recovery.go).
//   - A batch lies in one segment.
//   - Nothing more is appended to a file after an append to it has failed. Nobody knows what it then
//     contains, and a second sync would not say: Linux marks the pages as clean when the first fails.
//   - Nor is a file from before Open continued. Each Open and each failed append leads to a new
//     segment in a new epoch.
//
// A refused batch is not erased, since that write could fail too. The next segment has the log's
// end as its base, and so its name alone cuts the refused batch from the log. Until that segment
// exists, the watermark hides the batch from other processes. If the process ends before then, the next
// Open may find the batch whole or in part, and keep that.
//
// A Mirror uses the same steps under other rules, which mirror.go gives.

import (
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/internal/durable"
)

var errMirrored = errors.New("a mirror appends nothing of its own")

// writer is the appender's state. No lock guards it.
type writer struct {
	epoch   Epoch
	segment *segment // Nil when the next batch has to begin a segment.

	file     vfs.File // The segment's file. It outlasts the segment while pending is set.
	path     string
	id       fileID
	fileSize int64 // With the zeros ahead of the log's end.
	pending  bool  // The file may have frames past the log's end: a batch under way, or a refused one.
}

// closeFile also takes the file's watermark away.
func (w *writer) closeFile() {
	if w.file != nil {
		_ = w.file.Close() // All that counts in it was synced.
		w.file = nil
	}
}

// Next is the offset at which the next batch must start.
func (l *Log) Next() Offset {
	if l.writer.segment == nil {
		return l.End() + dataStart
	}
	return l.End()
}

// Append returns once the batch is durable. If the batch starts a segment, state goes into its header.
// It fails with ErrDisplaced rather than accept a batch into a file that the next Open would not find.
//
// After an error the log goes on from its last durable record, in a new epoch. If the process
// ends first, the next Open may find the refused batch whole or in part, and keep that.
func (l *Log) Append(b *Batch, state []byte) error {
	if err := l.checkOpenForWriting(); err != nil {
		return err
	}
	if l.mirrored {
		return errMirrored
	}
	if err := checkBatch(b, l.Next(), state); err != nil {
		return err
	}
	if err := l.appendBatch(b, state); err != nil {
		l.Seal()
		l.writer.epoch = newEpoch()
		return err
	}
	if l.isFull(l.writer.segment) {
		l.Seal()
	}
	return nil
}

// Seal ends the current segment, so that the next batch starts another.
func (l *Log) Seal() {
	l.writer.segment = nil
	// A refused batch has to stay behind its watermark until the next segment cuts it off.
	if !l.writer.pending {
		l.writer.closeFile()
	}
}

func checkBatch(b *Batch, next Offset, state []byte) error {
	if b.start != next {
		return fmt.Errorf("a batch made for offset %d cannot go at %d", b.start, next)
	}
	if len(state) > maxStateSize {
		return fmt.Errorf("%d bytes of state do not fit a segment header", len(state))
	}
	return nil
}

// isFull reports whether the newest segment has reached the size at which it is sealed.
func (l *Log) isFull(newest *segment) bool {
	return newest.positionOf(l.End()) >= l.opts.SegmentSize
}

func (l *Log) appendBatch(b *Batch, state []byte) error {
	if l.writer.segment == nil {
		if err := l.createSegment(l.nextHeader(l.writer.epoch, state)); err != nil {
			return err
		}
	}
	b.sign(l.writer.segment.salt)
	return l.appendFrames(b.frames)
}

// appendCloseFrame appends a batch without a record, after which the batch before it cannot be
// taken for a torn tail.
func (l *Log) appendCloseFrame() error {
	if l.writer.segment == nil || l.mirrored {
		return nil
	}
	var b Batch
	b.Reset(l.Next())
	b.addFrame(closeFrame, nil)
	return l.appendBatch(&b, nil)
}

// nextHeader makes the header of a segment that begins at the log's end.
func (l *Log) nextHeader(epoch Epoch, state []byte) header {
	h := header{base: l.End(), epoch: epoch, salt: random64(), state: cloneState(state)}
	if newest := l.newest(); newest != nil {
		h.previous = newest.base
	}
	return h
}

// createSegment durably adds an empty segment to the log, and makes it the one that is written.
func (l *Log) createSegment(h header) error {
	if err := l.checkDirectoryPath(); err != nil {
		return err
	}
	if err := l.checkSegmentPath(l.newest()); err != nil {
		return err
	}
	s := &segment{header: h, end: h.firstFrame(), size: dataStart}
	f, err := durable.Create(l.opts.FS, l.segmentPath(s), func(f vfs.File) error {
		stat, err := statFile(f)
		if err != nil {
			return err
		}
		s.id = stat.id
		_, err = f.Write(h.encode(rawFormat))
		return err
	})
	if err != nil {
		return err
	}
	l.startWriting(s, f, fileStat{id: s.id, size: dataStart})
	l.addSegment(s)
	return nil
}

// startWriting makes s, which is open as f, the segment that is written.
func (l *Log) startWriting(s *segment, f vfs.File, stat fileStat) {
	l.writer.closeFile()
	l.writer = writer{epoch: s.epoch, segment: s, file: f, path: l.pathToCheck(s), id: stat.id, fileSize: stat.size}
	setWatermark(f, s.size)
}

// appendFrames makes signed frames durable at the log's end, and only then moves the end past them.
func (l *Log) appendFrames(frames []byte) error {
	w := &l.writer
	position := w.segment.positionOf(l.End())
	end := position + int64(len(frames))
	if end > w.fileSize {
		// Once the file has grown, nothing would show that somebody had cut it short.
		if err := l.checkWriterPath(); err != nil {
			return err
		}
	}

	w.pending = true
	if err := l.writeFrames(frames, position); err != nil {
		return fmt.Errorf("append to %s: %w", l.segmentPath(w.segment), err)
	}
	if err := w.file.SyncData(); err != nil {
		return fmt.Errorf("sync %s: %w", l.segmentPath(w.segment), err)
	}
	// This comes after the sync, because the file may be moved or deleted during it.
	if err := l.checkWriterPath(); err != nil {
		return err
	}
	w.pending = false

	l.extendNewest(w.segment, end)
	advanceWatermark(w.file, end)
	return nil
}

func (l *Log) checkWriterPath() error {
	return l.checkFilePath(l.writer.path, fileStat{id: l.writer.id, size: l.writer.fileSize})
}

// A sync of bytes written over zeros needs no update of the file's size or extents, and is much
// quicker. So a small batch that grows the file grows it by a run of zeros. A large batch does not:
// its sync is shared widely, and writing every byte twice would cost more. BenchmarkAppend pays for
// the zeros, and for the size of their writes.
const (
	smallBatchBytes = 16 << 10
	maxZerosAhead   = 256 << 10
	// Linux caches a large write as one large page, all of which each later sync has to walk.
	zerosPerWrite = 16 << 10
)

// writeFrames writes frames at a file position, and perhaps zeros after them. It does not sync.
func (l *Log) writeFrames(frames []byte, position int64) error {
	w := &l.writer
	if _, err := w.file.WriteAt(frames, position); err != nil {
		return err
	}
	end := position + int64(len(frames))
	if end <= w.fileSize {
		return nil
	}
	w.fileSize = end
	if len(frames) >= smallBatchBytes {
		return nil
	}
	// The file at most doubles, so that a segment that is soon sealed stays small.
	roomInSegment := max(0, l.opts.SegmentSize-end)
	w.fileSize += min(maxZerosAhead, end, roomInSegment)
	return writeZeros(w.file, end, w.fileSize)
}

func writeZeros(f vfs.File, from, to int64) error {
	var buf [zerosPerWrite]byte
	for from < to {
		untilAligned := zerosPerWrite - from%zerosPerWrite
		zeros := buf[:min(untilAligned, to-from)]
		clear(zeros) // A vfs.File may scramble what it is given.
		n, err := f.WriteAt(zeros, from)
		if err != nil {
			return err
		}
		from += int64(n)
	}
	return nil
}
