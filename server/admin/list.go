package admin

import (
	"context"
	"fmt"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

// listCoinCache is small, since a list comes to the mailboxes in their order, and may run inside a beacon.
const listCoinCache = 1 << 20

// ListedMailbox is one line of a list of mailboxes.
type ListedMailbox struct {
	Mailbox qmail.Mailbox `json:"mailbox"`
	Tells   int           `json:"tells"`
	Issued  *bool         `json:"issued,omitempty" jsonschema:"Absent unless the embedded key store is in use."`
}

// Mailboxes implements Store.
func (l *Local) Mailboxes(ctx context.Context, top int, visit func(ListedMailbox) error) error {
	if top < 0 || top > engine.MaxFullest {
		return fmt.Errorf("%w: up to %d of the fullest mailboxes can be listed", ErrInvalid, engine.MaxFullest)
	}
	if !l.coinsAreOwn {
		return l.countedMailboxes(ctx, top, func(c engine.MailboxCount) error {
			return visit(ListedMailbox{Mailbox: c.Mailbox, Tells: c.Tells})
		})
	}
	folder, err := coins.OpenFolder(l.coins)
	if err != nil {
		return err
	}
	folder.SetCacheSize(listCoinCache)
	listed := mailboxSet{}
	err = l.countedMailboxes(ctx, top, func(c engine.MailboxCount) error {
		issued, err := isIssued(folder, c.Mailbox)
		if err != nil {
			return err
		}
		listed.add(c.Mailbox)
		return visit(ListedMailbox{Mailbox: c.Mailbox, Tells: c.Tells, Issued: issued})
	})
	if err != nil || top != 0 {
		return err
	}
	issued := new(true)
	return coins.Each(l.coins, func(m qmail.Mailbox, _ qmail.AN) error {
		if err := ctx.Err(); err != nil || listed.has(m) {
			return err
		}
		return visit(ListedMailbox{Mailbox: m, Issued: issued})
	})
}

func (l *Local) countedMailboxes(ctx context.Context, top int, visit func(engine.MailboxCount) error) error {
	if top == 0 {
		return l.engine.Mailboxes(ctx, visit)
	}
	fullest, err := l.engine.FullestMailboxes(ctx, top)
	if err != nil {
		return err
	}
	for _, count := range fullest {
		if err := visit(count); err != nil {
			return err
		}
	}
	return nil
}

// mailboxSet has a bit for each of 64 neighbouring mailboxes, under the first of them.
type mailboxSet map[qmail.Mailbox]uint64

func (s mailboxSet) add(m qmail.Mailbox) {
	first, bit := placeInSet(m)
	s[first] |= bit
}

func (s mailboxSet) has(m qmail.Mailbox) bool {
	first, bit := placeInSet(m)
	return s[first]&bit != 0
}

func placeInSet(m qmail.Mailbox) (first qmail.Mailbox, bit uint64) {
	place := m.Serial % 64
	m.Serial -= place
	return m, 1 << place
}
