package log

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
)

// Damage is a span of the log that should have good records and has none.
type Damage struct {
	File     string
	Position int64 // The file position of the first bad byte, in the segment as it was before any compression.
	From, To Offset
	Cause    string
}

// cause is why a span is damaged, in words for the operator.
type cause string

const (
	notLost         cause = ""
	causeChecksum   cause = "checksum mismatch"
	causeMissing    cause = "the segment is missing"
	causeHeaders    cause = "both copies of the header are bad"
	causeHeaderCopy cause = "one copy of the header is bad, which costs no record"
	causeTorn       cause = "an unfinished batch"
)

func (l *Log) newDamage(s *segment, offsets Span, why cause) *Damage {
	return &Damage{
		File:     l.segmentPath(s),
		Position: s.positionOf(max(offsets.From, s.base)),
		From:     offsets.From,
		To:       offsets.To,
		Cause:    string(why),
	}
}

// lostDamage describes a lost segment. Its end never changes, so this needs no lock.
func (l *Log) lostDamage(s *segment) *Damage {
	return l.newDamage(s, Span{From: s.base, To: s.end}, s.lost)
}

func (d *Damage) Error() string {
	if cause(d.Cause) == causeMissing {
		return fmt.Sprintf("%s is missing (log offsets %d to %d)", d.File, d.From, d.To)
	}
	return fmt.Sprintf("%s is damaged at byte %d (%d bytes from log offset %d: %s)", d.File, d.Position, d.To-d.From, d.From, d.Cause)
}

// CostsRecords is false for a bad copy of a header whose other copy is good.
func (d *Damage) CostsRecords() bool { return cause(d.Cause) != causeHeaderCopy }

func (d *Damage) span() Span { return Span{From: d.From, To: d.To} }

// Absent reports whether the damage reaches into bytes that no file has, as opposed to bytes that
// are wrong.
func (l *Log) Absent(d *Damage) bool {
	for _, s := range l.Segments() {
		endsInSegment := s.Base < d.To && d.To <= s.End
		if endsInSegment {
			fileEnd := s.Base + Offset(s.Size)
			return !s.Compressed && d.To > fileEnd
		}
	}
	return true
}

// CopyDamage writes the damaged bytes, as far as any remain, to w. For a segment that is lost or
// compressed that is the whole file.
func (l *Log) CopyDamage(w io.Writer, d *Damage) error {
	if cause(d.Cause) == causeMissing {
		return nil
	}
	f, err := l.openFile(d.File)
	if err != nil {
		return err
	}
	defer f.Close()
	var damaged io.Reader = f
	_, compressed, _ := parseSegmentName(l.opts.FS.PathBase(d.File))
	if !compressed {
		damaged = io.NewSectionReader(f, d.Position, int64(d.To-d.From))
	}
	_, err = io.Copy(w, damaged)
	return err
}

// CheckFiles reports the segments that have vanished since Open, and the headers that have gone bad
// since. Reads notice neither while they have a descriptor and a header from before; the next Open would.
func (l *Log) CheckFiles(damaged func(*Damage)) error {
	for _, s := range l.allSegments() {
		if s.isLost() {
			continue
		}
		onDisk, err := l.rereadHeader(s)
		if err != nil {
			return err
		}
		for _, d := range l.damageSinceOpen(s, onDisk) {
			if !l.wasDropped(d.span()) {
				damaged(d)
			}
		}
	}
	return nil
}

// rereadHeader returns a segment as the next Open would find it, as far as its header goes.
func (l *Log) rereadHeader(s *segment) (*segment, error) {
	onDisk := newSegment(s.base, s.compressed)
	f, err := l.openFile(l.segmentPath(s))
	if errors.Is(err, fs.ErrNotExist) {
		onDisk.lost = causeMissing
		return onDisk, nil
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if err := onDisk.readHeader(f); err != nil {
		return nil, fmt.Errorf("read %s: %w", l.segmentPath(s), err)
	}
	return onDisk, nil
}

// damageSinceOpen compares a segment as it was opened with what rereadHeader found.
func (l *Log) damageSinceOpen(s, onDisk *segment) []*Damage {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.retired {
		return nil // The log itself has removed the file, or will.
	}
	if onDisk.isLost() {
		return []*Damage{l.newDamage(s, Span{From: s.base, To: s.end}, onDisk.lost)}
	}
	var damage []*Damage
	for i, bad := range onDisk.badHeaders {
		if bad && !s.badHeaders[i] {
			damage = append(damage, l.newDamage(s, s.headerCopy(i), causeHeaderCopy))
		}
	}
	return damage
}
