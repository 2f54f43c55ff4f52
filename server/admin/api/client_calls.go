package api

import (
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/backup"
	"github.com/beacon/beacon/engine/cluster"
	"github.com/beacon/beacon/engine/tokens"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
	"github.com/beacon/beacon/server/admin"
)

const keysPerRequest = 8192

// Summary implements admin.Store.
func (c *Client) Summary(ctx context.Context) (admin.Summary, error) {
	return ask(ctx, c, opSummary, none{})
}

// Top is as that of an admin.Beacon. The window counts in whole seconds.
func (c *Client) Top(ctx context.Context, window time.Duration, ranks int) (admin.Top, error) {
	return ask(ctx, c, opTop, topQuery{Seconds: new(int32(window / time.Second)), Limit: &ranks})
}

// ClusterStatus is as that of an admin.Beacon.
func (c *Client) ClusterStatus(ctx context.Context) (cluster.Status, error) {
	return ask(ctx, c, opCluster, none{})
}

// NewLogin returns a link to the console, with the rights that this client has.
func (c *Client) NewLogin(ctx context.Context) (Login, error) {
	login, err := ask(ctx, c, opAddLogin, none{})
	if c.dir == "" {
		login.Link = loginLink(c.base, login.Code)
	}
	return login, err
}

// Mailbox implements admin.Store.
func (c *Client) Mailbox(ctx context.Context, m qmail.Mailbox, visit func(admin.Tell) error) (admin.Mailbox, error) {
	if visit == nil {
		return ask(ctx, c, opMailbox, mailboxQuery{Address: m})
	}
	return follow(ctx, c, opTells, mailboxQuery{Address: m}, listener[admin.Tell]{item: visit})
}

// Mailboxes implements admin.Store.
func (c *Client) Mailboxes(ctx context.Context, top int, visit func(admin.ListedMailbox) error) error {
	_, err := follow(ctx, c, opMailboxes, mailboxesQuery{Top: top}, listener[admin.ListedMailbox]{item: visit})
	return err
}

// Purge implements admin.Store.
func (c *Client) Purge(ctx context.Context, r admin.PurgeRequest, w admin.Watcher) (admin.PurgeResult, error) {
	return follow(ctx, c, opPurge, purgeRequest{PurgeRequest: r, List: w.Visit != nil}, listener[admin.Tell]{item: w.Visit, progress: w.Progress})
}

// Unpurge implements admin.Store.
func (c *Client) Unpurge(ctx context.Context, r admin.UnpurgeRequest, w admin.Watcher) (admin.UnpurgeResult, error) {
	return follow(ctx, c, opUnpurge, unpurgeRequest{UnpurgeRequest: r, List: w.Visit != nil}, listener[admin.Tell]{item: w.Visit, progress: w.Progress})
}

// Retire implements admin.Store.
func (c *Client) Retire(ctx context.Context, m qmail.Mailbox, d qmail.Device) (int, error) {
	result, err := ask(ctx, c, opRetire, deviceQuery{Address: m, Device: d})
	return result.Acks, err
}

// Block implements admin.Store.
func (c *Client) Block(ctx context.Context, blocks []engine.Block) (int, error) {
	result, err := ask(ctx, c, opBlock, newBlockRequest(blocks))
	return result.Changed, err
}

// Unblock implements admin.Store.
func (c *Client) Unblock(ctx context.Context, blocks []engine.Block) (int, error) {
	result, err := ask(ctx, c, opUnblock, newBlockRequest(blocks))
	return result.Changed, err
}

func newBlockRequest(blocks []engine.Block) (r blockRequest) {
	for _, b := range blocks {
		r.Blocks = append(r.Blocks, requestedBlock{Sender: &b.Sender, To: b.To})
	}
	return r
}

// Blocks implements admin.Store.
func (c *Client) Blocks(ctx context.Context) ([]engine.Block, error) {
	result, err := ask(ctx, c, opBlocks, none{})
	return result.Blocks, err
}

// Retention implements admin.Store.
func (c *Client) Retention(ctx context.Context) (admin.Retention, error) {
	return ask(ctx, c, opRetention, none{})
}

// SetRetention implements admin.Store.
func (c *Client) SetRetention(ctx context.Context, to time.Duration, preview bool) (engine.RetentionPreview, error) {
	return ask(ctx, c, opSetRetention, retentionRequest{Retention: admin.Seconds(to), Apply: !preview})
}

// Tokens implements admin.Store.
func (c *Client) Tokens(ctx context.Context) ([]admin.Token, error) {
	result, err := ask(ctx, c, opTokens, none{})
	return result.Tokens, err
}

// AddToken implements admin.Store.
func (c *Client) AddToken(ctx context.Context, token tokens.Token) (bool, error) {
	result, err := ask(ctx, c, opAddToken, token)
	return result.Changed > 0, err
}

// RemoveToken implements admin.Store.
func (c *Client) RemoveToken(ctx context.Context, name string) error {
	_, err := ask(ctx, c, opRemoveToken, tokenQuery{Name: name})
	return err
}

// Verify implements admin.Store.
func (c *Client) Verify(ctx context.Context, progress func(done, total int64)) (admin.Verification, error) {
	v, err := follow(ctx, c, opVerify, none{}, listener[none]{progress: progress})
	if c.dir != "" {
		for i, d := range v.Damage { // A beacon's paths are relative to its own working directory.
			v.Damage[i].File = filepath.Join(c.dir, filepath.Base(filepath.Dir(d.File)), filepath.Base(d.File))
		}
	}
	return v, err
}

// Pin implements admin.Store. The files stay pinned for as long as the connection is open.
func (c *Client) Pin(ctx context.Context) (backup.Source, func(), error) {
	body, err := c.open(ctx, operation(opPin), none{}, linesType)
	if err != nil {
		return backup.Source{}, nil, err
	}
	release := func() { _ = body.Close() }
	for decoder := json.NewDecoder(body); ; {
		var next line[backup.Source, none]
		err := decoder.Decode(&next)
		switch {
		case err != nil:
			release()
			return backup.Source{}, nil, c.brokenOff(ctx, err)
		case next.Error != nil:
			release()
			return backup.Source{}, nil, c.refused(next.Error)
		case next.Item != nil:
			return *next.Item, release, nil
		}
	}
}

// Import implements admin.Store.
func (c *Client) Import(ctx context.Context, tells []admin.ImportedTell, preview bool) ([]admin.Verdict, error) {
	result, err := ask(ctx, c, opImport, importRequest{Tells: tells, Apply: !preview})
	return result.Verdicts, err
}

func (c *Client) changeKeys(ctx context.Context, changes []coins.Change) error {
	for chunk := range slices.Chunk(changes, keysPerRequest) {
		var r keysRequest
		for _, change := range chunk {
			r.Changes = append(r.Changes, keyChange{Mailbox: change.Mailbox, From: (*[16]byte)(change.From), To: (*[16]byte)(change.To)})
		}
		if _, err := ask(ctx, c, opChangeKeys, r); err != nil {
			return err
		}
	}
	return nil
}
