package admin

import (
	"context"
	"errors"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// Hint says who got mail, or only how far the feed has come.
type Hint struct {
	// Position resumes just after it. It is zero only for a Gap that damage made, and in a log without events.
	Position  engine.Position
	Mailboxes []qmail.Mailbox // Valid during the call.
	Gap       error           // Why hints are missing before this one, so that any mailbox may have mail.
}

// Hints follows the log from just after a position, or if that is zero from now, until ctx ends or this node falls
// behind its cluster. Where the log cannot give what came after the position, it reports a gap and goes on from now.
// visit is never called twice at once.
func (b *Beacon) Hints(ctx context.Context, after engine.Position, visit func(Hint) error) error {
	var gap error
	for {
		if after.IsZero() || gap != nil {
			var err error
			after, err = b.engine.LatestPosition(ctx)
			if err != nil {
				return err
			}
			if err := visit(Hint{Position: after, Gap: gap}); err != nil {
				return err
			}
		}
		err := b.followHints(ctx, after, visit)
		switch {
		case errors.Is(err, engine.ErrTrimmed):
			gap = engine.ErrTrimmed
		case errors.Is(err, engine.ErrOtherHistory):
			gap = engine.ErrOtherHistory
		default:
			return err
		}
	}
}

// followHints ignores an error of visit for all but publications. Such an error comes again at the next one.
func (b *Beacon) followHints(ctx context.Context, after engine.Position, visit func(Hint) error) error {
	progress := feedProgress{report: func(passed engine.Position) { _ = visit(Hint{Position: passed}) }}
	defer progress.flush()
	feed := engine.Feed{After: after, Follow: true, OnDamage: func(d *engine.Damage) {
		if d.CostsRecords() {
			progress.flush()
			_ = visit(Hint{Gap: errDamaged})
		}
	}}
	var mailboxes []qmail.Mailbox
	return b.engine.Feed(ctx, feed, func(ev *engine.Event) error {
		if ev.Kind != engine.PublicationEvent {
			progress.pass(ev.Position)
			return nil
		}
		progress.forget()
		mailboxes = mailboxes[:0]
		for _, d := range ev.Deliveries {
			mailboxes = append(mailboxes, d.Mailbox)
		}
		return visit(Hint{Position: ev.Position, Mailboxes: mailboxes})
	})
}

var errDamaged = errors.New("a part of the log is damaged")
