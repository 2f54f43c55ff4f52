package log

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// mirrorGroupBytes is how much a mirror writes before it syncs, give or take one piece.
	mirrorGroupBytes = 2 << 20
	// mirrorTailBytes covers such a group, with the piece that ends it and a frame before it.
	mirrorTailBytes = mirrorGroupBytes + 3*MaxRecordSize
)

// Mirror appends to a log whose bytes are settled elsewhere, so that several logs are the same
// byte for byte. Nothing that happens to one of them alone, such as a restart or a failed write,
// begins a segment or an epoch. One goroutine at a time may use it.
type Mirror struct {
	log    *Log
	epoch  Epoch
	sealed bool
	group  []byte // Frames that go at the log's end.
}

// Mirror makes the log a mirror, and Append fail. Since a mirror syncs many batches at once, it
// takes any bad bytes near the end for a torn tail, to be appended again.
func (l *Log) Mirror() (*Mirror, error) {
	if err := l.writable(); err != nil {
		return nil, err
	}
	l.mirrored = true
	if s := l.newest(); s != nil && s.lost == "" && !s.compressed {
		t, err := l.findGroupTail(s)
		if err == nil {
			err = l.resync(s, t)
		}
		if err != nil {
			return nil, fmt.Errorf("sync the end of %s: %w", l.path(s.name()), err)
		}
		l.cutTo(s, s.base+Offset(t.end))
	}
	return &Mirror{log: l}, nil
}

func (l *Log) findGroupTail(s *segment) (tail, error) {
	h, err := l.acquire(s)
	if err != nil {
		return tail{}, err
	}
	defer h.release()
	from := max(dataStart, s.size-mirrorTailBytes)
	t, w := tail{lastBatch: from, end: from}, newWalker(h, s.header, from, s.size)
	for aligned := from == dataStart; ; aligned = true {
		position, f, err := w.next()
		switch {
		case f == nil && !aligned: // Damage, and too far back to be torn.
			return tail{lastBatch: s.size, end: s.size}, err
		case f == nil || aligned && position != t.end:
			return t, err
		}
		t.end = position + int64(len(f))
	}
}

// NewEpoch has the next piece that Cut makes begin a segment in a new epoch.
func (m *Mirror) NewEpoch() { m.epoch, m.sealed = Epoch(random64()), true }

// Seal has the next piece that Cut makes begin a segment.
func (m *Mirror) Seal() { m.sealed = true }

// current is the segment that the next batch continues, or nil.
func (m *Mirror) current() *segment {
	s := m.log.newest()
	if s == nil || m.sealed || s.epoch != m.epoch || int64(m.log.End()-s.base) >= m.log.opts.SegmentSize {
		return nil
	}
	return s
}

// Next is the offset at which the next batch for Cut must start.
func (m *Mirror) Next() Offset {
	if m.current() == nil {
		return m.log.End() + dataStart
	}
	return m.log.End()
}

// Cut returns the piece that adds a batch to the log, and changes nothing. If the batch begins a
// segment, state goes into its header.
func (m *Mirror) Cut(b *Batch, state []byte) (Piece, error) {
	if err := checkBatch(b, m.Next(), state); err != nil {
		return Piece{}, err
	}
	p := piece{start: m.log.End(), frames: b.frames}
	if s := m.current(); s != nil {
		b.sign(s.salt)
		return p.encode(), nil
	}
	p.header = &header{base: p.start, epoch: m.epoch, salt: random64(), state: state}
	if s := m.log.newest(); s != nil {
		p.header.previous = s.base
	}
	b.sign(p.header.salt)
	return p.encode(), nil
}

// Append returns once the pieces are durable. It skips what the log has already, so after an error
// it can be called again. A piece that begins a segment past the log's end leaves a gap.
func (m *Mirror) Append(pieces ...Piece) error {
	if m.log.closed.Load() {
		return ErrClosed
	}
	m.group = m.group[:0]
	for _, encoded := range pieces {
		p, err := encoded.decode()
		if err == nil {
			err = m.add(p)
		}
		if err != nil {
			return err
		}
	}
	return m.flush()
}

func (m *Mirror) add(p piece) error {
	end := m.log.End() + Offset(len(m.group))
	if p.header != nil && p.start >= end {
		if err := m.flush(); err != nil {
			return err
		}
		if err := m.begin(p); err != nil {
			return err
		}
		end = m.log.End()
	}
	if p.framesStart() > end {
		return fmt.Errorf("a piece for offset %d cannot go at %d", p.start, end)
	}
	m.group = append(m.group, p.frames[min(end-p.framesStart(), Offset(len(p.frames))):]...)
	if len(m.group) >= mirrorGroupBytes {
		return m.flush()
	}
	return nil
}

func (m *Mirror) begin(p piece) error {
	l := m.log
	var dropped []*Damage
	for _, s := range p.dropped {
		dropped = append(dropped, &Damage{From: s.from, To: s.to})
	}
	if dropped = slices.DeleteFunc(dropped, l.wasDropped); len(dropped) > 0 {
		if err := l.Drop(dropped); err != nil {
			return err
		}
	}
	l.Seal()
	m.sealed = false
	return l.createSegment(*p.header)
}

func (m *Mirror) flush() error {
	l, frames := m.log, m.group
	if m.group = m.group[:0]; len(frames) == 0 {
		return nil
	}
	if cap(m.group) > mirrorGroupBytes {
		m.group = nil
	}
	var err error
	if l.w.segment == nil {
		err = l.reopenSegment()
	}
	if err == nil {
		err = l.writeFrames(l.End(), frames)
	}
	if err != nil {
		l.Seal() // The same bytes are written again, to a file that is opened again.
	}
	return err
}

// reopenSegment goes on in the newest file. Whatever that holds past the log's end is the start of
// the bytes that are to come, or what a power cut made of them, so it is safe to write over.
func (l *Log) reopenSegment() error {
	s := l.newest()
	if s == nil || s.lost != "" || s.compressed {
		return errors.New("the log's last segment cannot be continued")
	}
	if err := l.checkSegment(s); err != nil {
		return err
	}
	f, err := l.opts.FS.OpenReadWrite(l.path(s.name()), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	id, length, err := describe(f.Stat())
	if err != nil {
		return errors.Join(err, f.Close())
	}
	l.writeTo(s, f, id, length)
	return nil
}

// Matches reports whether the log has a piece's bytes, as far as it reaches into the piece.
func (m *Mirror) Matches(encoded Piece) (bool, error) {
	p, err := encoded.decode()
	if err != nil {
		return false, err
	}
	s := m.log.newest()
	if s == nil || p.start < s.base || p.header != nil && !bytes.Equal(p.header.encode(), s.encode()) {
		return false, nil
	}
	from, to := p.framesStart(), min(m.log.End(), encoded.End)
	if from >= to {
		return p.header != nil, nil
	}
	var own bytes.Buffer
	if err := m.log.CopyRaw(&own, from, to); err != nil {
		return false, err
	}
	return bytes.Equal(own.Bytes(), p.frames[:to-from]), nil
}
