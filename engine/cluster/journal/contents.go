package journal

import (
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/beacon/beacon/internal/binread"
)

// The contents of an entry of format 2 are its facts, as varints, and a body:
//
//	| keys' revision | mailboxes | refills | members at | body's type (1) | body |
type bodyType uint8

const (
	plainBody      bodyType = 0 // The piece.
	compressedBody bodyType = 1 // The piece as an S2 block.
	membersBody    bodyType = 2 // Names, each after its length as a varint.

	maxFactsSize = 4*binary.MaxVarintLen64 + 1
)

// maxContentsSize leaves out the members, which are rare.
func (e *Entry) maxContentsSize() int { return maxFactsSize + s2.MaxEncodedLen(len(e.Data)) }

func (e *Entry) appendContents(b []byte) []byte {
	if e.Format == FirstFormat {
		return append(b, e.Data...)
	}
	b = e.Keys.append(b)
	b = binary.AppendUvarint(b, uint64(e.MembersAt))
	if e.MembersAt == e.Seq {
		return appendMembers(b, e.Members)
	}
	return appendPiece(b, e.Data)
}

func appendMembers(b []byte, names []string) []byte {
	b = append(b, byte(membersBody))
	for _, name := range names {
		b = binary.AppendUvarint(b, uint64(len(name)))
		b = append(b, name...)
	}
	return b
}

// appendPiece compresses the piece straight into b, and takes that back if it saves nothing.
func appendPiece(b, piece []byte) []byte {
	withType := slices.Grow(append(b, byte(compressedBody)), s2.MaxEncodedLen(len(piece)))
	room := withType[len(withType):cap(withType)]
	compressed := s2.Encode(room, piece)
	if len(compressed) < len(piece) {
		return withType[:len(withType)+len(compressed)]
	}
	b = append(b, byte(plainBody))
	return append(b, piece...)
}

func (e *Entry) decodeContents(contents []byte) (ok bool) {
	if e.Format == FirstFormat {
		e.Data = contents
		return true
	}
	r := binread.New(contents)
	e.Keys = readKeyState(&r)
	e.MembersAt = Seq(r.Uvarint())
	typeOfBody := bodyType(r.Byte())
	listsMembers := e.MembersAt == e.Seq
	if r.Failed() || e.MembersAt > e.Seq || listsMembers != (typeOfBody == membersBody) {
		return false
	}
	switch typeOfBody {
	case plainBody:
		e.Data = r.Peek()
		return true
	case compressedBody:
		e.Data, ok = decompress(r.Peek())
		return ok
	case membersBody:
		e.Members, ok = decodeMembers(r.Peek())
		return ok
	default:
		return false
	}
}

func decompress(block []byte) ([]byte, bool) {
	size, err := s2.DecodedLen(block)
	if err != nil || size > MaxBody {
		return nil, false
	}
	piece, err := s2.Decode(nil, block)
	return piece, err == nil
}

func decodeMembers(body []byte) ([]string, bool) {
	var names []string
	r := binread.New(body)
	for r.Len() > 0 && !r.Failed() {
		size := min(r.Uvarint(), MaxBody)
		names = append(names, string(r.Take(int(size))))
	}
	return names, !r.Failed()
}
