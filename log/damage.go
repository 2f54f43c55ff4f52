package log

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/internal/durable"
)

// Damage is a stretch of the log that holds no good record and should.
type Damage struct {
	File     string
	Position int64 // Of the first bad byte, in the segment as it was before any compression.
	From, To Offset
	Cause    string
}

const (
	causeChecksum   = "checksum mismatch"
	causeMissing    = "the segment is missing"
	causeHeaders    = "both copies of the header are bad"
	causeHeaderCopy = "one copy of the header is bad, which costs no record"
	causeTorn       = "an unfinished batch"
)

func (d *Damage) Error() string {
	if d.Cause == causeMissing {
		return fmt.Sprintf("%s is missing (log offsets %d to %d)", d.File, d.From, d.To)
	}
	return fmt.Sprintf("%s is damaged at byte %d (%d bytes from log offset %d: %s)", d.File, d.Position, d.To-d.From, d.From, d.Cause)
}

func (l *Log) damage(s *segment, from, to Offset, cause string) *Damage {
	return &Damage{l.path(s.name()), int64(max(from, s.base) - s.base), from, to, cause}
}

// CheckFiles reports the segments that have vanished since Open, and the headers that have gone bad
// since. Reads notice neither while they have a descriptor and a header from before; the next Open would.
func (l *Log) CheckFiles(damaged func(*Damage)) error {
	l.mu.Lock()
	segments := slices.Clone(l.segments)
	l.mu.Unlock()
	for _, s := range segments {
		if s.lost != "" {
			continue
		}
		now := &segment{header: header{base: s.base}, compressed: s.compressed}
		if f, err := l.open(l.path(s.name())); errors.Is(err, fs.ErrNotExist) {
			now.lost = causeMissing
		} else if err != nil {
			return err
		} else if err := errors.Join(now.readHeader(f), f.Close()); err != nil {
			return fmt.Errorf("read %s: %w", l.path(s.name()), err)
		}
		for _, d := range l.changesOf(s, now) {
			if !l.wasDropped(d) {
				damaged(d)
			}
		}
	}
	return nil
}

// changesOf compares a segment as it was opened with its file as it is now.
func (l *Log) changesOf(s, now *segment) (damage []*Damage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case s.retired:
		return nil
	case now.lost != "":
		return []*Damage{l.damage(s, s.base, s.end, now.lost)}
	}
	for i, bad := range now.badHeaders {
		if start := s.base + Offset(i*headerSize); bad && !s.badHeaders[i] {
			damage = append(damage, l.damage(s, start, start+headerSize, causeHeaderCopy))
		}
	}
	return damage
}

// span is the offsets from one up to another.
type span struct{ from, to Offset }

// droppedName is the file that lists damage an operator has given up on. Listing it, rather than
// rewriting segments, means that a repair cannot make anything worse.
const droppedName = "DROPPED"

// CopyDamage writes the damaged bytes, as far as any remain, to w. For a segment that is lost or
// compressed that is the whole file.
func (l *Log) CopyDamage(w io.Writer, d *Damage) error {
	if d.Cause == causeMissing {
		return nil
	}
	f, err := l.open(d.File)
	if err != nil {
		return err
	}
	defer f.Close()
	var part io.Reader = io.NewSectionReader(f, d.Position, int64(d.To-d.From))
	if _, compressed, _ := parseSegmentName(l.opts.FS.PathBase(d.File)); compressed {
		part = f
	}
	_, err = io.Copy(w, part)
	return err
}

// Drop durably turns damage into a gap that Scan no longer reports.
func (l *Log) Drop(damage []*Damage) error {
	l.upkeep.Lock()
	defer l.upkeep.Unlock()
	if err := l.writable(); err != nil {
		return err
	}
	l.mu.Lock()
	dropped := slices.Clone(l.dropped)
	l.mu.Unlock()
	for _, d := range damage {
		dropped = append(dropped, span{d.From, d.To})
	}
	return l.writeDropped(dropped)
}

func (l *Log) writeDropped(dropped []span) error {
	var b []byte
	for _, s := range dropped {
		b = be.AppendUint64(be.AppendUint64(b, uint64(s.from)), uint64(s.to))
	}
	err := durable.Replace(l.opts.FS, l.path(droppedName), func(f vfs.File) error {
		_, err := f.Write(appendChecksum(b))
		return err
	})
	if err != nil {
		return err
	}
	l.mu.Lock()
	l.dropped = dropped
	l.mu.Unlock()
	return nil
}

// loadDropped ignores a garbled list: the worst that follows is that old damage is reported again.
func (l *Log) loadDropped() error {
	f, err := l.open(l.path(droppedName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	b, err := io.ReadAll(f)
	if err != nil || !checksumHolds(b) {
		return err
	}
	for ; len(b) > 16; b = b[16:] {
		l.dropped = append(l.dropped, span{Offset(be.Uint64(b)), Offset(be.Uint64(b[8:]))})
	}
	return nil
}

func (l *Log) wasDropped(d *Damage) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.dropped, func(s span) bool { return s.from <= d.From && d.To <= s.to })
}

// CopyRaw writes one segment's bytes between two offsets to w, as they were before any
// compression and without checking them. What a truncated file lacks is written as zeros.
func (l *Log) CopyRaw(w io.Writer, from, to Offset) error {
	s, h, end, err := l.locate(from)
	if err != nil {
		return err
	} else if h != nil {
		defer h.release()
	}
	if h == nil || from < s.base+dataStart || to > end {
		return fmt.Errorf("no readable segment holds log offsets %d to %d", from, to)
	}
	block := make([]byte, copyBytes)
	for position := int64(from - s.base); position < int64(to-s.base) && err == nil; position += copyBytes {
		if block, err = readPadded(h, block, position, int64(to-s.base)); err == nil {
			_, err = w.Write(block)
		}
	}
	return err
}
