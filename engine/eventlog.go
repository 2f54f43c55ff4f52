package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// errDamaged says that a record proved to be damaged, and is now known to be.
var errDamaged = errors.New("the record is damaged")

// eventLog is the log read as events, with the damage found in it. Only the journal appends to it.
type eventLog struct {
	*log.Log
	logger   *slog.Logger
	inMember func() bool   // Is told of damage, and reports whether the store is a member of a cluster.
	expired  atomic.Uint64 // The offset before which damage costs nothing.
	damage   damageSet
	skipped  *skippedDamage // Nil if the store is only read.
	damaged  atomic.Uint64
}

func openEventLog(dir *directory, opts *Options) (*eventLog, error) {
	var skipped *skippedDamage
	if !opts.ReadOnly {
		loaded, err := loadSkippedDamage(dir)
		if err != nil {
			return nil, err
		}
		skipped = loaded
	}
	l, err := log.Open(dir.path(logDir), log.Options{
		FS: dir.fs, SegmentSize: opts.SegmentSize, MaxOpenFiles: opts.segmentFiles(), ReadOnly: opts.ReadOnly, Logger: opts.Logger,
	})
	if err != nil {
		return nil, err
	}
	if torn := l.Torn(); torn != nil {
		opts.Logger.Warn("cut an unfinished batch from the end of the log", "file", torn.File, "byte", torn.Position, "bytes", uint64(torn.To-torn.From))
	}
	return &eventLog{Log: l, logger: opts.Logger, skipped: skipped, inMember: func() bool { return dir.noteDamage(opts.ReadOnly) }}, nil
}

// scan decodes a stretch of the log. The event is valid during the call, and ends at end.
func (l *eventLog) scan(part span, visit func(ev *Event, end Offset) error, damaged func(*Damage)) error {
	var ev Event
	return l.Scan(part.from, part.to, func(at, end Offset, encoded []byte) error {
		if err := ev.UnmarshalBinary(encoded); err != nil {
			return fmt.Errorf("log offset %d: %w", at, err)
		}
		ev.Offset, ev.size = at, uint32(len(encoded))
		return visit(&ev, end)
	}, damaged)
}

// readPublication reads an event into buf's spare room, and returns buf extended by it.
func (l *eventLog) readPublication(m qmail.Mailbox, at Offset, size uint32, ev *Event, buf []byte) ([]byte, error) {
	encoded, extended, err := l.Read(at, int(size), buf)
	if err != nil {
		// Readers will pass a damaged Tell for good, so one bad read is not proof enough.
		if _, bad := errors.AsType[*Damage](err); bad {
			encoded, extended, err = l.Read(at, int(size), buf)
		}
		if damage, bad := errors.AsType[*Damage](err); bad {
			l.noteDamage(damage)
			return buf, errDamaged
		} else if err != nil {
			return buf, err
		}
	}
	if ev.UnmarshalBinary(encoded) != nil || !slices.ContainsFunc(ev.Deliveries, func(d Delivery) bool { return d.Mailbox == m }) {
		return buf, fmt.Errorf("the index points mailbox %s at log offset %d, which is not its Tell: rebuild the index", m, at)
	}
	return extended, nil
}

// matters reports whether damage may have cost a Tell that has not expired.
func (l *eventLog) matters(d *Damage) bool { return d.To > Offset(l.expired.Load()) }

// noteDamage logs and counts each piece of damage once, and keeps readers off it.
func (l *eventLog) noteDamage(d *Damage) {
	if !l.matters(d) {
		return
	}
	consequence := "the rest is served; run beacon verify"
	if l.inMember() { // Before any reader can pass over it.
		consequence = "this node serves nothing until it joins again with an empty data directory"
	} else if l.skipped != nil && d.CostsRecords() {
		if err := l.skipped.add(d); err != nil {
			l.logger.Error("cannot note the damage; run beacon rebuild if its records are put back", "error", err)
		}
	}
	if l.damage.add(span{d.From, d.To}) {
		l.damaged.Add(1)
		l.logger.Error("the log is damaged; "+consequence, "damage", d.Error())
	}
}

// noteLostSegments finds the damage that shows without reading a record.
func (l *eventLog) noteLostSegments(horizon Offset) error {
	known := horizon
	for _, s := range l.Segments() {
		lostUntil := s.Base
		if s.State == nil {
			lostUntil = s.End
		}
		if err := l.scan(span{known, lostUntil}, func(*Event, Offset) error { return nil }, l.noteDamage); err != nil {
			return err
		}
		known = max(known, s.End)
	}
	return nil
}

func (l *eventLog) report(s *Stats) {
	s.DamagedRecords, s.PendingUnlinks, s.End = l.damaged.Load(), l.Obsolete(), l.End()
	for _, segment := range l.Segments() {
		s.Segments++
		s.LogBytes += segment.Size
	}
}
