package cluster

// Writes that do not block
//
// nats.go writes to its socket while it holds the lock that each of its calls needs, and it looks at
// no context meanwhile. A server that has stopped reading would hold up every caller. So the library
// gets a socket with these invariants:
//
//   - Write returns within directWriteTimeout. What the kernel has not taken by then joins a backlog.
//   - Bytes leave in the order of their writes, with no gap.
//   - If bytes have waited for backlogTimeout, the socket is closed.
//   - Close discards what was not sent, in the kernel too. It cannot arrive when a link is mended.

import (
	"bytes"
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

const (
	directWriteTimeout = 20 * time.Millisecond
	backlogTimeout     = requestTimeout
	maxBacklogBytes    = 64 << 20
)

var errStalled = errors.New("the server does not take what is sent to it")

// socket is a connection whose writes do not block.
type socket struct {
	net.Conn

	mu           sync.Mutex
	backlog      []delayedWrite // While it has any, drain is running, and only drain writes.
	backlogBytes int
	failure      error // Why the backlog was given up.
}

type delayedWrite struct {
	data     []byte
	deadline time.Time
}

func newSocket(conn net.Conn) *socket {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // It fails only if the connection has ended.
	}
	return &socket{Conn: conn}
}

func (s *socket) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return 0, s.failure
	}
	rest := data
	if len(s.backlog) == 0 {
		n, err := s.writeBy(time.Now().Add(directWriteTimeout), data)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		rest = data[n:]
		go s.drain()
	}
	s.backlog = append(s.backlog, delayedWrite{data: bytes.Clone(rest), deadline: time.Now().Add(backlogTimeout)})
	s.backlogBytes += len(rest)
	if s.backlogBytes > maxBacklogBytes {
		s.failLocked(errStalled)
		return 0, s.failure
	}
	return len(data), nil
}

func (s *socket) writeBy(deadline time.Time, data []byte) (int, error) {
	if err := s.Conn.SetWriteDeadline(deadline); err != nil {
		return 0, err
	}
	return s.Conn.Write(data)
}

// drain sends the backlog, and ends when that is empty or given up.
func (s *socket) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.backlog) > 0 {
		next := s.backlog[0]
		s.mu.Unlock()
		_, err := s.writeBy(next.deadline, next.data)
		s.mu.Lock()

		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = errStalled
		}
		if err != nil {
			s.failLocked(err)
			break
		}
		s.backlog = s.backlog[1:]
		s.backlogBytes -= len(next.data)
	}
	s.backlog = nil
}

func (s *socket) failLocked(err error) {
	if s.failure == nil {
		s.failure = err
		_ = s.Close() // The reader learns of the failure by this.
	}
}

// Read reports a failed backlog, since its writer has long returned.
func (s *socket) Read(into []byte) (int, error) {
	n, err := s.Conn.Read(into)
	if err == nil {
		return n, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return n, s.failure
	}
	return n, err
}

// SetDeadline applies to reads alone. Writes have their own.
func (s *socket) SetDeadline(t time.Time) error { return s.SetReadDeadline(t) }

// SetWriteDeadline does nothing, since no write blocks.
func (s *socket) SetWriteDeadline(time.Time) error { return nil }
