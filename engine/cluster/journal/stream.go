package journal

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/beacon/beacon/log"
)

// Message is an entry as the stream holds it.
type Message struct {
	Seq  Seq
	Data []byte
}

// Stream is the replicated journal, and a way for its nodes to reach each other.
type Stream interface {
	// Append stores an entry at after+1 if after is the last. Nil means that a quorum has synced
	// it. An error says nothing: the entry may be there, or arrive later.
	Append(ctx context.Context, after Seq, entry []byte) error
	// Read returns up to limit committed entries from a sequence on, or none. The replica that
	// answers may be behind, and may lack some. What it returns beside an error is committed too.
	Read(ctx context.Context, from Seq, limit int) ([]Message, error)
	// Bounds returns the first and the last sequence, which may be out of date, or ErrGone.
	Bounds(ctx context.Context) (first, last Seq, err error)
	// Purge removes the entries before a sequence.
	Purge(ctx context.Context, before Seq) error

	// Listen delivers to a node until stop is called. Anything may be lost or late.
	Listen(id NodeID, inbox Inbox) (stop func(), err error)
	// Ask sends a request to the Inbox of another node, at most once. The error is ErrNotTaken only if it surely did not arrive.
	Ask(ctx context.Context, id NodeID, request []byte) ([]byte, error)
	// Broadcast sends a note to every node.
	Broadcast(note []byte)
}

// Inbox takes what a Stream delivers. Its functions do not block, and keep what they are given.
type Inbox struct {
	Entry   func(Message) // Each entry, once it is committed.
	Request func(request []byte, reply func([]byte))
	Note    func(note []byte)
}

const (
	appendTimeout = time.Second
	readTimeout   = 2 * time.Second
	// probeTimeout is for a question that a write or a claim waits for. A replica that does not
	// answer must not hold those up for long.
	probeTimeout = 250 * time.Millisecond
	// electionTimeout outlasts the replacement of the stream's leader.
	electionTimeout = 30 * time.Second

	// readLimit is how many entries a node that is behind asks for at a time.
	readLimit = 2048

	// fetchAttempts is enough to meet a good replica, if one of three is good.
	fetchAttempts = 12
	fetchPause    = 10 * time.Millisecond
)

func read(ctx context.Context, s Stream, from Seq, limit int, timeout time.Duration) ([]Message, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return s.Read(ctx, from, limit)
}

// readOne asks one replica for the message at a sequence. The error wraps errHole if that lacks it.
func readOne(ctx context.Context, s Stream, seq Seq, timeout time.Duration) (Message, error) {
	messages, err := read(ctx, s, seq, 1, timeout)
	if len(messages) > 0 && messages[0].Seq == seq {
		return messages[0], nil
	}
	if err != nil {
		return Message{}, err
	}
	return Message{}, holeAt(seq)
}

func bounds(ctx context.Context, s Stream, timeout time.Duration) (first, last Seq, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return s.Bounds(ctx)
}

// fetch returns an entry that should be there, from whichever replica has it whole. Its error is
// that of the last attempt even if ctx ends first, since that says what is wrong with the entry.
func fetch(ctx context.Context, s Stream, seq Seq) (Entry, error) {
	var lastErr error
	attempt := func() (e Entry, _ error) {
		e, lastErr = readEntry(ctx, s, seq)
		return e, lastErr
	}
	e, _ := backoff.Retry(ctx, attempt, backoff.WithBackOff(backoff.NewConstantBackOff(fetchPause)), backoff.WithMaxTries(fetchAttempts))
	return e, lastErr
}

func readEntry(ctx context.Context, s Stream, seq Seq) (Entry, error) {
	m, err := readOne(ctx, s, seq, readTimeout)
	if err != nil {
		return Entry{}, err
	}
	return Decode(m)
}

// search returns the last entry from first to last that starts before an offset, or else the first.
// It bisects, since offsets grow with the sequences.
func search(ctx context.Context, s Stream, first, last Seq, before log.Offset) (Entry, error) {
	best, err := fetch(ctx, s, first)
	if err != nil {
		return Entry{}, err
	}
	for best.Start < before && best.Seq < last {
		middle, err := fetch(ctx, s, last-(last-best.Seq)/2)
		if err != nil {
			return Entry{}, err
		}
		if middle.Start < before {
			best = middle
		} else {
			last = middle.Seq - 1
		}
	}
	return best, nil
}
