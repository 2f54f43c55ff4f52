package journal

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Download finds the place of a log in the journal, and brings the log up to the journal's end. It
// waits for a journal that cannot be reached, and refuses a log that is not the start of the
// journal's. One that ends before the journal begins cannot be compared: it has only expired Tells,
// and is taken on trust if it is known to be this journal's.
func (n *Node) Download(ctx context.Context, log Log, known bool, progress func(done, total int64)) error {
	var lacking time.Time // When the journal was first found short or gone, with no other answer since.
	for {
		before, began := log.End(), time.Now()
		err := n.download(ctx, log, known, progress)
		if log.End() > before {
			lacking, known = time.Time{}, true
		}
		_, local := errors.AsType[logError](err)
		switch {
		case err == nil || local || errors.Is(err, ErrDiverged) || errors.Is(err, ErrUnfinished) || errors.Is(err, errNewerEntry):
			return err
		case !errors.Is(err, ErrShorter) && !errors.Is(err, ErrGone):
			lacking = time.Time{}
		case lacking.IsZero():
			lacking = time.Now()
		case began.Sub(lacking) >= LeaseDuration:
			return err // Every answer has said so for longer than a server is behind.
		}
		n.noteTrouble(err)
		if !sleep(ctx, pollInterval) {
			return ctx.Err()
		}
	}
}

// logError is a failure of the node's own disk, which waiting for the journal will not mend.
type logError struct{ error }

func (e logError) Unwrap() error { return e.error }

func (n *Node) download(ctx context.Context, log Log, known bool, progress func(done, total int64)) error {
	first, last, err := bounds(ctx, n.stream)
	if err != nil {
		return err
	} else if last == 0 {
		return ErrUnfinished
	}
	goal, err := fetch(ctx, n.stream, last)
	switch {
	case err != nil:
		return err
	case goal.Kind == Copied:
		return ErrUnfinished
	}
	at, err := locate(ctx, n.stream, first, last, log, known)
	if err != nil {
		return err
	}
	for start := at.end; at.seq < last; {
		messages, readErr := read(ctx, n.stream, at.seq+1, readLimit, readTimeout)
		entries, _ := at.chain(messages)
		if len(entries) == 0 {
			e, err := fetch(ctx, n.stream, at.seq+1)
			if err == nil {
				entries, err = at.chain([]Message{{e.Seq, e.Encode()}})
			}
			if err != nil {
				return errors.Join(readErr, err)
			}
		}
		if err := log.Apply(entries); err != nil {
			return logError{err}
		}
		at = entries[len(entries)-1].place()
		progress(int64(min(at.end, goal.End)-start), int64(goal.End-start))
	}
	n.advance(at)
	return nil
}

// locate returns the place after which a log needs the journal's entries. The log has no marker
// of it: offsets grow with the places, and the bytes show whether it is the same log.
func locate(ctx context.Context, s Stream, first, last Seq, log Log, known bool) (place, error) {
	end := log.End()
	e, err := search(ctx, s, first, last, end)
	switch {
	case err != nil:
		return place{}, err
	case e.Start >= end && (known || end == 0):
		return e.before(), nil
	case e.Start >= end:
		return place{}, fmt.Errorf("%w: it ends at offset %d, and the journal begins at %d", ErrDiverged, end, e.Start)
	case e.End < end && known:
		return place{}, fmt.Errorf("%w: it ends at offset %d, and the log at %d", ErrShorter, e.End, end)
	case e.End < end:
		return place{}, fmt.Errorf("%w: it goes on to offset %d, and the journal only to %d", ErrDiverged, end, e.End)
	}
	if same, err := log.Matches(e); err != nil {
		return place{}, logError{err}
	} else if !same {
		return place{}, fmt.Errorf("%w: they differ between offsets %d and %d", ErrDiverged, e.Start, end)
	}
	return e.before(), nil
}
