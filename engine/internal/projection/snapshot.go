package projection

import (
	"cmp"
	"context"
	"errors"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/index"
	"github.com/beacon/beacon/qmail"
)

// ErrInterrupted ends a long read that stood in the way of mending the index.
var ErrInterrupted = errors.New("the index had to be mended meanwhile: try again")

// withSnapshot runs a long read without holding up any request. The read must stop when its context
// ends, and must not wait for anything else, since a failed index cannot be mended until it has.
func (p *Projection) withSnapshot(ctx context.Context, read func(context.Context, *index.Snapshot) error) error {
	p.snapshots.RLock()
	defer p.snapshots.RUnlock()
	if p.index == nil {
		return p.unavailable()
	}
	snapshot, err := p.index.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopWatching := context.AfterFunc(p.longReads, cancel)
	defer stopWatching()
	err = read(ctx, snapshot)
	if errors.Is(err, context.Canceled) && p.longReads.Err() != nil {
		return ErrInterrupted
	}
	return err
}

// MailboxCount is how many Tells a mailbox holds.
type MailboxCount struct {
	Mailbox qmail.Mailbox `json:"mailbox"`
	Tells   int           `json:"tells"`
}

// Mailboxes visits each mailbox that holds a Tell, as of one moment.
func (p *Projection) Mailboxes(ctx context.Context, visit func(MailboxCount) error) error {
	return visitSnapshot(ctx, p, visit, func(s *index.Snapshot, yield func(MailboxCount) bool) error {
		return s.Mailboxes(func(m qmail.Mailbox, tells int) bool { return yield(MailboxCount{m, tells}) })
	})
}

// SearchedMailbox is a mailbox in which a sender's Tells were sought.
type SearchedMailbox struct {
	MailboxCount
	Found bool // By Entry.MayBeFrom.
}

// SearchSender is Mailboxes that also looks for a sender's Tells. It reads no record.
func (p *Projection) SearchSender(ctx context.Context, sender qmail.Mailbox, visit func(SearchedMailbox) error) error {
	return visitSnapshot(ctx, p, visit, func(s *index.Snapshot, yield func(SearchedMailbox) bool) error {
		return s.SearchSender(sender, func(m qmail.Mailbox, tells int, found bool) bool {
			return yield(SearchedMailbox{MailboxCount{m, tells}, found})
		})
	})
}

// snapshotWalk yields what it finds in a snapshot, until yield returns false.
type snapshotWalk[T any] func(s *index.Snapshot, yield func(T) bool) error

// itemsPerPage is how many pass between the goroutines of visitSnapshot at once.
const itemsPerPage = 1024

// visitSnapshot visits what a walk yields. Another goroutine holds the snapshot, so that it can let go
// of it even while visit stalls.
func visitSnapshot[T any](ctx context.Context, p *Projection, visit func(T) error, walk snapshotWalk[T]) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pages := make(chan []T)
	read := make(chan error)
	go func() {
		err := p.withSnapshot(ctx, func(ctx context.Context, s *index.Snapshot) error {
			return sendPages(ctx, s, walk, pages)
		})
		close(pages)
		read <- err
	}()

	visitErr := visitPages(ctx, pages, visit)
	cancel()
	readErr := <-read
	return cmp.Or(visitErr, readErr)
}

func visitPages[T any](ctx context.Context, pages <-chan []T, visit func(T) error) error {
	for page := range pages {
		for _, item := range page {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := visit(item); err != nil {
				return err
			}
		}
	}
	return nil
}

func sendPages[T any](ctx context.Context, s *index.Snapshot, walk snapshotWalk[T], pages chan<- []T) error {
	var page []T
	send := func() {
		select {
		case pages <- page:
		case <-ctx.Done():
		}
		page = nil
	}
	err := walk(s, func(item T) bool {
		page = append(page, item)
		if len(page) == itemsPerPage {
			send()
		}
		return ctx.Err() == nil
	})
	if err != nil {
		return err
	}
	send()
	return ctx.Err()
}

// CountAround gives visit each mailbox's Tells before an offset and from it on. It must not block.
func (p *Projection) CountAround(ctx context.Context, at event.Offset, visit func(before, from int)) error {
	return p.withSnapshot(ctx, func(ctx context.Context, s *index.Snapshot) error {
		return s.CountAround(at, func(before, from int) error {
			visit(before, from)
			return ctx.Err()
		})
	})
}
