package log

// The mirror
//
// The nodes of a cluster have the same log, byte for byte, so that an offset means the same on each.
// One node turns a batch into a piece (piece.go), which settles all that is otherwise up to the
// appender: the checksums, where a segment begins, its epoch and its salt. The piece is made durable
// elsewhere, and then every node appends it, the one that made it too.
//
// The invariants differ from those in append.go:
//
//   - Only a piece begins a segment or an epoch. Nothing that happens to one node alone may, so after
//     a restart or a failed write a mirror goes on in its newest file, and it writes no close frame.
//   - That is safe because the bytes for an offset never change. Whatever a file has past the log's
//     end is the bytes that are to come, or what a failure made of them, and all of it is written
//     again before the next sync.
//   - Making a piece changes nothing, since the piece may never be accepted.
//   - Appending a piece again is harmless: what the log already has is skipped.
//   - Many batches share one sync, as a group. A power loss can tear a group anywhere, so a later
//     batch does not prove that bad bytes had been synced. A mirror therefore ends its log at any bad
//     byte within a group's reach of the end. Nothing is lost by that, since the pieces can be
//     fetched again.

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/internal/durable"
)

const (
	// mirrorGroupBytes is how much a mirror writes before it syncs, give or take one piece.
	mirrorGroupBytes = 2 << 20
	// mirrorTailBytes covers such a group, with the piece that ends it and a frame before it.
	mirrorTailBytes = mirrorGroupBytes + 3*maxRecordSize
)

// Mirror appends to a log whose bytes are settled elsewhere, so that several logs are the same
// byte for byte. Nothing that happens to one of them alone, such as a restart or a failed write,
// begins a segment or an epoch. One goroutine at a time may use it.
type Mirror struct {
	log    *Log
	epoch  Epoch  // Of the pieces that this mirror makes.
	sealed bool   // The next piece that it makes begins a segment.
	group  []byte // Frames that go at the log's end, and wait for their write and sync.
}

// Mirror makes the log a mirror, and Append fail. Since a mirror syncs many batches at once, it
// takes any bad bytes near the end for a torn tail, to be appended again.
func (l *Log) Mirror() (*Mirror, error) {
	if err := l.checkMayChangeDirectory(); err != nil {
		return nil, err
	}
	l.mirrored = true
	if s := l.newest(); canContinue(s) {
		if err := l.recoverLastGroup(s); err != nil {
			return nil, fmt.Errorf("sync the end of %s: %w", l.segmentPath(s), err)
		}
	}
	return &Mirror{log: l}, nil
}

// canContinue reports whether frames can be added to the file of a segment, which may be nil.
func canContinue(s *segment) bool { return s != nil && !s.isLost() && !s.compressed }

// recoverLastGroup is recoverTail for a mirror.
func (l *Log) recoverLastGroup(s *segment) error {
	from, end, err := l.findLastGroup(s)
	if err != nil {
		return err
	}
	if err := l.resync(s, from, end); err != nil {
		return err
	}
	l.endNewestAt(s, end)
	return nil
}

// findLastGroup returns two file positions: one before which all was synced, and the one at which
// the unbroken frames after that end.
func (l *Log) findLastGroup(s *segment) (from, end int64, err error) {
	h, err := l.acquire(s)
	if err != nil {
		return 0, 0, err
	}
	defer h.release()
	from = max(dataStart, s.size-mirrorTailBytes)
	w := newWalker(h, s.header, from, s.size)
	if from > dataStart {
		// The walk starts within a frame, so bad bytes before its first good frame mean nothing.
		_, first, err := w.next()
		if err != nil {
			return 0, 0, err
		}
		if first == nil {
			return s.size, s.size, nil // This is damage, since it begins too far back to be torn.
		}
	}
	end, err = w.endOfUnbrokenFrames()
	return from, end, err
}

// Clear removes every segment, so that the pieces can be appended again from the start. Nothing may
// have been appended since Open, and nobody may be reading. After an error, some segments may be left.
func (m *Mirror) Clear() error {
	l := m.log
	l.upkeep.Lock()
	defer l.upkeep.Unlock()
	for _, h := range l.retireAll() {
		h.release()
	}
	if err := l.unlinkObsolete(); err != nil {
		return err
	}
	return durable.SyncDir(l.opts.FS, l.dir) // A compressed file that came back would replace the raw one.
}

// NewEpoch has the next piece that the mirror makes begin a segment in a new epoch.
func (m *Mirror) NewEpoch() {
	m.epoch = newEpoch()
	m.sealed = true
}

// Seal has the next piece that the mirror makes begin a segment.
func (m *Mirror) Seal() { m.sealed = true }

// current is the segment that the next piece continues, or nil if that piece begins one.
func (m *Mirror) current() *segment {
	s := m.log.newest()
	if s == nil || m.sealed {
		return nil
	}
	if s.epoch != m.epoch || m.log.isFull(s) {
		return nil
	}
	return s
}

