package admin

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

const (
	maxRequestBytes  = 16 << 20
	requestTimeout   = time.Minute
	progressInterval = 100 * time.Millisecond
)

// session is the beacon's end of one connection. A failed write sticks to out, so the next send
// reports it too.
type session struct {
	ctx context.Context // Ends when either side hangs up.
	out *bufio.Writer
}

// send may keep the reply in the buffer until more follow.
func (c session) send(r reply) error { return json.NewEncoder(c.out).Encode(r) }

func (c session) sendNow(r reply) error {
	if err := c.send(r); err != nil {
		return err
	}
	return c.out.Flush()
}

// sendTell leaves out all of the record but its header.
func (c session) sendTell(t *engine.HeldTell) error {
	brief := *t
	brief.Record = t.Record[:min(len(t.Record), qmail.RecordHeaderSize)]
	return c.send(reply{Tell: &brief})
}

func (c session) sendCount(n engine.MailboxCount) error { return c.send(reply{Count: &n}) }

// finish sends the last reply: the error, or if that is nil the result.
func (c session) finish(result any, err error) {
	if c.ctx.Err() != nil {
		return // The hang-up says it all.
	}
	var encoded []byte
	if err == nil {
		encoded, err = json.Marshal(result)
	}
	_ = c.sendNow(reply{Result: encoded, Error: errorText(err)})
}

// serve answers the one request of a connection.
func (s *Socket) serve(ctx context.Context, conn net.Conn) {
	var awaitingHangUp sync.WaitGroup
	defer awaitingHangUp.Wait()
	defer conn.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	c := session{ctx: ctx, out: bufio.NewWriterSize(conn, 64<<10)}

	var r request
	_ = conn.SetReadDeadline(time.Now().Add(requestTimeout))
	if err := json.NewDecoder(io.LimitReader(conn, maxRequestBytes)).Decode(&r); err != nil {
		c.finish(nil, fmt.Errorf("the beacon cannot read the request: %w", err))
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	awaitingHangUp.Go(func() {
		_, _ = io.Copy(io.Discard, conn)
		cancel()
	})
	if r.Operation == opPin {
		s.pin(c)
	} else {
		c.finish(s.perform(c, r))
	}
}

// perform returns an operation's result. For one that has none, that is true.
func (s *Socket) perform(c session, r request) (result any, err error) {
	switch r.Operation {
	case opSummary:
		return s.store.Summary(c.ctx)
	case opMailbox:
		return s.mailbox(c, r)
	case opMailboxes:
		return true, s.store.Mailboxes(c.ctx, r.Top, c.sendCount)
	case opVerify:
		return s.verify(c)
	case opRetire:
		return s.store.Retire(c.ctx, r.Mailbox, r.Device)
	case opImport:
		return s.store.Import(c.ctx, r.Tells, r.Preview)
	case opFeed:
		return true, s.feed(c, r)
	case opKeys:
		return true, s.changeKeys(c.ctx, r.Keys)
	case opCoins:
		return s.externalCoins(), nil
	case opPurge:
		return s.store.Purge(c.ctx, r.Purge, c.sendTell)
	case opBlock:
		return s.store.Block(c.ctx, r.Blocks)
	case opUnblock:
		return s.store.Unblock(c.ctx, r.Blocks)
	case opBlocks:
		return s.store.Blocks(c.ctx)
	case opRetention:
		return s.store.Retention(c.ctx)
	case opSetRetention:
		return s.store.SetRetention(c.ctx, r.Retention, r.Preview)
	default:
		return nil, fmt.Errorf("the running beacon is too old for %q: restart it", r.Operation)
	}
}

// pin is the one operation that outlasts its result: the files stay until the client hangs up.
func (s *Socket) pin(c session) {
	source, release, err := s.store.Pin(c.ctx)
	c.finish(source, err)
	if err != nil {
		return
	}
	<-c.ctx.Done()
	release()
}

func (s *Socket) mailbox(c session, r request) (Mailbox, error) {
	if !r.Stream {
		return Mailbox{}, errors.New("this command is older than the running beacon: use the beacon's own binary")
	}
	return s.store.Mailbox(c.ctx, r.Mailbox, c.sendTell)
}

// verify runs on a second goroutine, so that the engine never waits for the client, who may be suspended.
func (s *Socket) verify(c session) (Verification, error) {
	var progress atomic.Pointer[[2]int64]
	var verification Verification
	finished := make(chan error)
	go func() {
		var err error
		verification, err = s.store.Verify(c.ctx, func(done, total int64) { progress.Store(&[2]int64{done, total}) })
		finished <- err
	}()
	ticks := time.Tick(progressInterval)
	for {
		select {
		case err := <-finished:
			return verification, err
		case <-ticks:
			_ = c.sendNow(reply{Progress: progress.Load()})
		}
	}
}
