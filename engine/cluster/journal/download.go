package journal

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Download finds where a log stands in the journal, and brings it up to the journal's end. It waits
// for a journal that cannot be reached, and refuses a log that is not the start of the journal's.
//
// sameJournal says that the log is known to have come from this journal. That matters if the log
// ends before the purged journal begins, so that the two cannot be compared: such a log has only
// expired Tells, and is then taken on trust. progress is given bytes.
func (n *Node) Download(ctx context.Context, local Log, sameJournal bool, progress func(done, total int64)) error {
	d := download{stream: n.stream, log: local, reachKeys: n.reachKeys, sameJournal: sameJournal, progress: progress}
	for {
		began := time.Now()
		reached, err := d.attempt(ctx)
		if err == nil {
			n.advance(reached)
			return nil
		}
		if isFinal(err) {
			return err
		}
		d.noteFailure(err)
		if d.isLossCertain(began) {
			return err
		}
		n.noteTrouble(err)
		if !sleep(ctx, pollInterval) {
			return ctx.Err()
		}
	}
}

// isFinal reports whether another attempt to download would fail in the same way.
func isFinal(err error) bool {
	return isLogError(err) || errors.Is(err, ErrDiverged) || errors.Is(err, ErrUnfinished) || errors.Is(err, errNewerEntry)
}

// download is what one call of Download keeps from one attempt to the next.
type download struct {
	stream      Stream
	log         Log
	reachKeys   func(context.Context, KeyState) error
	sameJournal bool
	progress    func(done, total int64)

	// lostSince is when the journal was first found short or gone, with no other answer since.
	// It is zero if that was not the last answer.
	lostSince time.Time
}

func (d *download) noteFailure(err error) {
	looksLost := errors.Is(err, ErrShorter) || errors.Is(err, ErrGone)
	if !looksLost {
		d.lostSince = time.Time{}
		return
	}
	if d.lostSince.IsZero() {
		d.lostSince = time.Now()
	}
}

// isLossCertain reports whether the journal has looked short or gone, up to an attempt that began
// at the given time, for longer than a server that is only behind would say so.
func (d *download) isLossCertain(attemptBegan time.Time) bool {
	return !d.lostSince.IsZero() && attemptBegan.Sub(d.lostSince) >= LeaseDuration
}

// attempt copies what the journal has at this moment, and returns the tip that the log has reached.
func (d *download) attempt(ctx context.Context) (tip, error) {
	first, last, err := bounds(ctx, d.stream, readTimeout)
	if err != nil {
		return tip{}, err
	}
	goal, err := fetchTip(ctx, d.stream, last)
	if err != nil {
		return tip{}, err
	}
	if !goal.isFounded() {
		return tip{}, ErrUnfinished
	}
	at, err := d.locate(ctx, first, last)
	if err != nil {
		return tip{}, err
	}

	// The keys come first, so that a store which is stopped meanwhile never has a log without them.
	if err := d.reachKeys(ctx, goal.facts.Keys); err != nil {
		return tip{}, err
	}

	start := at.end
	for at.seq < goal.seq {
		entries, err := d.readAfter(ctx, at)
		if err != nil {
			return tip{}, err
		}
		entries = entries[:min(Seq(len(entries)), goal.seq-at.seq)] // Later ones may need other keys.
		if err := d.apply(entries); err != nil {
			return tip{}, err
		}
		at = tipOf(entries)
		done := min(at.end, goal.end) - start
		d.progress(int64(done), int64(goal.end-start))
	}
	return at, nil
}

// locate returns the tip after which the log needs the journal's entries. The log keeps no record
// of sequences, so locate finds the entry in which the log ends, and compares their bytes.
func (d *download) locate(ctx context.Context, first, last Seq) (tip, error) {
	end := d.log.End()
	e, err := search(ctx, d.stream, first, last, end)
	if err != nil {
		return tip{}, err
	}

	endsBeforeJournal := end <= e.Start
	if endsBeforeJournal {
		if d.sameJournal || end == 0 {
			return e.previousTip(), nil
		}
		return tip{}, fmt.Errorf("%w: it ends at offset %d, and the journal begins at %d", ErrDiverged, end, e.Start)
	}
	endsAfterJournal := end > e.End
	if endsAfterJournal {
		if d.sameJournal {
			return tip{}, fmt.Errorf("%w: it ends at offset %d, and the log at %d", ErrShorter, e.End, end)
		}
		return tip{}, fmt.Errorf("%w: it goes on to offset %d, and the journal only to %d", ErrDiverged, end, e.End)
	}

	same, err := d.log.Matches(e)
	if err != nil {
		return tip{}, logError{err}
	}
	if !same {
		return tip{}, fmt.Errorf("%w: they differ between offsets %d and %d", ErrDiverged, e.Start, end)
	}
	return e.previousTip(), nil
}

// readAfter returns at least one entry that continues a tip.
func (d *download) readAfter(ctx context.Context, at tip) ([]Entry, error) {
	messages, readErr := read(ctx, d.stream, at.seq+1, readLimit, readTimeout)
	// Whatever ends the chain early comes first in the next read, and is dealt with then.
	entries, _ := at.chain(messages)
	if len(entries) > 0 {
		return entries, nil
	}

	// The replica that answered cannot give the next entry, but another may.
	e, err := fetch(ctx, d.stream, at.seq+1)
	if err != nil {
		return nil, errors.Join(readErr, err)
	}
	if err := at.checkNext(e); err != nil {
		return nil, errors.Join(readErr, err)
	}
	return []Entry{e}, nil
}

func (d *download) apply(entries []Entry) error {
	before := d.log.End()
	if err := d.log.Apply(entries); err != nil {
		return logError{err}
	}
	if d.log.End() > before {
		// The log ends with bytes of this journal, which is therefore neither short nor gone.
		d.sameJournal = true
		d.lostSince = time.Time{}
	}
	return nil
}