// Next is the offset at which the batch for the next piece must start.
func (m *Mirror) Next() Offset {
	if m.current() == nil {
		return m.log.End() + dataStart
	}
	return m.log.End()
}

// MakePiece returns the piece that adds a batch to the log, and changes nothing. If the batch begins a
// segment, state goes into its header.
func (m *Mirror) MakePiece(b *Batch, state []byte) (Piece, error) {
	if err := checkBatch(b, m.Next(), state); err != nil {
		return Piece{}, err
	}
	p := decodedPiece{start: m.log.End(), frames: b.frames}
	if s := m.current(); s != nil {
		b.sign(s.salt)
		return p.encode(), nil
	}
	h := m.log.nextHeader(m.epoch, state)
	p.header = &h
	b.sign(h.salt)
	return p.encode(), nil
}

// Append returns once the pieces are durable. It skips what the log has already, so after an error
// it can be called again. A piece that begins a segment past the log's end leaves a gap.
func (m *Mirror) Append(pieces ...Piece) error {
	if m.log.closed.Load() {
		return errClosed
	}
	m.group = m.group[:0] // A call that failed may have left frames.
	for _, encoded := range pieces {
		p, err := encoded.decode()
		if err != nil {
			return err
		}
		if err := m.add(p); err != nil {
			return err
		}
	}
	return m.flush()
}

// groupEnd is where the log will end once the group is flushed.
func (m *Mirror) groupEnd() Offset { return m.log.End() + Offset(len(m.group)) }

// add adds to the group those of a piece's bytes that are new.
func (m *Mirror) add(p decodedPiece) error {
	beginsNewSegment := p.header != nil && p.start >= m.groupEnd()
	if beginsNewSegment {
		if err := m.flush(); err != nil {
			return err
		}
		if err := m.beginSegment(p); err != nil {
			return err
		}
	}
	end := m.groupEnd()
	if p.framesStart() > end {
		return fmt.Errorf("a piece for offset %d cannot go at %d", p.start, end)
	}
	if p.end() > end {
		known := end - p.framesStart()
		m.group = append(m.group, p.frames[known:]...)
	}
	if len(m.group) >= mirrorGroupBytes {
		return m.flush()
	}
	return nil
}

// beginSegment creates the segment that a piece begins. The piece's dropped spans are saved first,
// because a piece whose segment exists is not looked at for them again.
func (m *Mirror) beginSegment(p decodedPiece) error {
	newlyDropped := slices.DeleteFunc(p.dropped, m.log.wasDropped)
	if len(newlyDropped) > 0 {
		if err := m.log.dropSpans(newlyDropped); err != nil {
			return err
		}
	}
	m.log.Seal()
	m.sealed = false
	return m.log.createSegment(*p.header)
}

// flush makes the group durable. Whether or not it succeeds, the group is empty afterwards.
func (m *Mirror) flush() error {
	frames := m.group
	if len(frames) == 0 {
		return nil
	}
	m.group = m.group[:0]
	if cap(m.group) > mirrorGroupBytes {
		m.group = nil // Only catching up needs so much memory.
	}

	l := m.log
	if l.writer.segment == nil {
		if err := l.reopenNewest(); err != nil {
			return err
		}
	}
	if err := l.appendFrames(frames); err != nil {
		l.Seal() // The next call opens the file again, and writes the same bytes again.
		return err
	}
	return nil
}

// reopenNewest makes the newest segment the one that is written again.
func (l *Log) reopenNewest() error {
	s := l.newest()
	if !canContinue(s) {
		return errors.New("the log's last segment cannot be continued")
	}
	if err := l.checkSegmentPath(s); err != nil {
		return err
	}
	f, err := l.opts.FS.OpenReadWrite(l.segmentPath(s), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	stat, err := statFile(f)
	if err != nil {
		return errors.Join(err, f.Close())
	}
	l.startWriting(s, f, stat)
	return nil
}

// Matches reports whether the log's newest segment has a piece's bytes, as far as the log reaches
// into the piece.
func (m *Mirror) Matches(encoded Piece) (bool, error) {
	p, err := encoded.decode()
	if err != nil {
		return false, err
	}
	s := m.log.newest()
	if s == nil || p.start < s.base {
		return false, nil
	}
	if p.header != nil && !p.header.equal(&s.header) {
		return false, nil
	}
	from := p.framesStart()
	to := min(m.log.End(), p.end())
	if from >= to {
		// The log has none of the frames, so only a header can have matched.
		return p.header != nil, nil
	}
	var own bytes.Buffer
	if err := m.log.CopyRaw(&own, from, to); err != nil {
		return false, err
	}
	return bytes.Equal(own.Bytes(), p.frames[:to-from]), nil
}
