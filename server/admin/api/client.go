package api

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/beacon/beacon/engine/tokens"
)

// Errors to test for with errors.Is.
var (
	// ErrNotRunning means that no beacon answers, or that it stopped before it had answered.
	ErrNotRunning = errors.New("no beacon is running")
	// ErrNotBegun means that a call was refused, or never reached the beacon. It has changed nothing.
	ErrNotBegun = errors.New("the call was not begun")
)

// notBegun marks an error without adding to its text.
type notBegun struct{ error }

func (e notBegun) Unwrap() []error { return []error{e.error, ErrNotBegun} }

const (
	// A call whose lane is full is tried again, so often and for so long.
	busyRetry    = 100 * time.Millisecond
	busyPatience = 5 * time.Second

	maxProblemBytes = 64 << 10
)

// Client is the admin.Store of a running beacon, through its socket or its port.
type Client struct {
	base string // The URL before prefix.
	dir  string // The data directory, if it goes through the socket.

	// These are for the port.
	token        tokens.Secret
	roots        *x509.CertPool
	silenceLimit time.Duration
}

// place is where the beacon is, for a message.
func (c *Client) place() string {
	if c.dir != "" {
		return "on " + c.dir
	}
	return "at " + c.base
}

// ask makes a simple call.
func ask[Input, Result any](ctx context.Context, c *Client, op simple[Input, Result], input Input) (Result, error) {
	var result Result
	body, err := c.open(ctx, operation(op), input, jsonType)
	if err != nil {
		return result, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&result); err != nil {
		return result, c.brokenOff(ctx, err)
	}
	return result, nil
}

// listener gets what a streamed call sends before its result. Either function may be nil.
type listener[Item any] struct {
	item     func(Item) error
	progress func(done, total int64)
}

// follow makes a streamed call.
func follow[Input, Item, Result any](ctx context.Context, c *Client, op streamed[Input, Item, Result], input Input, l listener[Item]) (Result, error) {
	var nothing Result
	body, err := c.open(ctx, operation(op), input, linesType)
	if err != nil {
		return nothing, err
	}
	defer body.Close()
	for decoder := json.NewDecoder(body); ; {
		var next line[Item, Result]
		err := decoder.Decode(&next)
		switch {
		case err != nil || ctx.Err() != nil:
			return nothing, c.brokenOff(ctx, err)
		case next.Error != nil:
			return nothing, c.refused(next.Error)
		case next.Result != nil:
			return *next.Result, nil
		case next.Progress != nil && l.progress != nil:
			l.progress(next.Progress.Done, next.Progress.Total)
		case next.Item != nil && l.item != nil:
			if err := l.item(*next.Item); err != nil {
				return nothing, err
			}
		}
	}
}

// open returns the body of a reply that has the status 200 and the wanted type.
func (c *Client) open(ctx context.Context, op operation, input any, wantedType string) (io.ReadCloser, error) {
	target, body, err := encodeInput(op, input)
	if err != nil {
		return nil, err
	}
	return backoff.Retry(ctx, func() (io.ReadCloser, error) {
		reply, err := c.send(ctx, op, target, body, wantedType)
		if hasStatus(err, http.StatusTooManyRequests) {
			return nil, err
		}
		return reply, backoff.Permanent(err)
	}, backoff.WithBackOff(backoff.NewConstantBackOff(busyRetry)), backoff.WithMaxElapsedTime(busyPatience))
}

func (c *Client) send(ctx context.Context, op operation, target string, body []byte, wantedType string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, op.method, c.base+target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", jsonType)
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token.Reveal())
	}
	silence := c.silenceLimit
	if op.lane == scanLane && wantedType == jsonType {
		silence = scanSilenceLimit
	}
	var wasSent atomic.Bool
	trace := &httptrace.ClientTrace{WroteHeaders: func() { wasSent.Store(true) }}
	response, err := c.httpClient(silence).Do(request.WithContext(httptrace.WithClientTrace(ctx, trace)))
	if err != nil && !wasSent.Load() {
		return nil, notBegun{c.unreachable(ctx, err)}
	}
	if err != nil {
		return nil, c.unreachable(ctx, err)
	}
	contentType := response.Header.Get("Content-Type")
	if response.StatusCode == http.StatusOK && strings.HasPrefix(contentType, wantedType) {
		return response.Body, nil
	}
	defer response.Body.Close()
	err = c.problemIn(response)
	if response.StatusCode < http.StatusInternalServerError {
		return nil, notBegun{err}
	}
	return nil, err
}

func (c *Client) problemIn(response *http.Response) error {
	var p Problem
	isProblem := strings.HasPrefix(response.Header.Get("Content-Type"), problemType)
	if isProblem && json.NewDecoder(io.LimitReader(response.Body, maxProblemBytes)).Decode(&p) == nil {
		return c.refused(&p)
	}
	return problemf(response.StatusCode, "the reply %s has the status %d, and is not from the admin API of a beacon: check the address, and that the beacon is not older than this command",
		c.place(), response.StatusCode)
}

func hasStatus(err error, status int) bool {
	p, isProblem := errors.AsType[*Problem](err)
	return isProblem && p.Status == status
}

func (c *Client) refused(p *Problem) error {
	if p.Title == errStopping.Title {
		return fmt.Errorf("%w %s any more: it stopped before it had answered", ErrNotRunning, c.place())
	}
	return p
}

func (c *Client) brokenOff(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("%w %s, or it hangs: nothing comes from it", ErrNotRunning, c.place())
	}
	if c.dir == "" {
		return fmt.Errorf("%w %s, or the connection broke before it had answered (%w)", ErrNotRunning, c.place(), err)
	}
	return fmt.Errorf("%w %s any more: it stopped before it had answered (%w)", ErrNotRunning, c.place(), err)
}

// Close implements admin.Store. A client keeps nothing open between calls.
func (*Client) Close() error { return nil }
