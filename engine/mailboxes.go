package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/qmail"
)

// MaxFullest is the most mailboxes that FullestMailboxes lists.
const MaxFullest = 100_000

// MailboxCount is how many Tells a mailbox holds.
type MailboxCount struct {
	Mailbox qmail.Mailbox `json:"mailbox"`
	Tells   int           `json:"tells"`
}

// Mailboxes visits each mailbox that holds a Tell, as of one moment and without holding up any request.
func (e *Engine) Mailboxes(ctx context.Context, visit func(MailboxCount) error) error {
	if err := e.calls.enter(); err != nil {
		return err
	}
	defer e.calls.leave()
	var stop error
	err := e.projection.withSnapshot(func(s *index.Snapshot) error {
		return s.Mailboxes(func(m qmail.Mailbox, tells int) bool {
			if stop = e.calls.stopped(ctx); stop == nil {
				stop = visit(MailboxCount{m, tells})
			}
			return stop == nil
		})
	})
	return cmp.Or(stop, err)
}

// FullestMailboxes lists the n mailboxes that hold the most Tells, the fullest first.
func (e *Engine) FullestMailboxes(ctx context.Context, n int) ([]MailboxCount, error) {
	if n < 1 || n > MaxFullest {
		return nil, fmt.Errorf("from 1 to %d of the fullest mailboxes can be listed, not %d", MaxFullest, n)
	}
	fullest := []MailboxCount{}
	shorten := func() {
		slices.SortFunc(fullest, func(a, b MailboxCount) int {
			return cmp.Or(cmp.Compare(b.Tells, a.Tells), compareMailboxes(a.Mailbox, b.Mailbox))
		})
		fullest = fullest[:min(n, len(fullest))]
	}
	err := e.Mailboxes(ctx, func(c MailboxCount) error {
		if fullest = append(fullest, c); len(fullest) == 2*n {
			shorten()
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	shorten()
	return fullest, nil
}
