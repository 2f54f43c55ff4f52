package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/projection"
	"github.com/beacon/beacon/qmail"
)

const (
	// MaxFullest is the most mailboxes that FullestMailboxes lists.
	MaxFullest = 100_000

	inspectedAtOnce = 1 << 14
)

// HeldTell is a Tell as an operator sees it.
type HeldTell struct {
	Mailbox   qmail.Mailbox
	Offset    Offset
	Cursor    qmail.Cursor
	Version   qmail.Version
	Published time.Time
	Age       time.Duration // Running time since then, which is what retention counts.
	AckedBy   []qmail.Device
	Record    qmail.Record // Nil if it is damaged, and then Published and Age are zero.
}

// InspectEach visits all that a mailbox holds, in order and damaged Tells included. It takes bounded
// memory and holds up no request. The Tell is valid during the call. One that is published again
// meanwhile may be visited twice.
func (e *Engine) InspectEach(ctx context.Context, m qmail.Mailbox, visit func(*HeldTell) error) error {
	return e.calls.runLong(ctx, func(ctx context.Context) error {
		in := inspection{engine: e}
		return in.run(ctx, m, visit)
	})
}

// run takes some entries from the index at a time, and reads their records under no lock.
func (in *inspection) run(ctx context.Context, m qmail.Mailbox, visit func(*HeldTell) error) error {
	in.mailbox = m
	in.now = in.engine.parts.Clock.Now()
	for from := Offset(0); ; {
		if err := in.takeEntries(from); err != nil {
			return err
		}
		for _, entry := range in.entries {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := in.readAndVisit(entry, visit); err != nil {
				return err
			}
			from = entry.Offset + 1
		}
		if len(in.entries) < inspectedAtOnce {
			return nil
		}
	}
}

// inspection goes through one mailbox at a time, and keeps its memory for the next.
type inspection struct {
	engine *Engine
	// onlyFrom, if set, passes over the Tells that the index shows to be from another sender, unread.
	onlyFrom *qmail.Mailbox

	mailbox qmail.Mailbox
	now     time.Duration

	entries []inspectedEntry
	view    *event.View // Under which the entries were taken.
	event   Event
	buf     []byte
}

type inspectedEntry struct {
	projection.Entry
	acked projection.Devices
}

func (in *inspection) takeEntries(from Offset) error {
	return in.engine.parts.Projection.Read(func(r projection.Reader) error {
		in.entries = in.entries[:0]
		in.view = r.View
		return r.Scan(in.mailbox, from, func(entry projection.Entry, acked projection.Devices) bool {
			in.entries = append(in.entries, inspectedEntry{entry, acked})
			return len(in.entries) < inspectedAtOnce
		})
	})
}

func (in *inspection) readAndVisit(entry inspectedEntry, visit func(*HeldTell) error) (err error) {
	if in.onlyFrom != nil && !entry.MayBeFrom(*in.onlyFrom) {
		return nil
	}
	parts := in.engine.parts
	t := HeldTell{Mailbox: in.mailbox, Offset: entry.Offset, Version: entry.Version, AckedBy: slices.Collect(entry.acked.All())}
	t.Cursor, _ = in.engine.cursors.encode(entry.Offset, in.view)
	in.buf, err = parts.Log.ReadPublication(in.mailbox, entry.Offset, entry.Size, &in.event, in.buf[:0])
	if entry.Offset < parts.Projection.Horizon() {
		return nil // It has expired meanwhile, and its segment may be gone.
	}
	if errors.Is(err, event.ErrDamaged) {
		return visit(&t)
	}
	if err != nil {
		return err
	}
	t.Record = in.event.Record
	t.Published = in.event.Time
	t.Age = max(0, in.now-in.event.Running)
	return visit(&t)
}

// Mailboxes visits each mailbox that holds a Tell, as of one moment and without holding up any request.
// It may fail with ErrInterrupted.
func (e *Engine) Mailboxes(ctx context.Context, visit func(MailboxCount) error) error {
	return e.calls.runLong(ctx, func(ctx context.Context) error { return e.parts.Projection.Mailboxes(ctx, visit) })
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

// FullestMailboxes lists the n mailboxes that hold the most Tells, the fullest first.
func (e *Engine) FullestMailboxes(ctx context.Context, n int) ([]MailboxCount, error) {
	if n < 1 || n > MaxFullest {
		return nil, fmt.Errorf("from 1 to %d of the fullest mailboxes can be listed, not %d", MaxFullest, n)
	}
	fullest := []MailboxCount{}
	err := e.Mailboxes(ctx, func(c MailboxCount) error {
		fullest = append(fullest, c)
		if len(fullest) == 2*n {
			fullest = keepFullest(fullest, n)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return keepFullest(fullest, n), nil
}

func keepFullest(counts []MailboxCount, n int) []MailboxCount {
	slices.SortFunc(counts, func(a, b MailboxCount) int {
		return cmp.Or(cmp.Compare(b.Tells, a.Tells), event.CompareMailboxes(a.Mailbox, b.Mailbox))
	})
	return counts[:min(n, len(counts))]
}
