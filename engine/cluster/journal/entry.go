package journal

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/beacon/beacon/internal/binread"
	"github.com/beacon/beacon/log"
)

// An entry has these fields, with their sizes in bytes. Integers are big-endian.
//
//	| format (1) | kind (1) | sequence (8) | writer (8) | start (8) | end (8) | previous hash (16) | contents | hash (16) |
//
// In format 1 the contents are the piece of the log from the offset start to end. contents.go has
// those of format 2. The hash covers all before it.
const (
	hashSize        = 16
	entryHeaderSize = 1 + 1 + 4*8 + hashSize

	// MaxBody leaves room for headers in a NATS message of 1 MiB.
	MaxBody = 1<<20 - 4096
	// FullBody is the size at which a batch should end.
	FullBody = 512 << 10
)

// Format is the version of an entry. A journal keeps to one until all its members know the next.
type Format uint8

// The formats.
const (
	FirstFormat   Format = 1 // It has neither facts nor compression.
	CurrentFormat Format = 2
)

// Kind says who wrote an entry, and so who may write the next.
type Kind uint8

// The kinds of entry.
const (
	Copied   Kind = 1 // By the founder, who has not finished.
	Written  Kind = 2 // By the active node.
	Resigned Kind = 3 // By a founder or an active node that is done: anybody may claim at once.
)

// Hash is the start of the SHA-256 of an entry, and so of all before it.
type Hash [hashSize]byte

// Facts are what the journal says besides the log. Each entry repeats them, so they outlive a purge.
type Facts struct {
	Format    Format
	Keys      KeyState // A node has these keys before it applies the entry.
	MembersAt Seq      // The latest entry that lists the members, or zero.
}

// Entry is one message of the journal. Its piece is empty unless it holds a batch of events.
type Entry struct {
	log.Piece
	Facts
	Kind     Kind
	Seq      Seq
	Writer   NodeID   // Zero for the founder.
	Members  []string // Only in the entry at MembersAt.
	Previous Hash
	Hash     Hash
}

var (
	errGarbledEntry = errors.New("an entry is garbled")
	errNewerEntry   = errors.New("an entry is from a newer version of Beacon: upgrade this node")
)

// Encode sets the entry's Hash and returns its bytes.
func (e *Entry) Encode() []byte {
	b := make([]byte, 0, entryHeaderSize+e.maxContentsSize()+hashSize)
	b = append(b, byte(e.Format), byte(e.Kind))
	b = binary.BigEndian.AppendUint64(b, uint64(e.Seq))
	b = binary.BigEndian.AppendUint64(b, uint64(e.Writer))
	b = binary.BigEndian.AppendUint64(b, uint64(e.Start))
	b = binary.BigEndian.AppendUint64(b, uint64(e.End))
	b = append(b, e.Previous[:]...)
	b = e.appendContents(b)
	e.Hash = hashOf(b)
	return append(b, e.Hash[:]...)
}

// Decode checks that a message is a whole entry, written for the sequence at which it lies. The
// entry's Data may share the message's memory.
func Decode(m Message) (Entry, error) {
	r := binread.New(m.Data)
	var e Entry
	e.Format = Format(r.Byte())
	if e.Format > CurrentFormat {
		return Entry{}, errNewerEntry
	}
	contentsSize := len(m.Data) - entryHeaderSize - hashSize
	if e.Format < FirstFormat || contentsSize < 0 {
		return Entry{}, garbledAt(m.Seq)
	}

	e.Kind = Kind(r.Byte())
	e.Seq = Seq(r.Uint64())
	e.Writer = NodeID(r.Uint64())
	e.Start = log.Offset(r.Uint64())
	e.End = log.Offset(r.Uint64())
	e.Previous = Hash(r.Take(hashSize))
	contents := r.Take(contentsSize)
	e.Hash = Hash(r.Take(hashSize))

	intact := e.Hash == hashOf(m.Data[:entryHeaderSize+contentsSize])
	if !intact || e.Seq != m.Seq {
		return Entry{}, garbledAt(m.Seq)
	}
	decoded := e.decodeContents(contents)
	if !decoded || !e.isWellFormed() {
		return Entry{}, garbledAt(m.Seq)
	}
	return e, nil
}

func (e *Entry) isWellFormed() bool {
	if e.Kind < Copied || e.Kind > Resigned {
		return false
	}
	if len(e.Data) == 0 {
		return e.End == e.Start
	}
	return e.End > e.Start
}

func garbledAt(seq Seq) error {
	return fmt.Errorf("place %d of the journal: %w", seq, errGarbledEntry)
}

func hashOf(b []byte) Hash {
	sum := sha256.Sum256(b)
	return Hash(sum[:hashSize])
}
