package admin

import (
	"context"

	"github.com/beacon/beacon/engine"
)

// Mailboxes implements Store.
func (l *Local) Mailboxes(ctx context.Context, top int, visit func(engine.MailboxCount) error) error {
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

// Mailboxes implements Store.
func (c *Client) Mailboxes(ctx context.Context, top int, visit func(engine.MailboxCount) error) error {
	_, err := call[bool](ctx, c, request{Operation: opMailboxes, Top: top}, func(r reply) error { return visit(*r.Count) })
	return err
}
