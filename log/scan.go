package log

import "fmt"

// Scan visits the records from one offset up to another, in order. The record is valid during the
// call. Bytes that should be records and are not, trimmed ones included, go to damaged, and the
// scan goes on. An error from visit ends the scan and is returned.
//
// from must be a record's offset, the end of one, or a segment's base.
func (l *Log) Scan(from, to Offset, visit func(at, end Offset, record []byte) error, damaged func(*Damage)) error {
	sc := scan{log: l, visit: visit, damaged: damaged}
	for from < to {
		s, h, end, err := l.locate(from)
		if err != nil || s == nil {
			return err
		}
		err = sc.segment(s, h, Span{From: from, To: min(to, end)})
		h.release()
		if err != nil {
			return err
		}
		from = end
	}
	return nil
}

// ScanStart is the last offset from which a Scan reaches the given one, or else the log's start.
func (l *Log) ScanStart(at Offset) Offset {
	var start Offset
	for i, s := range l.Segments() {
		if i == 0 || s.Base <= at {
			start = s.Base
		}
	}
	return start
}

// scan is one call of Scan.
type scan struct {
	log     *Log
	visit   func(at, end Offset, record []byte) error
	damaged func(*Damage)
}

func (sc scan) report(d *Damage) {
	if !sc.log.wasDropped(d.span()) {
		sc.damaged(d)
	}
}

// segment scans offsets that lie in s, or before it if s is the log's first segment.
func (sc scan) segment(s *segment, h *handle, offsets Span) error {
	if offsets.From < s.base {
		trimmed := Span{From: offsets.From, To: s.base}
		sc.report(sc.log.newDamage(newSegment(s.previous, false), trimmed, causeMissing))
	}
	if s.isLost() {
		sc.report(sc.log.lostDamage(s))
		return nil
	}
	for i, bad := range s.badHeaders {
		if bad && s.headerCopy(i).From >= offsets.From {
			sc.report(sc.log.newDamage(s, s.headerCopy(i), causeHeaderCopy))
		}
	}
	return sc.frames(s, h, max(offsets.From, s.firstFrame()), offsets.To)
}

// frames visits the records between two offsets of s, and reports whatever else lies there.
func (sc scan) frames(s *segment, h *handle, from, to Offset) error {
	w := newWalker(h, s.header, s.positionOf(from), s.positionOf(to))
	for expected := from; expected < to; {
		position, f, err := w.next()
		if err != nil {
			return fmt.Errorf("read %s: %w", sc.log.segmentPath(s), err)
		}
		if f == nil {
			sc.report(sc.log.newDamage(s, Span{From: expected, To: to}, causeChecksum))
			return nil
		}
		at := s.offsetAt(position)
		if at > expected {
			sc.report(sc.log.newDamage(s, Span{From: expected, To: at}, causeChecksum))
		}
		end := at + Offset(len(f))
		if f.kind() == recordFrame {
			if err := sc.visit(at, end, f.record()); err != nil {
				return err
			}
		}
		expected = end
	}
	return nil
}
