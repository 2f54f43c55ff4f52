package engine

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/qmail"
)

const inspectedAtOnce = 1 << 14

// HeldTell is a Tell as an operator sees it.
type HeldTell struct {
	Offset    Offset
	Cursor    qmail.Cursor
	Version   qmail.Version
	Published time.Time
	Age       time.Duration // Running time since then, which is what retention counts.
	AckedBy   []qmail.Device
	Record    qmail.Record // Nil if it is damaged, and then Published and Age are zero.
}

// Inspect lists all that a mailbox holds, in order, damaged Tells included.
func (e *Engine) Inspect(m qmail.Mailbox) (tells []HeldTell, err error) {
	err = e.inspect(context.Background(), m, math.MaxInt, func(t *HeldTell) error {
		t.Record = slices.Clone(t.Record)
		tells = append(tells, *t)
		return nil
	})
	return tells, err
}

// InspectEach visits what Inspect lists, in bounded memory and without holding up any request. The
// Tell is valid during the call. One that is published again meanwhile may be visited twice.
func (e *Engine) InspectEach(ctx context.Context, m qmail.Mailbox, visit func(*HeldTell) error) error {
	return e.inspect(ctx, m, inspectedAtOnce, visit)
}

func (e *Engine) inspect(ctx context.Context, m qmail.Mailbox, atOnce int, visit func(*HeldTell) error) error {
	if err := e.calls.enter(); err != nil {
		return err
	}
	defer e.calls.leave()
	return e.reader.inspect(m, atOnce, e.clock.now(), func(t *HeldTell) error {
		if err := e.calls.stopped(ctx); err != nil {
			return err
		}
		return visit(t)
	})
}

// Count reads the whole index, and returns how many mailboxes hold a Tell and how many Tells they hold.
func (e *Engine) Count(ctx context.Context) (mailboxes, tells int64, err error) {
	err = e.Mailboxes(ctx, func(c MailboxCount) error {
		mailboxes++
		tells += int64(c.Tells)
		return nil
	})
	return mailboxes, tells, err
}

type heldEntry struct {
	index.Entry
	acked index.Devices
}

// inspect takes atOnce entries from the index at a time, and reads their records under no lock.
func (r *reader) inspect(m qmail.Mailbox, atOnce int, now time.Duration, visit func(*HeldTell) error) error {
	var entries []heldEntry
	var ev Event
	var buf []byte
	for from := Offset(0); ; from = Offset(entries[len(entries)-1].Offset) + 1 {
		var seen *view
		err := r.projection.read(func(x *index.Index, v *view) error {
			entries, seen = entries[:0], v
			return x.Scan(m, index.Offset(max(from, v.horizon)), func(entry index.Entry, acked index.Devices) bool {
				entries = append(entries, heldEntry{entry, acked})
				return len(entries) < atOnce
			})
		})
		for i := 0; i < len(entries) && err == nil; i++ {
			t := HeldTell{Offset: Offset(entries[i].Offset), Version: entries[i].Version, AckedBy: slices.Collect(entries[i].acked.All())}
			t.Cursor, _ = r.cursor(t.Offset, seen)
			buf, err = r.events.readPublication(m, t.Offset, entries[i].Size, &ev, buf[:0])
			switch {
			case t.Offset < r.projection.horizon(): // It has expired meanwhile, and its segment may be gone.
				err = nil
			case errors.Is(err, errDamaged):
				err = visit(&t)
			case err == nil:
				t.Record, t.Published, t.Age = ev.Record, ev.Time, max(0, now-ev.Running)
				err = visit(&t)
			}
		}
		if err != nil || len(entries) < atOnce {
			return err
		}
	}
}
