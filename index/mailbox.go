package index

import (
	"bytes"
	"slices"
	"unsafe"

	"github.com/beacon/beacon/index/internal/lsm"
)

// mailbox is one mailbox's order in memory: a summary of each chunk, and the bodies of those that
// have no key in Pebble or differ from it. Readers, the worker and snapshots all get one in the
// same way, by decoding its head and applying rows.
type mailbox struct {
	index *Index
	it    *lsm.Iterator // Of the view that the head came from.
	box   box

	chunks []chunk // In order, and none empty.
	grown  bool    // It may take more memory than when that was last counted.

	recent      body   // The body that was last read from Pebble,
	recentFirst Offset // and the first offset of its chunk.
	spare       *body
	counts      []ackCount // Memory for the summaries of the head.
	key         []byte
}

// reset makes it an empty mailbox, and keeps its memory.
func (m *mailbox) reset(b box) {
	if n := len(m.chunks); n > 0 && m.chunks[n-1].body != nil {
		m.spare = m.chunks[n-1].body
	}
	clear(m.chunks)
	m.box, m.chunks, m.counts, m.grown = b, m.chunks[:0], m.counts[:0], true
	m.recent.empty()
}

func (m *mailbox) newBody() *body {
	b := m.spare
	if m.spare = nil; b == nil {
		return new(body)
	}
	b.empty()
	return b
}

// seek returns the value of m.key, or nil if there is none.
func (m *mailbox) seek() ([]byte, error) {
	if !m.it.SeekPrefixGE(m.key) || !bytes.Equal(m.it.Key(), m.key) {
		return nil, m.it.Error()
	}
	return m.it.ValueAndErr()
}

// readHead takes the chunks from Pebble, and appends the rows that are still to be applied to them.
func (m *mailbox) readHead(b box, rows []row) ([]row, error) {
	m.key = b.appendKey(m.key[:0])
	head, err := m.seek()
	if err != nil {
		return rows, err
	}
	return m.decodeHead(b, head, rows)
}

// read returns a chunk's body, which is valid until the next read.
func (m *mailbox) read(c *chunk) (*body, error) {
	if c.body != nil {
		return c.body, nil
	}
	if len(m.recent.entries) > 0 && m.recentFirst == c.first {
		return &m.recent, nil
	}
	m.key = appendChunkKey(m.key[:0], m.box, c.first)
	value, err := m.seek()
	if err != nil {
		return nil, err
	}
	d, room := decoder{rest: value}, cap(m.recent.entries)+cap(m.recent.acks)
	if d.body(&m.recent); !d.done() || len(m.recent.entries) != int(c.tells) || m.recent.entries[0].Offset != c.first {
		m.recent.empty()
		return nil, m.index.badKey(m.it, m.key)
	}
	m.recentFirst, m.grown = c.first, m.grown || room != cap(m.recent.entries)+cap(m.recent.acks)
	return &m.recent, nil
}

// edit returns a chunk's body for changing.
func (m *mailbox) edit(c *chunk) (*body, error) {
	if c.body == nil {
		if _, err := m.read(c); err != nil {
			return nil, err
		}
		c.body = m.newBody()
		*c.body, m.recent = m.recent, *c.body
	}
	c.outdated = true
	return c.body, nil
}

// search returns the first chunk that reaches an offset.
func (m *mailbox) search(at Offset) int {
	low, high := 0, len(m.chunks)
	for low < high {
		if middle := (low + high) / 2; m.chunks[middle].last < at {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// apply takes rows, oldest first. After an error the mailbox is of no use.
func (m *mailbox) apply(rows []row) error {
	for i := range rows {
		r, err := &rows[i], error(nil)
		if n := len(m.chunks); r.change == putTell && (n == 0 || m.chunks[n-1].last < r.Offset) {
			m.push(r.Entry)
		} else if r.change == putTell {
			err = m.insert(r.Entry)
		} else {
			err = m.amend(r)
		}
		if m.grown = true; err != nil {
			return err
		}
	}
	return nil
}

func (m *mailbox) push(e Entry) {
	n := len(m.chunks)
	if n == 0 || m.chunks[n-1].body == nil || len(m.chunks[n-1].body.entries) >= m.index.chunkTells {
		m.chunks, n = append(m.chunks, chunk{first: e.Offset, body: m.newBody()}), n+1
	}
	c := &m.chunks[n-1]
	c.body.entries, c.last, c.outdated = append(c.body.entries, e), e.Offset, true
}

// insert takes a Tell that is not the newest, which no log gives. It cuts a chunk in two there.
func (m *mailbox) insert(e Entry) error {
	i := m.search(e.Offset)
	old, err := m.edit(&m.chunks[i])
	if err != nil {
		return err
	}
	place, found := old.search(e.Offset)
	if found {
		old.entries[place] = e
		return nil
	}
	parts := []chunk{{body: new(body)}, {body: &body{entries: []Entry{e}}}, {body: new(body)}}
	for j := range old.entries {
		if j < place {
			parts[0].body.copyTell(old, j)
		} else {
			parts[2].body.copyTell(old, j)
		}
	}
	parts = slices.DeleteFunc(parts, func(c chunk) bool { return len(c.body.entries) == 0 })
	for j := range parts {
		parts[j].summarize()
	}
	m.chunks = slices.Replace(m.chunks, i, i+1, parts...)
	return nil
}

// amend applies a removal or an ack, unless its Tell is gone.
func (m *mailbox) amend(r *row) error {
	i := m.search(r.Offset)
	if i == len(m.chunks) || m.chunks[i].first > r.Offset {
		return nil
	}
	b, err := m.edit(&m.chunks[i])
	if err != nil {
		return err
	}
	switch place, found := b.search(r.Offset); {
	case !found:
	case r.change != removeTell:
		b.setAck(place, r.device, r.change == addAck)
	case len(b.entries) > 1:
		b.remove(place)
	default:
		m.chunks, m.spare = slices.Delete(m.chunks, i, i+1), b
	}
	return nil
}

// find returns the Tell at an offset.
func (m *mailbox) find(at Offset) (e Entry, acked Devices, found bool, err error) {
	err = m.scan(at, at, func(entry Entry, devices Devices) bool {
		e, acked, found = entry, devices, true
		return false
	})
	return e, acked, found, err
}

// scan visits the Tells from one offset to another, both included.
func (m *mailbox) scan(from, to Offset, visit func(Entry, Devices) bool) error {
	for i := m.search(from); i < len(m.chunks) && m.chunks[i].first <= to; i++ {
		b, err := m.read(&m.chunks[i])
		if err != nil {
			return err
		}
		for place, _ := b.search(from); place < len(b.entries); place++ {
			if b.entries[place].Offset > to || !visit(b.entries[place], b.devicesOf(place)) {
				return nil
			}
		}
	}
	return nil
}

// bytes is about the memory that it takes.
func (m *mailbox) bytes() int {
	n := cap(m.chunks)*int(unsafe.Sizeof(chunk{})) + 2*cap(m.counts) + m.recent.bytes() + m.spare.bytes()
	for i := range m.chunks {
		if c := &m.chunks[i]; c.body != nil {
			n += c.body.bytes() + 2*cap(c.body.acks)
		}
	}
	return n
}

func (b *body) bytes() int {
	if b == nil {
		return 0
	}
	return int(unsafe.Sizeof(*b)) + cap(b.entries)*int(unsafe.Sizeof(Entry{})) + cap(b.acks)*int(unsafe.Sizeof(deviceAcks{}))
}
