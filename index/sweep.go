package index

import (
	"bytes"

	"github.com/beacon/beacon/index/internal/lsm"
	"github.com/beacon/beacon/log"
)

// Expired Tells cost a reader nothing, since reads start at the horizon; they only take space. Pebble has
// no compaction filter, and deleting each key costs more than writing it did. So a sweep goes through the
// GUIDs and then the mailboxes, and in each step copies what is live in one range of keys into a table
// that replaces the range.
//
// Invariants:
//
//   - The sweep is the worker's, so no run is written during a step and the copy misses nothing.
//   - It goes by the horizon that is stored with the checkpoint, so Pebble never lacks a Tell that is live
//     by its own checkpoint.
//   - A step changes nothing that a read from the horizon on can see. So a sweep may stop anywhere, and
//     after a restart it begins again.
//   - A range ends between two GUIDs or two mailboxes, so a head is replaced together with its chunks.
//   - Only a whole sweep counts, and as of the horizon that it began with.
type sweep struct {
	horizon log.Offset // When it began.
	next    []byte     // The key at which the next step starts. Nil between sweeps.
}

// sweepStepBytes is about how much a step reads, which bounds the wait of a sealed run.
const sweepStepBytes = 4 << 20

func (s *sweep) running() bool { return s.next != nil }

// sweepDue reports whether half of the index has expired, so that a Tell is copied about once in its life.
func sweepDue(c Checkpoint, swept log.Offset) bool {
	if c.Horizon <= swept {
		return false
	}
	expired := c.Horizon - swept
	live := c.End - c.Horizon
	return expired >= live
}

// endOfSpace is the first key after all of a space.
func endOfSpace(space byte) []byte { return []byte{space + 1} }

func (w *worker) sweepStep() error {
	horizon := w.written.checkpoint.Horizon
	if !w.sweep.running() {
		w.sweep = sweep{horizon: horizon, next: []byte{guidSpace}}
	}
	start := w.sweep.next
	end, err := w.index.db.Replace(start, func(table lsm.Writer) ([]byte, error) {
		return w.index.copyLive(table, start, horizon)
	})
	if err != nil {
		return err
	}
	switch {
	case bytes.Equal(end, endOfSpace(guidSpace)):
		w.sweep.next = []byte{mailboxSpace}
	case bytes.Equal(end, endOfSpace(mailboxSpace)):
		w.written.swept = w.sweep.horizon
		w.sweep = sweep{}
		w.restartHeads() // The copy is still right for readers, but has the expired Tells too.
	default:
		w.sweep.next = end
	}
	var key []byte
	inRange := func(b box) bool {
		key = appendHeadKey(key[:0], b)
		return bytes.Compare(key, start) >= 0 && bytes.Compare(key, end) < 0
	}
	return w.installView(viewChange{changed: inRange})
}

// copyLive copies one range within the space of start, and returns the key that the range ends before.
func (x *Index) copyLive(table lsm.Writer, start []byte, horizon log.Offset) ([]byte, error) {
	keys, err := x.iterator()
	if err != nil {
		return nil, err
	}
	defer keys.Release()
	chunks, err := x.iterator()
	if err != nil {
		return nil, err
	}
	defer chunks.Release()
	copier := liveCopier{
		horizon: horizon,
		mailbox: mailbox{index: x, it: chunks},
		writer:  mailboxWriter{table: table},
	}

	space := start[0]
	bytesRead := 0
	var lastPrefix []byte
	for keys.SeekGE(start); keys.Valid() && keys.Key()[0] == space; keys.Next() {
		key := keys.Key()
		prefix := key[:prefixSize(key)]
		if bytesRead >= sweepStepBytes && !bytes.Equal(prefix, lastPrefix) {
			return bytes.Clone(prefix), nil
		}
		lastPrefix = append(lastPrefix[:0], prefix...)
		value, err := keys.ValueAndErr()
		if err != nil {
			return nil, err
		}
		bytesRead += len(key) + len(value)
		if err := copier.copy(key, value); err != nil {
			return nil, err
		}
	}
	return endOfSpace(space), keys.Error()
}

// liveCopier writes what has not expired of each key that it is given.
type liveCopier struct {
	horizon log.Offset
	writer  mailboxWriter
	mailbox mailbox
	rows    []row
}

func (c *liveCopier) copy(key, value []byte) error {
	switch {
	case key[0] == guidSpace:
		return c.copyGUID(key, value)
	case isHeadKey(key):
		return c.copyMailbox(boxOfHeadKey(key), value)
	default: // A chunk was copied with its head.
		return nil
	}
}

func (c *liveCopier) copyGUID(key, value []byte) error {
	v, err := c.mailbox.index.decodeGUIDValue(key, value)
	if err != nil {
		return err
	}
	if v.offset < c.horizon {
		return nil
	}
	return c.writer.table.Set(key, value)
}

func (c *liveCopier) copyMailbox(b box, head []byte) error {
	m := &c.mailbox
	var err error
	c.rows, err = m.load(b, head, c.rows)
	if err != nil {
		return err
	}
	if err := m.trim(c.horizon); err != nil {
		return err
	}
	return c.writer.writeAll(m)
}

// trim tidies the mailbox, and also takes the expired Tells out of the chunk that the horizon cuts through.
func (m *mailbox) trim(horizon log.Offset) error {
	if err := m.tidy(horizon); err != nil {
		return err
	}
	if len(m.chunks) == 0 || m.chunks[0].first >= horizon {
		return nil
	}
	oldest := &m.chunks[0]
	b, err := m.editBody(oldest)
	if err != nil {
		return err
	}
	for b.entries[0].Offset < horizon {
		b.remove(0)
	}
	oldest.summarize()
	return nil
}
