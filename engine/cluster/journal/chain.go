package journal

// The chain and the fence
//
// Every node's log must be the start of one and the same log. Two rules see to that, one for
// writers and one for readers, and neither needs a clock.
//
// The fence is the writers' rule. An append names the sequence that it follows, and the stream
// refuses it if there is a later one. A writer names its own tip, which is the last entry that it
// has applied. So an entry is stored only if its writer had seen all before it, and a node that was
// replaced without knowing it can store nothing. A node has one append in flight at a time: if it
// had two, and another node's entry took the sequence of the first, the second would pass the fence.
//
// The chain is the readers' rule. An entry carries its own sequence, the hash of the entry before
// it, and the offset at which its piece starts. A reader takes an entry only if all three continue
// its tip. It therefore never steps over an entry that a replica has lost or garbled, and never
// follows a stream that lost its end and grew again. It stops there, and asks again.
//
// The fence compares only sequences. If the stream loses its end, it does not stop a node that has
// no more than what is left from writing on. The chain then keeps the nodes that had more from
// following, and claim.go says how such a claim is put off.
//
// An append that fails may have been stored, or may be stored later. Only the stream's contents
// tell: a sequence is filled once, so its writer's entry is committed if it lies there, and never
// will be if another does. While the sequence is empty the outcome is unknown, and it is safe to
// send the same bytes again.

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/beacon/beacon/log"
)

var (
	errFenced      = errors.New("another node has written to the journal")
	errHole        = errors.New("the journal lacks an entry")
	errBrokenChain = errors.New("the journal's chain of hashes is broken")
)

func holeAt(seq Seq) error { return fmt.Errorf("%w at place %d", errHole, seq) }

// tip is the last entry of a chain, without its body: all that the next entry depends on.
// The zero tip is that of an empty journal.
type tip struct {
	seq    Seq
	hash   Hash
	end    log.Offset
	kind   Kind
	writer NodeID
}

// tip is that of the chain that ends with the entry.
func (e *Entry) tip() tip {
	return tip{seq: e.Seq, hash: e.Hash, end: e.End, kind: e.Kind, writer: e.Writer}
}

// previousTip is the tip that the entry continues, but for its kind and its writer.
func (e *Entry) previousTip() tip {
	return tip{seq: e.Seq - 1, hash: e.Previous, end: e.Start}
}

// tipOf is the tip of one or more entries.
func tipOf(entries []Entry) tip { return entries[len(entries)-1].tip() }

// next returns an entry for the sequence after the tip. Its piece may be empty.
func (t tip) next(kind Kind, writer NodeID, piece log.Piece) Entry {
	if len(piece.Data) == 0 {
		piece = log.Piece{Start: t.end, End: t.end}
	}
	return Entry{Piece: piece, Kind: kind, Seq: t.seq + 1, Writer: writer, Previous: t.hash}
}

// chain returns the entries that continue the tip, as far as they do, and why the rest do not.
// It passes over messages that the tip has already.
func (t tip) chain(messages []Message) ([]Entry, error) {
	var entries []Entry
	for _, m := range messages {
		if m.Seq <= t.seq {
			continue
		}
		if m.Seq != t.seq+1 {
			return entries, holeAt(t.seq + 1)
		}
		e, err := Decode(m)
		if err != nil {
			return entries, err
		}
		if err := t.checkNext(e); err != nil {
			return entries, err
		}
		entries = append(entries, e)
		t = e.tip()
	}
	return entries, nil
}

// checkNext checks the hash and the offset of the entry at the sequence after the tip.
func (t tip) checkNext(e Entry) error {
	sameHistory := e.Previous == t.hash
	adjoins := e.Start == t.end
	// Only a copied log can have a gap, where its owner gave up on a lost segment.
	foundersGap := e.Kind == Copied && e.Start > t.end
	if sameHistory && (adjoins || foundersGap) {
		return nil
	}
	return fmt.Errorf("%w at place %d", errBrokenChain, e.Seq)
}

// appendEntry sets an entry's Hash, appends it, and finds out what became of it. It returns nil if
// the entry is committed, errFenced if it never will be, and ErrUnknown if ctx ends before that is known.
func appendEntry(ctx context.Context, s Stream, e *Entry) error {
	data := e.Encode()
	for {
		attempt, cancel := context.WithTimeout(ctx, appendTimeout)
		appendErr := s.Append(attempt, e.Seq-1, data)
		cancel()
		if appendErr == nil {
			return nil
		}
		if stored, err := readOne(ctx, s, e.Seq, probeTimeout); err == nil {
			if bytes.Equal(stored.Data, data) {
				return nil
			}
			return errFenced
		}
		if !sleep(ctx, retryPause) {
			return fmt.Errorf("%w: %w", ErrUnknown, appendErr)
		}
	}
}
