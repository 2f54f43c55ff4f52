package log

import (
	"bytes"
	"errors"
	"slices"

	"github.com/beacon/beacon/internal/binread"
)

// Piece is a span of one segment, in the form in which it travels to a Mirror. Its Data is one of:
//
//	| 0 | frames |
//	| 1 | previous base (8) | epoch (8) | salt (8) | state (2 + n) | dropped spans (4 + 16 n) | frames |
//
// The second form begins a segment.
type Piece struct {
	Start, End Offset
	Data       []byte
}

// The first byte of a piece's Data.
const (
	pieceContinuesSegment = 0
	pieceBeginsSegment    = 1
)

// pieceStartLimit keeps a piece's offsets from overflowing, and within what a segment's name can say.
const pieceStartLimit = 1 << 62

var errBadPiece = errors.New("a piece of the log is malformed")

type decodedPiece struct {
	start   Offset
	header  *header // Nil unless it begins a segment.
	dropped []Span  // The damage that was given up on in that segment, or just before it.
	frames  []byte
}

func (p decodedPiece) framesStart() Offset {
	if p.header != nil {
		return p.start + dataStart
	}
	return p.start
}

func (p decodedPiece) end() Offset { return p.framesStart() + Offset(len(p.frames)) }

func (p decodedPiece) encode() Piece {
	b := make([]byte, 0, 1+len(p.frames))
	if p.header == nil {
		b = append(b, pieceContinuesSegment)
	} else {
		b = append(b, pieceBeginsSegment)
		b = p.header.appendFields(b)
		b = be.AppendUint32(b, uint32(len(p.dropped)))
		b = appendSpans(b, p.dropped)
	}
	b = append(b, p.frames...)
	return Piece{Start: p.start, End: p.end(), Data: b}
}

// decode does not check the frames, which share the piece's memory.
func (encoded Piece) decode() (decodedPiece, error) {
	p := decodedPiece{start: encoded.Start}
	r := binread.New(encoded.Data)
	form := r.Byte()
	switch form {
	case pieceContinuesSegment:
	case pieceBeginsSegment:
		h := readHeaderFields(&r, p.start)
		p.header = &h
		spanCount := r.Uint32()
		p.dropped = readSpans(&r, spanCount)
	default:
		r.Fail()
	}
	p.frames = r.Peek()
	if r.Failed() || p.start >= pieceStartLimit || p.end() != encoded.End {
		return decodedPiece{}, errBadPiece
	}
	return p, nil
}

// BeginsSegment reports whether the piece has a segment's header.
func (encoded Piece) BeginsSegment() bool {
	return len(encoded.Data) > 0 && encoded.Data[0] != pieceContinuesSegment
}

// Records visits the records of a piece that a Mirror made from a batch. They share its memory.
func (encoded Piece) Records(visit func(at Offset, record []byte) error) error {
	p, err := encoded.decode()
	if err != nil {
		return err
	}
	at := p.framesStart()
	rest := frame(p.frames)
	for len(rest) > 0 {
		whole := len(rest) >= frameHeaderSize && rest.size() <= len(rest)
		if !whole || rest.kind() != recordFrame {
			return errBadPiece
		}
		f := rest[:rest.size()]
		if err := visit(at, slices.Clip(f.record())); err != nil {
			return err
		}
		at += Offset(len(f))
		rest = rest[len(f):]
	}
	return nil
}

// Pieces visits the log's bytes in pieces with at most size bytes of frames, which may end within a
// frame. from must be the base of a segment or the end of a piece. Damage that was not dropped ends
// it, and is returned. Nothing may be appended meanwhile.
func (l *Log) Pieces(from Offset, size int, visit func(Piece) error) error {
	for _, s := range l.allSegments() {
		if s.end <= from {
			continue
		}
		if err := l.checkUndamaged(s); err != nil {
			return err
		}
		if s.isLost() {
			continue // It was dropped, which the next segment's first piece says.
		}
		for from < s.end {
			p, err := l.readPiece(s, from, size)
			if err != nil {
				return err
			}
			if err := visit(p.encode()); err != nil {
				return err
			}
			from = p.end()
		}
	}
	return nil
}

// readPiece returns the next piece of s after an offset. That may lie before s, if lost segments do.
func (l *Log) readPiece(s *segment, after Offset, size int) (decodedPiece, error) {
	p := decodedPiece{start: max(after, s.base)}
	if p.start == s.base {
		p.header = &s.header
		for _, dropped := range l.droppedSpans() {
			if dropped.To > after && dropped.From < s.end {
				p.dropped = append(p.dropped, dropped)
			}
		}
	}
	from := p.framesStart()
	to := min(s.end, from+Offset(size))
	if from >= to {
		return p, nil
	}
	var frames bytes.Buffer
	if err := l.CopyRaw(&frames, from, to); err != nil {
		return decodedPiece{}, err
	}
	p.frames = frames.Bytes()
	return p, nil
}

// checkUndamaged returns the first damage in a segment that costs records and was not dropped.
func (l *Log) checkUndamaged(s *segment) error {
	var firstDamage error
	ignoreRecord := func(_, _ Offset, _ []byte) error { return nil }
	err := l.Scan(s.base, s.end, ignoreRecord, func(d *Damage) {
		if firstDamage == nil && d.CostsRecords() {
			firstDamage = d
		}
	})
	return errors.Join(err, firstDamage)
}
