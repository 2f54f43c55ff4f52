package admin

import (
	"cmp"
	"context"
	"os"
	"sync"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/backup"
	"github.com/beacon/beacon/engine/tokens"
	"github.com/beacon/beacon/qmail"
)

// Local is a Store that is open in this process.
type Local struct {
	engine        *engine.Engine
	quota         int           // The most Tells in a mailbox.
	retentionFlag time.Duration // What the store was opened with, or zero.
	coins         string        // The coin folder, or "" if there is none.
	coinsAreOwn   bool          // The folder is the embedded key store.
	tokens        func() (tokens.Store, error)
}

// Open opens the store of a beacon that is not running. Nothing expires or is compressed
// meanwhile: that is left to the beacon.
func Open(ctx context.Context, dir string, opts engine.Options) (*Local, error) {
	opts.ManualUpkeep = true
	e, err := engine.Open(ctx, dir, opts)
	if err != nil {
		return nil, err
	}
	l := &Local{
		engine:        e,
		quota:         quotaOf(opts.MaxTellsPerMailbox),
		retentionFlag: opts.Retention,
		tokens:        tokenFileIn(dir),
	}
	if _, err := os.Stat(engine.CoinsDir(dir)); err == nil {
		l.coins = engine.CoinsDir(dir)
		l.coinsAreOwn = true
	}
	return l, nil
}

func quotaOf(option int) int { return cmp.Or(option, engine.DefaultMaxTellsPerMailbox) }

// tokenFileIn reads the file when it is first needed.
func tokenFileIn(dir string) func() (tokens.Store, error) {
	return sync.OnceValues(func() (tokens.Store, error) { return tokens.OpenFile(dir) })
}

// Retire implements Store.
func (l *Local) Retire(_ context.Context, m qmail.Mailbox, d qmail.Device) (int, error) {
	return l.engine.Retire(m, d)
}

// Block implements Store.
func (l *Local) Block(_ context.Context, blocks []engine.Block) (int, error) {
	return l.engine.Block(blocks...)
}

// Unblock implements Store.
func (l *Local) Unblock(_ context.Context, blocks []engine.Block) (int, error) {
	return l.engine.Unblock(blocks...)
}

// Blocks implements Store.
func (l *Local) Blocks(context.Context) ([]engine.Block, error) { return l.engine.Blocks(), nil }

// Pin implements Store.
func (l *Local) Pin(context.Context) (backup.Source, func(), error) { return backup.Pin(l.engine) }

// Close implements Store.
func (l *Local) Close() error { return l.engine.Close() }
