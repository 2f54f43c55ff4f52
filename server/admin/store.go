// Package admin is what an operator can ask of a store, and the Unix socket in the data
// directory through which a running beacon answers. Whoever can open that socket can read the
// store's files too, so it has no authentication of its own.
//
// A connection carries one request as a line of JSON, and then lines of reply. Closing it cancels
// the request and releases whatever it has pinned.
package admin

import (
	"context"
	"errors"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/backup"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server"
)

// Store is an open store: a *Local in this process, or a *Client for a running beacon's.
type Store interface {
	// Summary reads the whole index, and stops if ctx ends.
	Summary(ctx context.Context) (Summary, error)
	// Mailbox visits the mailbox's Tells in order. Of each record it may give only the header.
	Mailbox(ctx context.Context, m qmail.Mailbox, visit func(*engine.HeldTell) error) (Mailbox, error)
	// Verify reports bytes of the log to progress.
	Verify(ctx context.Context, progress func(done, total int64)) (Verification, error)
	Retire(ctx context.Context, m qmail.Mailbox, d qmail.Device) (acks int, err error)
	// Mailboxes visits those that hold a Tell, or if top is not zero that many of the fullest.
	Mailboxes(ctx context.Context, top int, visit func(engine.MailboxCount) error) error
	// Purge visits the Tells that it selects, as Mailbox does.
	Purge(ctx context.Context, p engine.Purge, visit func(*engine.HeldTell) error) (engine.PurgeResult, error)
	Block(ctx context.Context, blocks []engine.Block) (added int, err error)
	Unblock(ctx context.Context, blocks []engine.Block) (removed int, err error)
	Blocks(ctx context.Context) ([]engine.Block, error)
	Retention(ctx context.Context) (Retention, error)
	// SetRetention returns what the change expires, or with preview what it would.
	SetRetention(ctx context.Context, to time.Duration, preview bool) (engine.RetentionPreview, error)
	// Pin keeps the store's files for a backup until release is called or the caller dies.
	Pin(ctx context.Context) (source backup.Source, release func(), err error)
	// Import publishes Tells in order, or with preview judges each as if it were the only one.
	Import(ctx context.Context, tells []ImportedTell, preview bool) ([]Verdict, error)
	Close() error
}

// Summary is a store at a glance.
type Summary struct {
	RAIDA            qmail.RAIDA
	Mailboxes, Tells int64
	Stats            engine.Stats // Without Refusal.
	Refusal          string
	Beacon           *Beacon // Nil if none is running.
}

// Beacon is what only a running beacon knows.
type Beacon struct {
	Retention     time.Duration
	Quota         int
	NonDeliveries []server.NonDelivery // The latest, oldest first.
	Reasons       map[string]uint64    // How often each has occurred.
}

// Mailbox is what is known about one mailbox besides its Tells.
type Mailbox struct {
	Parked    int
	Issued    *bool // Nil if there is no coin folder to say, or it failed.
	CoinError string
	Beacon    *Beacon // With the non-deliveries to or from this mailbox only.
}

// Verification is an engine.Verification that can cross the socket.
type Verification struct {
	engine.Verification        // Without IndexFault.
	IndexFault          string `json:",omitempty"`
}

// Sound reports whether the log and the index are as they should be.
func (v *Verification) Sound() bool { return v.IndexFault == "" && v.Verification.Sound() }

// ImportedTell is one file of an import.
type ImportedTell struct {
	Mailbox  qmail.Mailbox
	Record   qmail.Record
	FileTime time.Time
}

// Verdict is what an import did or would do with a Tell.
type Verdict struct {
	Outcome engine.Outcome
	Room    int `json:",omitempty"` // In a preview, how many more Tells the mailbox can take.
}

// ErrNotRunning means that no beacon answers on the socket.
var ErrNotRunning = errors.New("no beacon is running")

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
