package log

// Recovery
//
// Every segment but the newest ends at the base of the next. Open has to find the end of the newest
// from its frames, and to judge any bad bytes among them.
//
// A power loss can tear the batch that was being written anywhere, since its sectors reach the disk
// in any order. It can tear no other, since each batch was synced before the next was written. Every
// frame says where its batch starts, so the last good frame of the file names the last batch that
// was begun, as far as the file shows:
//
//	| batch | ba??h | batch | frame frame ????? frame | 0 0 0 0 |
//	            ^           ^             ^           ^
//	          damage    lastBatch        end      nonZeroEnd
//
// The invariants are:
//
//   - Bad bytes before the last batch had been synced, so they are damage. They stay in the log, as
//     do the good frames after them.
//   - The log ends at the first bad byte from the last batch's start on. The rest is the torn tail,
//     good frames included, so a torn batch keeps only its first records and has no hole.
//   - Close appends a batch of its own if a segment is being written, so that no record is then in the
//     last batch. After a seal, and in a mirror, it appends nothing.
//   - A read that fails makes Open fail. It is never taken for bad bytes, or for the file's end.
//   - Cutting the tail changes no file. The next segment's base records the cut.
//   - What is kept of the last batch is made durable before Open returns, since readers will see it.

import (
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// tailSearchBytes is how far from a file's end findTail starts, which is well before any zeros that
// were written ahead. BenchmarkOpenAfterAKill pays for not reading the whole file.
const tailSearchBytes = 2 * maxZerosAhead

// tail describes, in file positions, the end of a segment that no later segment's base marks.
type tail struct {
	lastBatch  int64 // Where the last batch starts.
	end        int64 // Where its unbroken frames end.
	nonZeroEnd int64 // Where the last frame, or else the last byte that is not zero, ends.
}

// Torn describes the unfinished batch that Open cut from the tail, or is nil.
func (l *Log) Torn() *Damage { return l.torn }

// recoverTail settles where the log ends.
func (l *Log) recoverTail() error {
	s := l.newest()
	if s == nil || s.isLost() {
		return nil
	}
	t, err := l.findTail(s)
	if err != nil {
		return fmt.Errorf("read %s: %w", l.segmentPath(s), err)
	}
	l.endNewestAt(s, t.end)
	if t.nonZeroEnd > t.end {
		l.torn = l.newDamage(s, Span{From: s.end, To: s.offsetAt(t.nonZeroEnd)}, causeTorn)
	}
	if l.opts.ReadOnly || s.compressed {
		return nil
	}
	if err := l.resync(s, t.lastBatch, t.end); err != nil {
		return fmt.Errorf("sync the last batch of %s: %w", l.segmentPath(s), err)
	}
	return nil
}

func (l *Log) findTail(s *segment) (tail, error) {
	h, err := l.acquire(s)
	if err != nil {
		return tail{}, err
	}
	defer h.release()
	rawSize := h.rawSize(s.size)
	from := max(dataStart, rawSize-tailSearchBytes)
	t, err := walkToTail(newWalker(h, s.header, from, rawSize))
	if err != nil {
		return tail{}, err
	}
	if t.lastBatch >= from {
		return t, nil
	}
	// The walk began inside the last batch, or found no frame at all, so it may have missed a hole.
	return walkToTail(newWalker(h, s.header, t.lastBatch, rawSize))
}

func walkToTail(w *walker) (tail, error) {
	t := tail{lastBatch: dataStart, end: dataStart}
	for {
		position, f, err := w.next()
		if err != nil {
			return tail{}, err
		}
		if f == nil {
			t.nonZeroEnd = w.nonZeroEnd
			return t, nil
		}
		batchStart := position - f.distance()
		if batchStart > t.lastBatch {
			t = tail{lastBatch: batchStart, end: batchStart}
		}
		if position == t.end {
			t.end = position + int64(len(f))
		}
	}
}

// resync makes a segment's bytes between two file positions durable. After a kill they may be in the
// page cache alone. It writes them again, because a sync that failed leaves pages marked as clean.
func (l *Log) resync(s *segment, from, to int64) error {
	f, err := l.opts.FS.OpenReadWrite(l.segmentPath(s), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	err = rewriteAndSync(f, from, to)
	return errors.Join(err, f.Close())
}

func rewriteAndSync(f vfs.File, from, to int64) error {
	if from < to {
		b := make([]byte, to-from)
		if _, err := readAt(f, b, from); err != nil {
			return err
		}
		if _, err := f.WriteAt(b, from); err != nil {
			return err
		}
	}
	return f.SyncData()
}
