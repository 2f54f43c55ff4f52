package journal

import (
	"context"
	"errors"

	"github.com/cenkalti/backoff/v5"

	"github.com/beacon/beacon/log"
)

// Source visits a log's bytes from an offset on, in pieces of at most MaxBody.
type Source func(from log.Offset, visit func(log.Piece) error) error

// Found copies a log into a stream, and then opens the journal to claims by resigning. keys is
// the state of the keys that the founder has stored.
//
// Called again after an interruption, it goes on where the stream ends. An append of the
// interrupted run may still land then. It has the same bytes as the new one, so that does no harm.
func Found(ctx context.Context, s Stream, source Source, keys KeyState) error {
	at, err := backoff.Retry(ctx, func() (tip, error) { return streamTip(ctx, s) },
		backoff.WithBackOff(backoff.NewConstantBackOff(pollInterval)), backoff.WithMaxElapsedTime(electionTimeout))
	if err != nil {
		return err
	}
	if at.isFounded() {
		return errors.New("the journal is founded already")
	}

	if at.seq == 0 {
		at.facts.Format = CurrentFormat
	}

	const founder NodeID = 0
	add := func(kind Kind, piece log.Piece) error {
		ctx, cancel := context.WithTimeout(ctx, electionTimeout)
		defer cancel()
		e := at.next(kind, founder, piece)
		if err := appendEntry(ctx, s, &e, true); err != nil {
			return err
		}
		at = e.tip()
		return nil
	}
	if err := source(at.end, func(piece log.Piece) error { return add(Copied, piece) }); err != nil {
		return err
	}
	at.facts.Keys = keys // A founding that began in the first format leaves them out.
	return add(Resigned, log.Piece{})
}

// Founded reports whether a call of Found has finished.
func Founded(ctx context.Context, s Stream) (bool, error) {
	at, err := streamTip(ctx, s)
	if err != nil {
		return false, err
	}
	return at.isFounded(), nil
}

func (t tip) isFounded() bool { return t.seq > 0 && t.kind != Copied }

// streamTip returns the stream's last entry.
func streamTip(ctx context.Context, s Stream) (tip, error) {
	_, last, err := bounds(ctx, s, readTimeout)
	if err != nil {
		return tip{}, err
	}
	return fetchTip(ctx, s, last)
}

// fetchTip returns the tip at a sequence, which is zero in an empty stream.
func fetchTip(ctx context.Context, s Stream, seq Seq) (tip, error) {
	if seq == 0 {
		return tip{}, nil
	}
	e, err := fetch(ctx, s, seq)
	if err != nil {
		return tip{}, err
	}
	return e.tip(), nil
}
