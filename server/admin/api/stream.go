package api

import (
	"cmp"
	"net/http"
	"sync"
	"time"
)

const (
	// flushPause lets what comes in quick succession share one write.
	flushPause = 5 * time.Millisecond
	// maxUnsent makes a handler wait for a slow caller.
	maxUnsent = 64 << 10
	// heartbeatInterval keeps proxies from closing a quiet stream, and shows the caller that it is alive.
	heartbeatInterval = 10 * time.Second
)

// stream is a reply that goes out piece by piece. The caller's rights are checked before each write, so nothing that
// happens after a token's removal is sent to it. The status 200 goes out with the first piece.
type stream struct {
	call        *call
	contentType string
	heartbeat   []byte
	news        func() []byte // It is asked after each nudge, and may return nil.

	nudges   chan struct{}
	closing  chan struct{}
	flushing sync.WaitGroup

	mu       sync.Mutex // It is held during a write.
	unsent   []byte     // Whole pieces.
	hasBegun bool
}

// start must be followed by close.
func (s *stream) start() {
	s.nudges = make(chan struct{}, 1)
	s.closing = make(chan struct{})
	s.flushing.Go(s.keepFlushing)
}

// open sends the status 200 at once, with a first piece.
func (s *stream) open(piece []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writeLocked(piece)
}

// send copies a piece. It fails once the call has ended.
func (s *stream) send(piece []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.call.ctx.Err(); err != nil {
		return err
	}
	s.unsent = append(s.unsent, piece...)
	if len(s.unsent) >= maxUnsent {
		s.flushLocked()
	} else {
		s.nudge()
	}
	return nil
}

// nudge never waits.
func (s *stream) nudge() {
	select {
	case s.nudges <- struct{}{}:
	default:
	}
}

func (s *stream) keepFlushing() {
	for {
		var extra []byte
		select {
		case <-s.closing:
			return
		case <-s.nudges:
			extra = s.news()
		case <-time.After(heartbeatInterval):
			extra = s.heartbeat
		}
		s.mu.Lock()
		s.unsent = append(s.unsent, extra...)
		s.flushLocked()
		s.mu.Unlock()

		select {
		case <-s.closing:
			return
		case <-time.After(flushPause):
		}
	}
}

func (s *stream) flushLocked() {
	s.call.recheck()
	if len(s.unsent) > 0 && s.call.ctx.Err() == nil {
		s.writeLocked(s.unsent)
	}
	s.unsent = s.unsent[:0]
}

func (s *stream) writeLocked(pieces []byte) {
	c := s.call
	c.setWriteDeadline()
	if !s.hasBegun {
		writeHeader(c.response, http.StatusOK, s.contentType)
		s.hasBegun = true
	}
	_, err := c.response.Write(pieces)
	if err == nil {
		err = http.NewResponseController(c.response).Flush()
	}
	if err != nil {
		c.end(err)
	}
}

// close sends what is left, and then the last piece, which it makes of how the handler ended. If the call was ended
// meanwhile, pieces may be missing, so that counts as a failure. A failure before the first piece is returned
// instead, so that it gets a status of its own.
func (s *stream) close(failure error, last func(failure error) []byte) error {
	close(s.closing)
	s.flushing.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flushLocked()
	failure = s.call.cause(cmp.Or(failure, s.call.ctx.Err()))
	if failure != nil && !s.hasBegun {
		return failure
	}
	s.writeLocked(last(failure))
	return nil
}
