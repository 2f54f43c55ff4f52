package server

import (
	"sync/atomic"
	"time"
)

// When a request arrived
//
// A client that gets no answer from one node of a cluster sends its write to another, and may then edit
// it there. If the first node decided its copy after that, it would undo the edit. So the engine refuses
// a write that is too old, and the server must say how old a write is, however long it lay in the kernel.
//
// The kernel knows only when a socket's latest byte came. Its receive timestamps are no better, since it
// merges segments, even one that only closes the connection, and keeps the later time. So the server
// works out a time before which the request cannot have arrived. Each rule errs towards older:
//
//   - A new connection's input came after its handshake, whose time the kernel has. That covers the
//     listener's backlog, also while systemd kept the socket for a node that was down.
//   - Input that is reported for a socket that was empty came after the lookout's time, which stands
//     still during a pause of the process or the machine.
//   - Input that stays in the socket, as pipelined requests do, keeps its time (inputTimes).
//   - Nothing came later than the socket's latest byte. That covers a loop that was stuck in its pass.
//
// All these times are monotonic, so a step of the wall clock changes nothing. A single beacon has no
// lookout, and does none of this.

const (
	lookoutInterval = 50 * time.Millisecond
	// shortestPause is the gap between two ticks that counts as a pause. A shorter one fits in the margin
	// between the engine's timeout for a write and the 5 s that clients are promised.
	shortestPause = 250 * time.Millisecond
	// ticksToCatchUp is how long the loops get after a pause, to see the input that came during it.
	ticksToCatchUp = 10
)

// lookout notices when the process has not been running.
type lookout struct {
	watchedAt atomic.Int64 // A value of Server.now.
	ticks     atomic.Int64

	recent [1 + ticksToCatchUp]time.Duration // The latest ticks, oldest first. Only tick uses it.
}

// watched is a time before which all input has been reported to its connection.
func (l *lookout) watched() time.Duration { return time.Duration(l.watchedAt.Load()) }

// running is a clock that stands still during a pause.
func (l *lookout) running() time.Duration { return time.Duration(l.ticks.Load()) * lookoutInterval }

func (l *lookout) tick(now time.Duration) {
	copy(l.recent[:], l.recent[1:])
	l.recent[ticksToCatchUp] = now
	beforePause := 0
	for beforePause < ticksToCatchUp && l.recent[beforePause+1]-l.recent[beforePause] < shortestPause {
		beforePause++
	}
	l.watchedAt.Store(int64(l.recent[beforePause]))
	l.ticks.Add(1)
}

func (s *Server) lookOutUntilStopped() {
	ticker := time.NewTicker(lookoutInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.lookout.tick(s.now())
		case <-s.stopSweeping:
			return
		}
	}
}

// inputTimes says, by Server.now, after when a connection's input came.
//
// A client that keeps pipelining never leaves its socket empty. So there is a mark in the unread input,
// and once the reads have reached it, its time holds for all that is left, and a new mark is set.
type inputTimes struct {
	read   time.Duration // For the latest read. A whole request is served before the next, so it ends in this one.
	unread time.Duration // For what is in the socket.

	beforeMark int           // How many of those bytes lie before the mark.
	marked     time.Duration // For those after it.
}

func inputAfter(t time.Duration) inputTimes { return inputTimes{read: t, unread: t, marked: t} }

// dateNewConnection comes before a connection's first read.
func (c *conn) dateNewConnection() {
	s := c.server
	if s.lookout == nil {
		return
	}
	now := s.now()
	sinceHandshake, _ := c.socket.Silences() // Nothing has been sent since then.
	c.borrowWork()
	c.work.inputTimes = inputAfter(now - sinceHandshake)
	c.readable = true
}

// dateNewInput notes that whatever is in the socket has only just been reported.
func (c *conn) dateNewInput() {
	if c.server.lookout == nil || c.work == nil {
		return
	}
	read := c.work.inputTimes.read
	c.work.inputTimes = inputAfter(c.server.lookout.watched())
	c.work.inputTimes.read = read
}

// dateIfEmpty comes before a reply. A socket that was taken to have input may have none, and what the
// client sends in answer must not inherit the age of a long poll or a slow commit.
func (c *conn) dateIfEmpty() {
	if c.server.lookout != nil && c.readable && c.socket.Unread() == 0 {
		c.dateNewInput()
	}
}

// dateRead follows a read of n bytes.
func (c *conn) dateRead(n int) {
	if c.server.lookout == nil || n == 0 {
		return
	}
	t := &c.work.inputTimes
	t.read = t.unread
	t.beforeMark -= n
	if t.beforeMark > 0 || !c.readable {
		return
	}
	t.unread = t.marked
	t.marked = c.server.now()
	t.beforeMark = int(c.socket.Unread())
}

// arrival is the earliest that the request in hand can have arrived. It is zero on a single beacon.
func (c *conn) arrival() time.Time {
	s := c.server
	if s.lookout == nil {
		return time.Time{}
	}
	now := s.now()
	_, sinceInput := c.socket.Silences()
	return s.started.Add(min(c.work.inputTimes.read, now-sinceInput))
}
