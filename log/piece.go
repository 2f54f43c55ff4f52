package log

import (
	"bytes"
	"errors"
	"slices"
)

// Piece is a stretch of one segment, in the form in which it travels to a Mirror.
//
//	| 0 | frames |
//	| 1 | previous base (8) | epoch (8) | salt (8) | state (2 + n) | dropped spans (4 + 16 n) | frames |
//
// The second form begins a segment.
type Piece struct {
	Start, End Offset
	Data       []byte
}

type piece struct {
	start   Offset
	header  *header // Nil unless it begins a segment.
	dropped []span  // The damage that was given up on in that segment, or just before it.
	frames  []byte
}

const pieceHeaderFields = 1 + 3*8 + 2

var errBadPiece = errors.New("a piece of the log is malformed")

func (p piece) framesStart() Offset {
	if p.header != nil {
		return p.start + dataStart
	}
	return p.start
}

func (p piece) encode() Piece {
	b := make([]byte, 1, 1+len(p.frames))
	if h := p.header; h != nil {
		b[0] = 1
		b = be.AppendUint64(be.AppendUint64(be.AppendUint64(b, uint64(h.previous)), uint64(h.epoch)), h.salt)
		b = append(be.AppendUint16(b, uint16(len(h.state))), h.state...)
		b = be.AppendUint32(b, uint32(len(p.dropped)))
		for _, s := range p.dropped {
			b = be.AppendUint64(be.AppendUint64(b, uint64(s.from)), uint64(s.to))
		}
	}
	return Piece{p.start, p.framesStart() + Offset(len(p.frames)), append(b, p.frames...)}
}

func (encoded Piece) decode() (piece, error) {
	p, b := piece{start: encoded.Start}, encoded.Data
	switch {
	case len(b) > 0 && b[0] == 0:
		p.frames = b[1:]
	case len(b) >= pieceHeaderFields && b[0] == 1:
		h := header{base: p.start, previous: Offset(be.Uint64(b[1:])), epoch: Epoch(be.Uint64(b[9:])), salt: be.Uint64(b[17:])}
		size := int(be.Uint16(b[25:]))
		if b = b[pieceHeaderFields:]; size > maxStateSize || len(b) < size+4 || h.previous > h.base {
			return p, errBadPiece
		}
		h.state = append([]byte{}, b[:size]...)
		spans := int64(be.Uint32(b[size:]))
		if b = b[size+4:]; int64(len(b)) < 16*spans {
			return p, errBadPiece
		}
		for ; spans > 0; spans, b = spans-1, b[16:] {
			p.dropped = append(p.dropped, span{Offset(be.Uint64(b)), Offset(be.Uint64(b[8:]))})
		}
		p.header, p.frames = &h, b
	default:
		return p, errBadPiece
	}
	if encoded.Start >= 1<<62 || p.framesStart()+Offset(len(p.frames)) != encoded.End {
		return p, errBadPiece
	}
	return p, nil
}

// Pieces visits the log's bytes in pieces with at most size bytes of frames. from must be the base
// of a segment or the end of a piece. Damage that was not dropped ends it, and is returned.
func (l *Log) Pieces(from Offset, size int, visit func(Piece) error) error {
	l.mu.Lock()
	segments, dropped := slices.Clone(l.segments), slices.Clone(l.dropped)
	l.mu.Unlock()
	for _, s := range segments {
		if s.end <= from {
			continue
		}
		if err := l.checkWhole(s); err != nil {
			return err
		} else if s.lost != "" {
			continue
		}
		for from < s.end {
			p := piece{start: max(from, s.base)}
			if p.start == s.base {
				p.header = &s.header
				p.dropped = slices.DeleteFunc(slices.Clone(dropped), func(d span) bool { return d.to <= from || d.from >= s.end })
			}
			var frames bytes.Buffer
			if from = min(s.end, p.framesStart()+Offset(size)); from > p.framesStart() {
				if err := l.CopyRaw(&frames, p.framesStart(), from); err != nil {
					return err
				}
			}
			p.frames = frames.Bytes()
			if err := visit(p.encode()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Log) checkWhole(s *segment) error {
	var damage error
	err := l.Scan(s.base, s.end, func(_, _ Offset, _ []byte) error { return nil }, func(d *Damage) {
		if damage == nil && d.Cause != causeHeaderCopy {
			damage = d
		}
	})
	return errors.Join(err, damage)
}

// BeginsSegment reports whether the piece has a segment's header.
func (encoded Piece) BeginsSegment() bool { return len(encoded.Data) > 0 && encoded.Data[0] != 0 }

// Records visits the records of a piece that Cut made. They share its memory.
func (encoded Piece) Records(visit func(at Offset, record []byte) error) error {
	p, err := encoded.decode()
	for at, rest := p.framesStart(), frame(p.frames); err == nil && len(rest) > 0; {
		if len(rest) < frameHeaderSize || rest.kind() != recordFrame || rest.size() > len(rest) {
			return errBadPiece
		}
		size := rest.size()
		err = visit(at, rest[:size:size].record())
		at, rest = at+Offset(size), rest[size:]
	}
	return err
}
