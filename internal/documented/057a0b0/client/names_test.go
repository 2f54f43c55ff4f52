package client_test

import (
	"context"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/client"
	"github.com/beacon/beacon/qmail/wire"
)

// The names in the prose of docs/client.md, with their signatures.
var (
	_ func(qmail.Draft) (qmail.Record, error) = qmail.Draft.Record
	_ func(qmail.Record) []qmail.ServerEntry  = qmail.Record.ServerEntries
	_ func(qmail.Record) []qmail.FileEntry    = qmail.Record.FileEntries

	_ func(*client.Client, context.Context) error                                                  = (*client.Client).Echo
	_ func(*client.Client, context.Context, qmail.Record, ...qmail.Mailbox) error                  = (*client.Client).Tell
	_ func(*client.Client, context.Context, qmail.Record, qmail.Envelope) error                    = (*client.Client).TellEnvelope
	_ func(*client.Client, context.Context, qmail.Timestamp) (wire.List, error)                    = (*client.Client).Ping
	_ func(*client.Client, context.Context, qmail.Timestamp) (wire.List, error)                    = (*client.Client).Peek
	_ func(*client.Client, context.Context, qmail.Device) (wire.Info, error)                       = (*client.Client).Status
	_ func(*client.Client, context.Context, qmail.Device, wire.Wait) (wire.Page, error)            = (*client.Client).Wait
	_ func(*client.Client, context.Context, qmail.Device, ...qmail.Ack) ([]qmail.AckResult, error) = (*client.Client).Ack

	_ func(context.Context, []*client.Client, qmail.Record, ...qmail.Mailbox) (client.Receipt, error) = client.Send
	_ func(context.Context, []*client.Client, qmail.Record, qmail.Envelope) (client.Receipt, error)   = client.SendEnvelope

	_ func(*client.Listener, context.Context) error = (*client.Listener).Listen
	_ func(*client.Listener, context.Context) error = (*client.Listener).CatchUp

	_ = client.Options{Timeout: time.Second, TellTimeout: time.Second}

	_ func() bool = client.StatusError{}.Status.Retryable
	_             = []error{&client.StatusError{}, client.ErrUnreachable, wire.ErrReply}

	_ client.Store = (*client.Inbox)(nil)
	_ client.Store = ownStore(nil)
)

// ownStore is what a program implements to keep Tells in its own database. A method that is added
// to client.Store would break that program.
type ownStore interface {
	Device() (qmail.Device, error)
	Add([]client.Tell) ([]client.Tell, error)
	Undelivered() ([]client.Tell, error)
	MarkDelivered(int) error
	Position(qmail.RAIDA) (client.Position, bool, error)
	SetPosition(qmail.RAIDA, client.Position) error
}
