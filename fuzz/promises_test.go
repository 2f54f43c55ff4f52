package fuzz

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/fuzz/internal/disk"
	"github.com/beacon/beacon/fuzz/internal/model"
	"github.com/beacon/beacon/qmail"
)

// Each function here checks one promise, and returns how it was broken.

func holdsExactly(store *model.Store, v *sighting) error {
	for _, promise := range []func(*model.Store, *sighting) error{
		acceptedTellsSurvive, nothingElseTurnsUp, orderIsKept, acceptedAcksSurvive, cursorsLastAsLongAsTheirHistory,
		blocksLastUntilRemoved,
	} {
		if err := promise(store, v); err != nil {
			return err
		}
	}
	return nil
}

func describe(d *model.Delivery) string {
	return fmt.Sprintf("Tell %d/v%d of %s (age %s)", guidNumber(d.Record.GUID()), d.Version, d.Mailbox, d.Age)
}

func isDelivery(t *engine.Tell, d *model.Delivery) bool {
	return bytes.Equal(t.Record, d.Record) && t.Version == d.Version && t.Published.Equal(d.Published)
}

// acceptedTellsSurvive covers early expiry too: the model lets only old Tells go.
func acceptedTellsSurvive(store *model.Store, v *sighting) error {
	for _, m := range mailboxes {
		for _, d := range store.Held(m) {
			if t := v.find(d); t == nil {
				return fmt.Errorf("accepted Tells survive, but %s is gone", describe(d))
			} else if !isDelivery(&t.Tell, d) {
				return fmt.Errorf("accepted Tells survive, but %s is now another publication, at version %d", describe(d), t.Version)
			}
		}
	}
	return nil
}

func nothingElseTurnsUp(store *model.Store, v *sighting) error {
	for _, m := range mailboxes {
		if got, want := len(v.tells[m]), len(store.Held(m)); got != want {
			return fmt.Errorf("nothing else turns up, but %s holds %d Tells instead of %d", m, got, want)
		}
	}
	return nil
}

func orderIsKept(store *model.Store, v *sighting) error {
	for _, m := range mailboxes {
		for i, d := range store.Held(m) {
			if t := v.tells[m][i]; !isDelivery(&t.Tell, d) || !d.Cursor.IsZero() && t.Cursor != d.Cursor {
				return fmt.Errorf("order is kept, but %s has moved from place %d or cursor %s", describe(d), i, d.Cursor)
			}
		}
	}
	return nil
}

func acceptedAcksSurvive(store *model.Store, v *sighting) error {
	for _, m := range mailboxes {
		for i, d := range store.Held(m) {
			if got, want := v.tells[m][i].ackedBy, slices.Compact(slices.Sorted(slices.Values(d.AckedBy))); !slices.Equal(got, want) {
				return fmt.Errorf("accepted acks survive, and no others, but %s is acked by %v instead of %v", describe(d), got, want)
			}
		}
	}
	return nil
}

func cursorsLastAsLongAsTheirHistory(store *model.Store, v *sighting) error {
	valid := map[keptCursor]bool{}
	for _, d := range store.Deliveries {
		valid[keptCursor{d.Mailbox, d.Cursor}] = true
	}
	for c, expired := range v.expired {
		if expired == valid[c] {
			return fmt.Errorf("cursors last as long as their history, but %s of %s has cursor_expired %t", c.cursor, c.mailbox, expired)
		}
	}
	return nil
}

func noReaderSkipsATell(store *model.Store, q engine.Query, p *engine.Page) error {
	want, expired := store.After(q.Mailbox, q.After)
	want = slices.DeleteFunc(want, func(d *model.Delivery) bool { return q.HideAcked && d.Acked(q.Device) })
	if err := listsExactly(p, want, q.Limit); err != nil {
		return err
	}
	next := q.After
	for i, t := range p.Tells {
		next = t.Cursor
		if t.Acked != want[i].Acked(q.Device) {
			return fmt.Errorf("a page shows its device's acks, but %s has acked %t", describe(want[i]), t.Acked)
		}
	}
	if p.Next != next || p.CursorExpired != expired {
		return fmt.Errorf("no reader skips a Tell, but the page has next %s and expired %t instead of %s and %t", p.Next, p.CursorExpired, next, expired)
	}
	return nil
}

// listsExactly wants as many of the matching Tells as the limit lets in, and a count of them all.
func listsExactly(p *engine.Page, matches []*model.Delivery, limit engine.Limit) error {
	fit, room := 0, limit.Bytes
	for ; fit < min(len(matches), limit.Tells); fit++ {
		room -= len(matches[fit].Record) + limit.BytesPerTell
		if room < 0 && fit > 0 {
			break
		}
	}
	if len(p.Tells) != fit || p.Total != len(matches) {
		return fmt.Errorf("no reader skips a Tell, but the page lists %d of %d instead of %d of %d", len(p.Tells), p.Total, fit, len(matches))
	}
	for i, t := range p.Tells {
		if !isDelivery(&t, matches[i]) || t.Cursor != matches[i].Cursor {
			return fmt.Errorf("no reader skips a Tell, but place %d of the page is not %s", i, describe(matches[i]))
		}
	}
	return nil
}

func answersAsTheModel[T engine.Outcome | qmail.AckResult | engine.MailboxStatus | engine.PurgeResult | engine.UnpurgeResult | int](got, want []T) error {
	if !slices.Equal(got, want) {
		return fmt.Errorf("the engine answers as the model, but it said %v instead of %v", got, want)
	}
	return nil
}

// expiryDoesNotStall is for the moment after the reaper has run.
func expiryDoesNotStall(store *model.Store) error {
	for i := range store.Deliveries {
		if d := &store.Deliveries[i]; !d.Replaced && d.Counted >= retention+time.Second {
			return fmt.Errorf("expiry does not stall, but %s is still held", describe(d))
		}
	}
	return nil
}

// indexEqualsReplay also finds any damage that a crash left in the log.
func indexEqualsReplay(ctx context.Context, e *engine.Engine) error {
	v, err := e.Verify(ctx, nil)
	if err != nil || !v.Sound() {
		return errors.Join(fmt.Errorf("the index equals a replay of an undamaged log, but Verify found %+v", v), err)
	}
	return nil
}

func recoversByItself(e *engine.Engine) error {
	if refusal := e.Stats().Refusal; refusal != nil {
		return fmt.Errorf("the engine recovers by itself, but it still refuses Tells: %w", refusal)
	}
	return nil
}

func leavesNoFileBehind(e *engine.Engine, fs *disk.Process) error {
	names, err := fs.List(dataDir + "/log")
	if segments := e.Stats().Segments; err == nil && len(names) != segments {
		return fmt.Errorf("no file is left behind, but the log has %d segments and these files: %v", segments, names)
	}
	return err
}

func closesEveryFile(fs *disk.Process) error {
	if n := fs.OpenFiles(); n != 0 {
		return fmt.Errorf("a stop closes every file, but %d are open", n)
	}
	return nil
}
