package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path/filepath"
	"syscall"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/backup"
	"github.com/beacon/beacon/qmail"
)

// Client is the Store of a running beacon.
type Client struct{ dir string }

// Dial finds the beacon that is running on a data directory, or returns ErrNotRunning.
func Dial(dir string) (*Client, error) {
	c := &Client{dir: dir}
	conn, err := c.dial()
	if err != nil {
		return nil, err
	}
	return c, conn.Close()
}

func (c *Client) dial() (net.Conn, error) {
	var conn net.Conn
	err := withAddress(c.dir, func(address string) error {
		var err error
		conn, err = net.Dial("unix", address)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) { // A killed beacon leaves its socket.
		return nil, fmt.Errorf("%w on %s any more", ErrNotRunning, c.dir)
	}
	return conn, err
}

// call makes a request, and passes each reply before the last to interim, which may be nil.
func call[Result any](ctx context.Context, c *Client, r request, interim func(reply) error) (Result, error) {
	var result Result
	conn, err := c.dial()
	if err != nil {
		return result, err
	}
	defer conn.Close()
	err = c.exchange(ctx, conn, r, &result, interim)
	return result, err
}

// exchange is call on a connection that the caller closes. result is a pointer to decode into.
func (c *Client) exchange(ctx context.Context, conn net.Conn, r request, result any, interim func(reply) error) error {
	line, err := json.Marshal(r)
	if err != nil {
		return err
	}
	ignoreContext := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer ignoreContext()
	_, _ = conn.Write(append(line, '\n')) // If it failed, the reply or its absence says why.

	replies := json.NewDecoder(conn)
	for {
		var next reply
		err := replies.Decode(&next)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			return fmt.Errorf("%w on %s any more: it stopped before it had answered (%w)", ErrNotRunning, c.dir, err)
		case next.Error != "":
			return errors.New(next.Error)
		case next.Result != nil:
			return json.Unmarshal(next.Result, result)
		case interim != nil:
			if err := interim(next); err != nil {
				return err
			}
		}
	}
}

// Summary implements Store.
func (c *Client) Summary(ctx context.Context) (Summary, error) {
	return call[Summary](ctx, c, request{Operation: opSummary}, nil)
}

// Mailbox implements Store.
func (c *Client) Mailbox(ctx context.Context, m qmail.Mailbox, visit func(*engine.HeldTell) error) (Mailbox, error) {
	r := request{Operation: opMailbox, Mailbox: m, Stream: true}
	return call[Mailbox](ctx, c, r, func(r reply) error { return visit(r.Tell) })
}

// Verify implements Store.
func (c *Client) Verify(ctx context.Context, progress func(done, total int64)) (Verification, error) {
	v, err := call[Verification](ctx, c, request{Operation: opVerify}, func(r reply) error {
		if r.Progress != nil {
			progress(r.Progress[0], r.Progress[1])
		}
		return nil
	})
	for _, d := range v.Damage { // A beacon's paths are relative to its own working directory.
		d.File = filepath.Join(c.dir, filepath.Base(filepath.Dir(d.File)), filepath.Base(d.File))
	}
	return v, err
}

// Retire implements Store.
func (c *Client) Retire(ctx context.Context, m qmail.Mailbox, d qmail.Device) (int, error) {
	return call[int](ctx, c, request{Operation: opRetire, Mailbox: m, Device: d}, nil)
}

// Pin implements Store. The files stay pinned for as long as the connection is open.
func (c *Client) Pin(ctx context.Context) (backup.Source, func(), error) {
	conn, err := c.dial()
	if err != nil {
		return backup.Source{}, nil, err
	}
	release := func() { _ = conn.Close() }
	var source backup.Source
	if err := c.exchange(ctx, conn, request{Operation: opPin}, &source, nil); err != nil {
		release()
		return backup.Source{}, nil, err
	}
	return source, release, nil
}

// Import implements Store.
func (c *Client) Import(ctx context.Context, tells []ImportedTell, preview bool) ([]Verdict, error) {
	return call[[]Verdict](ctx, c, request{Operation: opImport, Tells: tells, Preview: preview}, nil)
}

// Close implements Store. A client keeps nothing open between calls.
func (*Client) Close() error { return nil }
