package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	maxPortBody   = 1 << 20
	maxSocketBody = 16 << 20

	// recheckInterval is how soon a call that sends nothing notices that its token was removed.
	recheckInterval = 250 * time.Millisecond
	// portWriteTimeout ends a call whose caller has stopped reading. On the socket that may be a pager, and has no limit.
	portWriteTimeout = time.Minute
	// lastWordsTimeout is for telling a caller why its call was ended.
	lastWordsTimeout = time.Second
)

// call is one request that has been admitted.
type call struct {
	// ctx ends when the caller hangs up or loses its rights, and when the server is closed.
	ctx        context.Context
	end        context.CancelCauseFunc
	server     *Server
	caller     caller
	isOnSocket bool
	op         operation
	request    *http.Request
	body       []byte
	response   http.ResponseWriter

	deadlineMu sync.Mutex // It keeps a write from lengthening the deadline of a call that has ended.
}

func (s *Server) serve(d *door, op operation, w http.ResponseWriter, r *http.Request, handle func(*call) error) {
	c := &call{server: s, isOnSocket: d.isSocket, op: op, request: r, response: w}
	c.ctx, c.end = context.WithCancelCause(r.Context())
	defer c.end(nil)
	if err := c.run(d, handle); err != nil {
		c.setWriteDeadline()
		writeProblem(w, problemOf(c.cause(err)))
	}
}

// run reads the body before it takes a place, so that a slow sender holds nothing but its connection.
func (c *call) run(d *door, handle func(*call) error) error {
	s := c.server
	if err := c.readBody(); err != nil {
		return err
	}
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	var err error
	c.caller, err = s.admit(d, c.op.access, c.request)
	if err != nil {
		return err
	}
	leaveLane, err := d.lanes.enter(c.op.lane)
	if err != nil {
		return err
	}
	defer leaveLane()

	var watching sync.WaitGroup
	defer watching.Wait()
	handled := make(chan struct{})
	defer close(handled)
	watching.Go(func() { c.watch(handled) })
	return handle(c)
}

func (c *call) readBody() error {
	var limit int64 = maxPortBody
	if c.isOnSocket {
		limit = maxSocketBody
	}
	var err error
	c.body, err = io.ReadAll(http.MaxBytesReader(c.response, c.request.Body, limit))
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return problemf(http.StatusRequestEntityTooLarge, "a request may have %d bytes", limit)
	}
	if err != nil {
		return problemf(http.StatusBadRequest, "the request cannot be read: %v", err)
	}
	return nil
}

// watch ends the call when it may not go on, and then frees it from a write that is stuck.
func (c *call) watch(handled <-chan struct{}) {
	rechecks := time.Tick(recheckInterval)
	for c.ctx.Err() == nil {
		select {
		case <-handled:
			return
		case <-c.server.ctx.Done():
			c.end(errStopping)
		case <-rechecks:
			c.recheck()
		}
	}
	c.setWriteDeadline()
}

// recheck ends the call if its caller has lost the right to it.
func (c *call) recheck() {
	if err := c.server.checkAgain(c.caller); err != nil {
		c.end(err)
	}
}

// cause replaces the error of a call that was ended with the reason for that.
func (c *call) cause(err error) error {
	if errors.Is(err, context.Canceled) && c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	return err
}

// setWriteDeadline comes before each write.
func (c *call) setWriteDeadline() {
	c.deadlineMu.Lock()
	defer c.deadlineMu.Unlock()
	var deadline time.Time
	if c.ctx.Err() != nil {
		deadline = time.Now().Add(lastWordsTimeout)
	} else if !c.isOnSocket {
		deadline = time.Now().Add(portWriteTimeout)
	}
	_ = http.NewResponseController(c.response).SetWriteDeadline(deadline) // If the connection is gone, the write says so.
}

func (c *call) reply(result any) error {
	body, err := json.Marshal(result)
	if err != nil {
		return err
	}
	c.setWriteDeadline()
	writeHeader(c.response, http.StatusOK, jsonType)
	_, _ = c.response.Write(append(body, '\n')) // If it fails, nobody is left to tell.
	return nil
}
