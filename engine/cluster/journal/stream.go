package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"
)

var errFenced = errors.New("another node has written to the journal")

// put appends an entry, and finds out what became of it. Neither a timeout nor a refusal says, so
// it reads the place, and sends the same bytes again for as long as that is empty.
func put(ctx context.Context, s Stream, e *Entry) error {
	data := e.Encode()
	for {
		attempt, cancel := context.WithTimeout(ctx, appendTimeout)
		err := s.Append(attempt, e.Seq-1, data)
		cancel()
		if err == nil {
			return nil
		}
		if found, _ := read(ctx, s, e.Seq, 1, pollInterval); len(found) > 0 && found[0].Seq == e.Seq {
			if bytes.Equal(found[0].Data, data) {
				return nil
			}
			return errFenced
		}
		if !sleep(ctx, retryPause) {
			return fmt.Errorf("%w: %w", ErrUnknown, err)
		}
	}
}

func read(ctx context.Context, s Stream, from Seq, limit int, timeout time.Duration) ([]Message, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return s.Read(ctx, from, limit)
}

func bounds(ctx context.Context, s Stream) (first, last Seq, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return s.Bounds(ctx)
}

// fetchAttempts is enough to meet a good replica, if one of three is.
const fetchAttempts = 12

// fetch returns an entry that should be there, from whichever replica has it.
func fetch(ctx context.Context, s Stream, seq Seq) (e Entry, err error) {
	for range fetchAttempts {
		var found []Message
		if found, err = read(ctx, s, seq, 1, readTimeout); len(found) > 0 && found[0].Seq == seq {
			if e, err = Decode(found[0]); err == nil {
				return e, nil
			}
		} else if err == nil {
			err = fmt.Errorf("%w at place %d", errHole, seq)
		}
		if !sleep(ctx, retryPause/5) {
			break
		}
	}
	return e, err
}

// search returns the last entry that starts before an offset, or else the first.
func search(ctx context.Context, s Stream, first, last Seq, before Offset) (Entry, error) {
	found, err := fetch(ctx, s, first)
	for err == nil && found.Start < before && found.Seq < last {
		var middle Entry
		if middle, err = fetch(ctx, s, last-(last-found.Seq)/2); middle.Start < before {
			found = middle
		} else {
			last = middle.Seq - 1
		}
	}
	return found, err
}
