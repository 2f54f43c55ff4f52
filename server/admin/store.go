// Package admin has the operations of an operator, each once, and their results as they are shown in JSON.
//
// A Local performs them on a store that this process has opened. A Beacon adds what only a running beacon
// knows, for its whole cluster. Package api serves a Beacon over HTTP, and has the client for it.
//
// No result holds an AN. Only an Event can hold a locker code, and only if EventQuery.Secrets asks for it.
package admin

import (
	"context"
	"errors"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/backup"
	"github.com/beacon/beacon/engine/tokens"
	"github.com/beacon/beacon/qmail"
)

// Store is an open store: a *Local, a *Beacon, or the client of a beacon's API.
type Store interface {
	// Summary reads the whole index, and stops if ctx ends.
	Summary(ctx context.Context) (Summary, error)
	// Mailbox reads a whole mailbox. visit, unless it is nil, gets its Tells in order.
	Mailbox(ctx context.Context, m qmail.Mailbox, visit func(Tell) error) (Mailbox, error)
	// Mailboxes visits those that hold a Tell, and then the others of the embedded key store. If top is
	// not zero, it visits only that many of the fullest, in order.
	Mailboxes(ctx context.Context, top int, visit func(ListedMailbox) error) error

	Purge(ctx context.Context, r PurgeRequest, w Watcher) (PurgeResult, error)
	Unpurge(ctx context.Context, r UnpurgeRequest, w Watcher) (UnpurgeResult, error)
	Retire(ctx context.Context, m qmail.Mailbox, d qmail.Device) (acks int, err error)

	Block(ctx context.Context, blocks []engine.Block) (added int, err error)
	Unblock(ctx context.Context, blocks []engine.Block) (removed int, err error)
	Blocks(ctx context.Context) ([]engine.Block, error)

	Retention(ctx context.Context) (Retention, error)
	// SetRetention returns what the change expires, or with preview what it would.
	SetRetention(ctx context.Context, to time.Duration, preview bool) (engine.RetentionPreview, error)

	Tokens(ctx context.Context) ([]Token, error)
	// AddToken returns false if the store has that very token already.
	AddToken(ctx context.Context, token tokens.Token) (added bool, err error)
	RemoveToken(ctx context.Context, name string) error

	// Verify reports bytes of the log to progress, which must not block.
	Verify(ctx context.Context, progress func(done, total int64)) (Verification, error)
	// Pin keeps the store's files for a backup until release is called or the caller dies.
	Pin(ctx context.Context) (source backup.Source, release func(), err error)
	// Import publishes Tells in order, or with preview judges each as if it were the only one.
	Import(ctx context.Context, tells []ImportedTell, preview bool) ([]Verdict, error)

	Close() error
}

// ErrInvalid is wrapped by the refusal of a request that is wrong in itself. Nothing was changed.
var ErrInvalid = errors.New("the request is not valid")

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// orEmpty makes a list show as [] rather than null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func wholeSeconds(d time.Duration) int64 { return int64(d / time.Second) }
