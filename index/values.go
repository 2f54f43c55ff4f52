package index

import (
	"encoding/binary"
	"slices"

	"github.com/beacon/beacon/qmail"
)

// This file encodes heads and chunks. docs/storage.md has the layout.

// A row's first byte is its change and these flags. A head that was rewritten starts with rewritten.
const (
	changeMask     = 3
	relativeOffset = 1 << 2
	laterVersion   = 1 << 3
	rewritten      = 1 << 7
)

func appendRows(b []byte, rows []row) []byte {
	for i := range rows {
		r, flags := &rows[i], len(b)
		if b = append(b, byte(r.change)); i == 0 {
			b = binary.AppendUvarint(b, uint64(r.Offset))
		} else {
			b[flags] |= relativeOffset
			b = binary.AppendVarint(b, int64(r.Offset-rows[i-1].Offset))
		}
		switch r.change {
		case putTell:
			b = binary.AppendUvarint(be.AppendUint32(b, uint32(r.Timestamp)), uint64(r.Size))
			b = binary.AppendUvarint(b, uint64(r.sender))
			if r.Version != 1 {
				b[flags] |= laterVersion
				b = binary.AppendUvarint(b, uint64(r.Version))
			}
		case addAck, forgetAck:
			b = append(b, byte(r.device))
		}
	}
	return b
}

func (d *decoder) rows(rows []row) []row {
	for at := Offset(0); len(d.rest) > 0; {
		flags := d.byte()
		if flags&relativeOffset == 0 {
			at = Offset(d.uvarint())
		} else {
			at += Offset(d.varint())
		}
		r := row{Entry: Entry{Offset: at}, change: change(flags & changeMask)}
		switch r.change {
		case putTell:
			r.Timestamp, r.Size, r.Version = qmail.Timestamp(be.Uint32(d.take(4))), uint32(d.uvarint()), 1
			r.sender = senderID(d.uvarint())
			if flags&laterVersion != 0 {
				r.Version = qmail.Version(d.uvarint())
			}
		case addAck, forgetAck:
			r.device = qmail.Device(d.byte())
		}
		d.require(flags&^(changeMask|relativeOffset|laterVersion) == 0)
		rows = append(rows, r)
	}
	return rows
}

func appendBody(b []byte, body *body) []byte {
	b = append(b, byte(len(body.entries)))
	var previous Entry
	for _, e := range body.entries {
		b = binary.AppendUvarint(b, uint64(e.Offset-previous.Offset))
		b = binary.AppendVarint(b, int64(e.Timestamp)-int64(previous.Timestamp))
		b = binary.AppendUvarint(b, uint64(e.sender^previous.sender))
		if previous = e; e.Version == 1 {
			b = binary.AppendUvarint(b, uint64(e.Size)<<1)
		} else {
			b = appendVarints(b, uint64(e.Size)<<1|1, uint64(e.Version))
		}
	}
	for _, a := range body.acks {
		if a.tells != (bitmap{}) {
			end := len(b) + 1 + (len(body.entries)+7)/8
			b = le.AppendUint64(le.AppendUint64(append(b, 1, byte(a.device)), a.tells[0]), a.tells[1])[:end+1]
		}
	}
	return append(b, 0)
}

func (d *decoder) body(b *body) {
	n := int(d.byte())
	if b.empty(); !d.require(n <= maxChunkTells) {
		return
	}
	b.entries = slices.Grow(b.entries, n)[:n]
	var e Entry
	for i := range b.entries {
		e.Offset += Offset(d.uvarint())
		e.Timestamp += qmail.Timestamp(d.varint())
		e.sender ^= senderID(d.uvarint())
		size := d.uvarint()
		if e.Size, e.Version = uint32(size>>1), 1; size&1 != 0 {
			e.Version = qmail.Version(d.uvarint())
		}
		b.entries[i] = e
	}
	for d.byte() != 0 {
		var bits [maxChunkTells / 8]byte
		device := qmail.Device(d.byte())
		copy(bits[:], d.take((n+7)/8))
		b.acks = append(b.acks, deviceAcks{bitmap{le.Uint64(bits[:]), le.Uint64(bits[8:])}, device})
	}
}

func appendHead(b []byte, keyed []chunk, tail *body) []byte {
	b = binary.AppendUvarint(append(b, rewritten), uint64(len(keyed)))
	var end Offset
	for i := range keyed {
		c := &keyed[i]
		b = appendVarints(b, uint64(c.first-end), uint64(c.last-c.first), uint64(c.earliest), uint64(c.latest-c.earliest))
		b, end = binary.AppendUvarint(append(b, c.tells), uint64(len(c.acked))), c.last
		for _, a := range c.acked {
			b = append(b, byte(a.device), a.tells)
		}
	}
	return appendBody(b, tail)
}

func hasKeyedChunks(head []byte) bool { return len(head) > 1 && head[0] == rewritten && head[1] != 0 }

// decodeHead resets the mailbox to a head's chunks, and appends the rows that follow them.
func (m *mailbox) decodeHead(b box, head []byte, rows []row) ([]row, error) {
	m.reset(b)
	d := decoder{rest: head}
	if len(head) > 0 && head[0] == rewritten {
		d.byte()
		m.decodeChunks(&d)
	}
	if rows = d.rows(rows); !d.done() {
		return rows, m.index.badKey(m.it, b.appendKey(nil))
	}
	return rows, nil
}

func (m *mailbox) decodeChunks(d *decoder) {
	var end Offset
	for n := d.uvarint(); n > 0 && !d.failed; n-- {
		c := chunk{first: end + Offset(d.uvarint())}
		c.last, c.earliest = c.first+Offset(d.uvarint()), qmail.Timestamp(d.uvarint())
		c.latest, c.tells = c.earliest+qmail.Timestamp(d.uvarint()), d.byte()
		start := len(m.counts)
		for pairs := d.take(2 * int(min(d.uvarint(), 256))); len(pairs) > 0; pairs = pairs[2:] {
			m.counts = append(m.counts, ackCount{qmail.Device(pairs[0]), pairs[1]})
		}
		d.require(c.tells > 0)
		c.acked, end = slices.Clip(m.counts[start:]), c.last
		m.chunks = append(m.chunks, c)
	}
	tail := m.newBody()
	if d.body(tail); len(tail.entries) == 0 {
		m.spare = tail
		return
	}
	m.chunks = append(m.chunks, chunk{first: tail.entries[0].Offset, last: tail.entries[len(tail.entries)-1].Offset, body: tail, outdated: true})
}

func appendVarints(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

// decoder reads a value's fields in turn. Once it has failed it yields zeros.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) done() bool { return !d.failed && len(d.rest) == 0 }

func (d *decoder) require(sound bool) bool {
	if !sound {
		*d = decoder{failed: true}
	}
	return sound
}

func (d *decoder) take(n int) (b []byte) {
	if !d.require(n <= len(d.rest)) {
		return make([]byte, n)
	}
	b, d.rest = d.rest[:n], d.rest[n:]
	return b
}

func (d *decoder) byte() byte { return d.take(1)[0] }

func (d *decoder) uvarint() uint64 {
	n, size := binary.Uvarint(d.rest)
	if d.require(size > 0) {
		d.rest = d.rest[size:]
	}
	return n
}

func (d *decoder) varint() int64 {
	n := d.uvarint()
	return int64(n>>1) ^ -int64(n&1)
}
