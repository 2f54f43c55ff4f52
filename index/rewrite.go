package index

import "github.com/beacon/beacon/index/internal/lsm"

// A run's rows are appended to their mailbox's head without reading it. Now and then the worker
// rewrites a mailbox instead: it applies the rows, and puts full chunks under keys of their own.

// rewriteDue picks a mailbox about once for each chunk's worth of rows. Chance stands in for a
// count of each head's rows, which would take a read or memory for every mailbox.
func (x *Index) rewriteDue(b box, rows int, runEnd Offset) bool {
	return 2*rows >= x.chunkTells || scale(spread(spread(uint64(b))+uint64(runEnd)), x.chunkTells) < uint64(rows)
}

// writeMailboxes writes a run's rows.
func (x *Index) writeMailboxes(w lsm.Writer, r *run) error {
	it, err := x.iterator()
	if err != nil {
		return err
	}
	defer it.Release()
	m, appender := &mailbox{index: x, it: it}, rowAppender{w: w}
	var older []row
	return r.eachMailbox(func(b box, rows []row) (err error) {
		if !x.rewriteDue(b, len(rows), r.checkpoint.End) {
			return appender.write(b, rows)
		}
		if older, err = m.readHead(b, older[:0]); err != nil {
			return err
		}
		stored := m.storedChunks()
		older = append(older, rows...)
		if err := m.apply(older); err != nil {
			return err
		}
		if err := m.tidy(r.checkpoint.Horizon); err != nil {
			return err
		}
		return m.writeOver(w, stored)
	})
}

// rowAppender adds rows to heads.
type rowAppender struct {
	w          lsm.Writer
	key, value []byte
}

func (a *rowAppender) write(b box, rows []row) error {
	a.key, a.value = b.appendKey(a.key[:0]), appendRows(a.value[:0], rows)
	return a.w.Merge(a.key, a.value)
}

// storedChunks lists the first offsets of the chunks that are as their keys have them.
func (m *mailbox) storedChunks() (firsts []Offset) {
	for i := range m.chunks {
		if m.chunks[i].body == nil {
			firsts = append(firsts, m.chunks[i].first)
		}
	}
	return firsts
}

// tidy drops the chunks that have expired, and joins each that has changed to a neighbour with room.
func (m *mailbox) tidy(horizon Offset) error {
	kept := m.chunks[:0]
	for _, c := range m.chunks {
		if c.outdated {
			c.summarize()
		}
		if c.last < horizon {
			continue
		}
		n := len(kept)
		if n == 0 || c.body == nil && kept[n-1].body == nil || int(kept[n-1].tells)+int(c.tells) > m.index.chunkTells {
			kept = append(kept, c)
		} else if err := m.join(&kept[n-1], &c); err != nil {
			return err
		}
	}
	clear(m.chunks[len(kept):])
	m.chunks = kept
	return nil
}

func (m *mailbox) join(c, next *chunk) error {
	into, err := m.edit(c)
	if err != nil {
		return err
	}
	from, err := m.read(next)
	if err != nil {
		return err
	}
	for i := range from.entries {
		into.copyTell(from, i)
	}
	c.summarize()
	return nil
}

// split returns the chunks that belong under keys of their own, and the body that the head holds.
func (m *mailbox) split() (keyed []chunk, tail *body) {
	if n := len(m.chunks); n > 0 && m.chunks[n-1].body != nil {
		return m.chunks[:n-1], m.chunks[n-1].body
	}
	return m.chunks, &body{}
}

// writeOver writes a tidy mailbox's head and changed chunks, and deletes those of the stored chunks that are gone.
func (m *mailbox) writeOver(w lsm.Writer, stored []Offset) (err error) {
	keyed, tail := m.split()
	value := appendHead(nil, keyed, tail)
	if m.key = m.box.appendKey(m.key[:0]); len(m.chunks) == 0 {
		err = w.Delete(m.key)
	} else {
		err = w.Set(m.key, value)
	}
	for err == nil && len(keyed)+len(stored) > 0 {
		if len(keyed) == 0 || len(stored) > 0 && stored[0] < keyed[0].first {
			err, stored = w.Delete(appendChunkKey(m.key[:0], m.box, stored[0])), stored[1:]
			continue
		}
		c := &keyed[0]
		if keyed = keyed[1:]; len(stored) > 0 && stored[0] == c.first {
			stored = stored[1:]
		}
		if c.body != nil {
			value = appendBody(value[:0], c.body)
			err = w.Set(appendChunkKey(m.key[:0], m.box, c.first), value)
		}
	}
	return err
}

// writeAll writes every key of a tidy mailbox.
func (m *mailbox) writeAll(w lsm.Writer, value []byte) ([]byte, error) {
	if len(m.chunks) == 0 {
		return value, nil
	}
	keyed, tail := m.split()
	m.key, value = m.box.appendKey(m.key[:0]), appendHead(value[:0], keyed, tail)
	err := w.Set(m.key, value)
	for i := 0; err == nil && i < len(keyed); i++ {
		var b *body
		if b, err = m.read(&keyed[i]); err == nil {
			value = appendBody(value[:0], b)
			err = w.Set(appendChunkKey(m.key[:0], m.box, keyed[i].first), value)
		}
	}
	return value, err
}
