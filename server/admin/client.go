package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/backup"
	"github.com/beacon/beacon/qmail"
)

// Client is the Store of a running beacon.
type Client struct{ dir string }

// Dial finds the beacon that is running on a data directory, or returns ErrNotRunning.
func Dial(dir string) (*Client, error) {
	c := &Client{dir}
	conn, err := c.dial()
	if err != nil {
		return nil, err
	}
	return c, conn.Close()
}

func (c *Client) dial() (conn net.Conn, err error) {
	err = withAddress(c.dir, func(address string) (err error) {
		conn, err = net.Dial("unix", address)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) { // A killed beacon leaves its socket.
		return nil, fmt.Errorf("%w on %s any more", ErrNotRunning, c.dir)
	}
	return conn, err
}

// open makes a request, passes each reply before the last to interim, and leaves the connection open.
func (c *Client) open(ctx context.Context, r request, result any, interim func(reply) error) (hangUp func(), err error) {
	line, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	conn, err := c.dial()
	if err != nil {
		return nil, err
	}
	hangUp = func() { _ = conn.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	_, _ = conn.Write(append(line, '\n')) // If it failed, the reply or its absence says why.
	for replies := json.NewDecoder(conn); err == nil; {
		var next reply
		switch readErr := replies.Decode(&next); {
		case ctx.Err() != nil:
			err = ctx.Err()
		case readErr != nil:
			err = fmt.Errorf("%w on %s any more: it stopped before it had answered (%w)", ErrNotRunning, c.dir, readErr)
		case strings.HasPrefix(next.Error, errTooOld.Error()):
			err = fmt.Errorf("%w%s", errTooOld, strings.TrimPrefix(next.Error, errTooOld.Error()))
		case next.Error != "":
			err = errors.New(next.Error)
		case next.Result != nil:
			if err = json.Unmarshal(next.Result, result); err == nil {
				return hangUp, nil
			}
		case interim != nil:
			err = interim(next)
		}
	}
	hangUp()
	return nil, err
}

func call[Result any](ctx context.Context, c *Client, r request, interim func(reply) error) (result Result, err error) {
	hangUp, err := c.open(ctx, r, &result, interim)
	if err == nil {
		hangUp()
	}
	return result, err
}

// Summary implements Store.
func (c *Client) Summary(ctx context.Context) (Summary, error) {
	return call[Summary](ctx, c, request{Operation: opSummary}, nil)
}

// Mailbox implements Store.
func (c *Client) Mailbox(ctx context.Context, m qmail.Mailbox, visit func(*engine.HeldTell) error) (Mailbox, error) {
	type result struct {
		Mailbox
		Tells []engine.HeldTell // From a beacon that is too old to stream.
	}
	box, err := call[result](ctx, c, request{Operation: opMailbox, Mailbox: m, Stream: true}, func(r reply) error { return visit(r.Tell) })
	for i := 0; i < len(box.Tells) && err == nil; i++ {
		err = visit(&box.Tells[i])
	}
	return box.Mailbox, err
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

// Hold implements Store.
func (c *Client) Hold(ctx context.Context) (source backup.Source, release func(), err error) {
	release, err = c.open(ctx, request{Operation: opHold}, &source, nil)
	return source, release, err
}

// Import implements Store.
func (c *Client) Import(ctx context.Context, tells []ImportedTell, preview bool) ([]Verdict, error) {
	return call[[]Verdict](ctx, c, request{Operation: opImport, Tells: tells, Preview: preview}, nil)
}

// Close implements Store. A client keeps nothing open between calls.
func (*Client) Close() error { return nil }
