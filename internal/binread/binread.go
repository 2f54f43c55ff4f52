// Package binread reads the fields of a binary value in turn. Integers of a fixed size are big-endian.
//
// A Reader that runs past the end yields zeros and remembers that it failed, so a decoder reads all
// its fields and checks once.
package binread

import (
	"encoding/binary"

	"github.com/beacon/beacon/qmail"
)

// Reader reads from a slice without copying it.
type Reader struct {
	rest   []byte
	failed bool
}

// New returns a reader at the start of b.
func New(b []byte) Reader { return Reader{rest: b} }

// Len is the number of bytes that are left. It is zero after a failure.
func (r *Reader) Len() int { return len(r.rest) }

// Peek returns the bytes that are left, and takes none.
func (r *Reader) Peek() []byte { return r.rest }

// Failed reports whether a read ran past the end, or Fail was called.
func (r *Reader) Failed() bool { return r.failed }

// Done reports whether every byte was read, without a failure.
func (r *Reader) Done() bool { return !r.failed && len(r.rest) == 0 }

// Fail marks the value as malformed, and drops what is left of it.
func (r *Reader) Fail() { *r = Reader{failed: true} }

// Take returns the next n bytes, which share the value's memory. Past the end it allocates n zeros,
// so the caller bounds an n that it has read from the value.
func (r *Reader) Take(n int) []byte {
	if n > len(r.rest) {
		r.Fail()
		return make([]byte, n)
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

// Byte reads one byte.
func (r *Reader) Byte() byte { return r.Take(1)[0] }

// Bool reads one byte, which is true unless it is zero.
func (r *Reader) Bool() bool { return r.Byte() != 0 }

// Uint16 reads two bytes.
func (r *Reader) Uint16() uint16 { return binary.BigEndian.Uint16(r.Take(2)) }

// Uint32 reads four bytes.
func (r *Reader) Uint32() uint32 { return binary.BigEndian.Uint32(r.Take(4)) }

// Uint64 reads eight bytes.
func (r *Reader) Uint64() uint64 { return binary.BigEndian.Uint64(r.Take(8)) }

// Uvarint reads what binary.AppendUvarint wrote.
func (r *Reader) Uvarint() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// Varint reads what binary.AppendVarint wrote.
func (r *Reader) Varint() int64 {
	zigzag := r.Uvarint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// Mailbox reads what qmail.Mailbox.Append wrote.
func (r *Reader) Mailbox() qmail.Mailbox { return qmail.DecodeMailbox(r.Take(qmail.MailboxSize)) }

// GUID reads a GUID's 16 bytes.
func (r *Reader) GUID() qmail.GUID { return qmail.GUID(r.Take(len(qmail.GUID{}))) }

// AppendBool writes what Bool reads.
func AppendBool(b []byte, value bool) []byte {
	if value {
		return append(b, 1)
	}
	return append(b, 0)
}
