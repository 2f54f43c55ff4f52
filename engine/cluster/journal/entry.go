package journal

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/beacon/beacon/log"
)

// An entry is:
//
//	| format (1) | kind (1) | place (8) | writer (8) | start (8) | end (8) | previous hash (16) | body | hash (16) |
const (
	entryFormat     = 1
	hashSize        = 16
	entryHeaderSize = 34 + hashSize

	// MaxBody leaves room for headers in a NATS message of 1 MiB.
	MaxBody = 1<<20 - 4096
	// FullBody is the size at which a batch should end.
	FullBody = 512 << 10
)

var be = binary.BigEndian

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

// Entry is one message of the journal.
type Entry struct {
	log.Piece
	Kind           Kind
	Seq            Seq
	Writer         NodeID
	Previous, Hash Hash
}

var (
	errBadEntry   = errors.New("an entry is garbled")
	errNewerEntry = errors.New("an entry is from a newer version of Beacon: upgrade this node")
)

// Encode sets the entry's Hash and returns its bytes.
func (e *Entry) Encode() []byte {
	b := append(make([]byte, 0, entryHeaderSize+len(e.Data)+hashSize), entryFormat, byte(e.Kind))
	for _, field := range []uint64{uint64(e.Seq), uint64(e.Writer), uint64(e.Start), uint64(e.End)} {
		b = be.AppendUint64(b, field)
	}
	b = append(append(b, e.Previous[:]...), e.Data...)
	e.Hash = hash(b)
	return append(b, e.Hash[:]...)
}

// Decode checks that a message is whole and in its place. Body shares its memory.
func Decode(m Message) (Entry, error) {
	b, end := m.Data, len(m.Data)-hashSize
	if len(b) > 0 && b[0] > entryFormat {
		return Entry{}, errNewerEntry
	} else if end < entryHeaderSize || b[0] != entryFormat || hash(b[:end]) != Hash(b[end:]) {
		return Entry{}, fmt.Errorf("place %d of the journal: %w", m.Seq, errBadEntry)
	}
	e := Entry{
		Kind: Kind(b[1]), Seq: Seq(be.Uint64(b[2:])), Writer: NodeID(be.Uint64(b[10:])),
		Piece:    log.Piece{Start: Offset(be.Uint64(b[18:])), End: Offset(be.Uint64(b[26:])), Data: b[entryHeaderSize:end:end]},
		Previous: Hash(b[34:]), Hash: Hash(b[end:]),
	}
	if e.Seq != m.Seq || e.Kind < Copied || e.Kind > Resigned || e.End < e.Start || (e.End == e.Start) != (len(e.Data) == 0) {
		return Entry{}, fmt.Errorf("place %d of the journal: %w", m.Seq, errBadEntry)
	}
	return e, nil
}

func hash(b []byte) Hash {
	sum := sha256.Sum256(b)
	return Hash(sum[:])
}

// place is an entry without its body: all that the next one depends on.
type place struct {
	seq    Seq
	hash   Hash
	end    Offset
	kind   Kind
	writer NodeID
}

func (e *Entry) place() place { return place{e.Seq, e.Hash, e.End, e.Kind, e.Writer} }

// before is the place that an entry follows.
func (e *Entry) before() place { return place{seq: e.Seq - 1, hash: e.Previous, end: e.Start} }

func (p place) next(kind Kind, writer NodeID, s log.Piece) Entry {
	if len(s.Data) == 0 {
		s.Start, s.End = p.end, p.end
	}
	return Entry{Piece: s, Kind: kind, Seq: p.seq + 1, Writer: writer, Previous: p.hash}
}

var (
	errHole        = errors.New("the journal lacks an entry")
	errBrokenChain = errors.New("the journal's chain of hashes is broken")
)

// chain returns the entries that continue from a place, as far as they do, and why the rest do not.
func (p place) chain(messages []Message) (entries []Entry, err error) {
	for _, m := range messages {
		if m.Seq <= p.seq {
			continue
		} else if m.Seq != p.seq+1 {
			return entries, fmt.Errorf("%w at place %d", errHole, p.seq+1)
		}
		e, err := Decode(m)
		if err != nil {
			return entries, err
		}
		// Only a copied log can have a gap, where its owner gave up on a lost segment.
		if e.Previous != p.hash || e.Start < p.end || e.Start > p.end && e.Kind != Copied {
			return entries, fmt.Errorf("%w at place %d", errBrokenChain, m.Seq)
		}
		entries, p = append(entries, e), e.place()
	}
	return entries, nil
}
