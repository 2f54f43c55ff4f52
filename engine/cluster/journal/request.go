package journal

import (
	"encoding/binary"
	"time"

	"github.com/beacon/beacon/internal/binread"
)

// A request and its reply have these fields, with their sizes in bytes. Integers are big-endian.
//
//	| subject (1) | seen (8) | timeout in milliseconds (4) | body |
//	| taken (1) | outcome (8) | body |
const (
	requestHeaderSize = 1 + 8 + 4
	replyHeaderSize   = 1 + 8
)

// subject says what a request's body is. A node refuses one that it does not know.
type subject uint8

const (
	aboutLog    subject = 1 // For the ServedLog. If it is empty, the sender asks only for a confirmation.
	aboutKeys   subject = 2 // A KeyState to log. The reply is empty, or the text of an error.
	aboutMember subject = 3 // The name of a member to remove. The reply is the same.
)

// request is what a standby sends to the active node.
type request struct {
	subject subject
	seen    Seq           // The last entry that the sender had applied.
	timeout time.Duration // How much longer it would wait when it sent this.
	body    []byte
}

func (r request) encode() []byte {
	b := make([]byte, 0, requestHeaderSize+len(r.body))
	b = append(b, byte(r.subject))
	b = binary.BigEndian.AppendUint64(b, uint64(r.seen))
	b = binary.BigEndian.AppendUint32(b, uint32(r.timeout.Milliseconds()))
	return append(b, r.body...)
}

func parseRequest(b []byte) (request, bool) {
	fields := binread.New(b)
	var r request
	r.subject = subject(fields.Byte())
	r.seen = Seq(fields.Uint64())
	r.timeout = time.Duration(fields.Uint32()) * time.Millisecond
	r.body = fields.Peek()
	return r, r.subject >= aboutLog && r.subject <= aboutMember && !fields.Failed()
}

// reply answers a request. The zero reply is a refusal, which promises that nothing was done.
type reply struct {
	taken   bool
	outcome Seq // A log that has this entry has all that the request changed.
	body    []byte
}

func (r reply) encode() []byte {
	b := make([]byte, 0, replyHeaderSize+len(r.body))
	b = binread.AppendBool(b, r.taken)
	b = binary.BigEndian.AppendUint64(b, uint64(r.outcome))
	return append(b, r.body...)
}

func parseReply(b []byte) (reply, bool) {
	fields := binread.New(b)
	var r reply
	r.taken = fields.Bool()
	r.outcome = Seq(fields.Uint64())
	if r.taken {
		r.body = fields.Take(fields.Len())
	}
	return r, fields.Done()
}
