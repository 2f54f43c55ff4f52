package journal

import (
	"context"
	"errors"
	"time"

	"github.com/beacon/beacon/log"
)

// foundingPatience outlasts the replacement of the stream's leader.
const foundingPatience = 30 * time.Second

// Source visits a log's bytes from an offset on, in stretches of at most MaxBody.
type Source func(from Offset, visit func(log.Piece) error) error

// Founded reports whether a call of Found has finished.
func Founded(ctx context.Context, s Stream) (bool, error) {
	at, err := lastPlace(ctx, s)
	return at.founded(), err
}

func (p place) founded() bool { return p.seq > 0 && p.kind != Copied }

func lastPlace(ctx context.Context, s Stream) (place, error) {
	_, last, err := bounds(ctx, s)
	if err != nil || last == 0 {
		return place{}, err
	}
	e, err := fetch(ctx, s, last)
	return e.place(), err
}

// Found copies a log into a stream, and then opens the journal to claims. Called again after an
// interruption, it goes on where the stream ends.
func Found(ctx context.Context, s Stream, source Source) error {
	at, err := lastPlace(ctx, s)
	for start := time.Now(); err != nil && time.Since(start) < foundingPatience && sleep(ctx, pollInterval); {
		at, err = lastPlace(ctx, s)
	}
	if err != nil {
		return err
	} else if at.founded() {
		return errors.New("the journal is founded already")
	}
	// An append of the interrupted run may still land. It has the same bytes, so that does no harm.
	add := func(kind Kind, stretch log.Piece) error {
		ctx, cancel := context.WithTimeout(ctx, foundingPatience)
		defer cancel()
		e := at.next(kind, 0, stretch)
		err := put(ctx, s, &e)
		at = e.place()
		return err
	}
	if err := source(at.end, func(stretch log.Piece) error { return add(Copied, stretch) }); err != nil {
		return err
	}
	return add(Resigned, log.Piece{})
}
