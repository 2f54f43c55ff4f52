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
// The stream compares only sequences, and a stream that has lost its end and grown again has other
// entries at the same ones. So the writer compares the hash: before an append it reads the entry at
// its tip, and goes no further unless that is the one it has. It spares itself the read only if its
// own append succeeded a moment ago, since a stream cannot lose its end without being down for a
// while. A node from a lost history therefore stores nothing. Should it stand still between its
// read and its append for all of that time, the readers' rule still keeps others from following it.
//
// An append that fails may have been stored, or may be stored later. Only the stream's contents
// tell: a sequence is filled once, so its writer's entry is committed if it lies there, and never
// will be if another does. While the sequence is empty the outcome is unknown, and it is safe to
// send the same bytes again.

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/beacon/beacon/log"
)

var (
	errFenced      = errors.New("another node has written to the journal")
	errHole        = errors.New("the journal lacks an entry")
	errBrokenChain = errors.New("the journal's chain of hashes is broken")
	errLostHistory = errors.New("the journal lost this node's last entries, and has gone on without them: " +
		"keep a copy of its data directory, empty that, and start it again")
)

// maxChainBytes bounds the memory of entries that are decoded together, however well they compress.
const maxChainBytes = 16 << 20

func holeAt(seq Seq) error { return fmt.Errorf("%w at place %d", errHole, seq) }

// tip is the last entry of a chain, without its body: all that the next entry depends on.
// The zero tip is that of an empty journal.
type tip struct {
	seq    Seq
	hash   Hash
	end    log.Offset
	kind   Kind
	writer NodeID
	facts  Facts
}

// tip is that of the chain that ends with the entry.
func (e *Entry) tip() tip {
	return tip{seq: e.Seq, hash: e.Hash, end: e.End, kind: e.Kind, writer: e.Writer, facts: e.Facts}
}

// previousTip is the tip that the entry continues, but for its kind, its writer and its facts.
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
	return Entry{Piece: piece, Facts: t.facts, Kind: kind, Seq: t.seq + 1, Writer: writer, Previous: t.hash}
}

// chain returns the entries that continue the tip, as far as they do, and why the rest do not.
// It passes over messages that the tip has already, and may leave some for the next call.
func (t tip) chain(messages []Message) ([]Entry, error) {
	var entries []Entry
	size := 0
	for _, m := range messages {
		if size >= maxChainBytes {
			break
		}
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
		size += len(e.Data)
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
// the entry is committed, errFenced or errLostHistory if it never will be, and ErrUnknown if ctx ends
// before that is known. tipIsChecked says that the stream has just been seen to hold the entry before.
func appendEntry(ctx context.Context, s Stream, e *Entry, tipIsChecked bool) error {
	data := e.Encode()
	var lastErr error
	if tipIsChecked {
		lastErr = appendOnce(ctx, s, e.Seq, data)
		if lastErr == nil {
			return nil
		}
	}
	for {
		isStored, err := probe(ctx, s, e, data)
		switch {
		case isStored:
			return nil
		case errors.Is(err, errFenced), errors.Is(err, errLostHistory):
			return err
		case err != nil:
			lastErr = cmp.Or(lastErr, err) // An append's error says more.
		default:
			lastErr = appendOnce(ctx, s, e.Seq, data)
			if lastErr == nil {
				return nil
			}
		}
		if !sleep(ctx, retryPause) {
			return fmt.Errorf("%w: %w", ErrUnknown, lastErr)
		}
	}
}

func appendOnce(ctx context.Context, s Stream, seq Seq, data []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, appendTimeout)
	defer cancel()
	return s.Append(ctx, seq-1, data)
}

// probe asks one replica about an entry's sequence and the one before. Without an error, the entry
// is either stored or may be sent.
func probe(ctx context.Context, s Stream, e *Entry, data []byte) (isStored bool, err error) {
	messages, err := read(ctx, s, max(1, e.Seq-1), 2, probeTimeout)
	stored, isFilled := messageAt(messages, e.Seq)
	if isFilled && bytes.Equal(stored.Data, data) {
		return true, nil
	}
	tipErr := checkTip(messages, e.previousTip())
	switch {
	case errors.Is(tipErr, errLostHistory):
		return false, tipErr
	case isFilled:
		return false, errFenced
	case tipErr != nil:
		return false, cmp.Or(err, tipErr)
	default:
		return false, nil
	}
}

// checkTip returns nil only if one of the messages is the tip's entry.
func checkTip(messages []Message, t tip) error {
	if t.seq == 0 {
		return nil
	}
	m, found := messageAt(messages, t.seq)
	if !found {
		return holeAt(t.seq)
	}
	e, err := Decode(m)
	if err != nil {
		return err
	}
	if e.Hash != t.hash {
		return errLostHistory
	}
	return nil
}

func messageAt(messages []Message, seq Seq) (Message, bool) {
	for _, m := range messages {
		if m.Seq == seq {
			return m, true
		}
	}
	return Message{}, false
}
