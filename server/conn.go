package server

import (
	"sync/atomic"

	"github.com/beacon/beacon/server/internal/limit"
	"github.com/beacon/beacon/server/internal/poller"
)

// conn is a client's connection. It has one request in hand at a time, which keeps pipelined
// requests in order and leaves the rest of them in the socket.
//
// It has no lock and no goroutine. Whoever has news for it calls signal, and runs it unless
// somebody already is; that runner then takes the news over. So nobody waits for a connection,
// and the engine may call back into one from anywhere. Whoever leads a commit takes only the step
// that the commit has made possible, and leaves the rest to a goroutine.
//
// A conn is never reused. A late reply reaches a closed conn, not its socket's next owner.
type conn struct {
	server   *Server
	socket   poller.Socket
	tag      poller.Tag
	news     atomic.Uint32
	deadline atomic.Uint32 // In sweeps.

	// The rest belongs to the runner.
	peer         *limit.Peer
	work         *work        // Nil while there is nothing to buffer.
	poll         *poll        // Set while parked.
	sendQueue    atomic.Int32 // The most that the socket may have yet to deliver. The sweep reads it too.
	heldInputKiB uint16       // Requests in the socket, as counted in requestBytes.
	stalled      uint8        // Sweeps in which the client has taken none of its reply.
	state        state
	awaitsProxy  bool // It comes from a proxy, whose header has not been read yet.
	onLoopback   bool // Neither the client nor its proxy is on another machine.
	answered     bool // It has had a reply.
	registered   bool // With the poller.
	awaitsRoom   bool // The poller reports room to write as well.
	readable     bool // The socket may hold input.
	hungUp       bool // No input will follow what the socket holds.
	submitted    bool // A write awaits a call of Commit.
}

// news is what has happened to a connection since it last ran.
type news uint32

const (
	running news = 1 << iota
	socketReady
	hungUp
	committed // The write in hand has its result.
	woken     // The parked poll may have an answer.
	swept     // The deadline may have passed.
	turnCame  // The queued request may go on.
	lookAgain // The server has become ready, or is stopping.
)

type state uint8

const (
	idle       state = iota // Between requests.
	receiving               // Part of a request has come.
	early                   // A request waits for the store to open.
	queued                  // A request waits because its mailbox has had its share of the time.
	committing              // A write is with the gate or the engine, which use the work's memory.
	parked
	sending   // The socket has not taken all of a reply.
	lingering // The last reply is sent, and input is thrown away so that closing does not reset it.
	closed
)

// signal brings news. If it returns true, the caller must see to it that Commit is called.
func (c *conn) signal(n news) (submitted bool) {
	return c.claim(n) && c.run()
}

// claim brings news, and reports whether the caller is now the runner.
func (c *conn) claim(n news) bool { return news(c.news.Or(uint32(n|running)))&running == 0 }

// claimQuiet makes the caller the runner only if there is no other, and so no news that waits.
func (c *conn) claimQuiet() bool { return c.news.CompareAndSwap(0, uint32(running)) }

// nudge is signal for a caller that must not wait for the disk.
func (c *conn) nudge(n news) {
	if c.signal(n) {
		go c.server.engine.Commit()
	}
}

// run takes the connection as far as it can go without waiting. One that stays busy for longer
// than its turn goes on in a goroutine, so that it holds up neither a loop nor a commit.
func (c *conn) run() (submitted bool) {
	for range stepsPerTurn {
		n := c.takeNews()
		more := c.step(n)
		submitted, c.submitted = submitted || c.submitted, false
		if !more && c.yield() {
			return submitted
		}
	}
	go c.runApart()
	return submitted
}

func (c *conn) runApart() {
	if c.run() {
		c.server.engine.Commit()
	}
}

// yield ends the runner's turn, unless there is news.
func (c *conn) yield() bool {
	if c.state != closed {
		c.rest()
	}
	return c.news.CompareAndSwap(uint32(running), 0)
}

// leave ends a runner's turn in any case. If there is more to do, such as a request that was
// pipelined, a goroutine takes over.
func (c *conn) leave() {
	mayGoOn := c.state == lingering ||
		c.state == idle && (c.readable || c.hungUp || len(c.work.input()) > 0 || c.server.stopping.Load())
	if mayGoOn || !c.yield() {
		go c.runApart()
	}
}

func (c *conn) takeNews() news {
	if news(c.news.Load()) == running {
		return 0
	}
	n := news(c.news.Swap(uint32(running)))
	c.readable = c.readable || n&socketReady != 0
	c.hungUp = c.hungUp || n&hungUp != 0
	if n&swept != 0 {
		c.tendDeadlines()
	}
	return n
}

// step reports whether another step could follow at once.
func (c *conn) step(n news) bool {
	switch c.state {
	case idle, receiving, early:
		return c.receive()
	case committing:
		if n&committed != 0 {
			c.answerWrite()
			return true
		}
	case queued:
		if n&turnCame != 0 {
			c.leaveQueue()
			return true
		}
	case parked:
		return c.tendPoll(n)
	case sending:
		return c.sendRest(n)
	case lingering:
		return c.linger()
	}
	return false
}

// rest gives back what a waiting connection does not need, and arranges for its next event.
func (c *conn) rest() {
	if c.work != nil && c.state != queued && c.state != committing && c.state != sending && len(c.work.input()) == 0 {
		c.releaseWork()
	}
	if !c.countHeldInput() {
		c.dropUnread(droppedBuffersFull)
		return
	}
	var err error
	if !c.registered {
		// Only now, so that the first request, which came with the connection, causes no event.
		c.registered, err = true, c.server.poller.Add(c.socket, c.tag)
	}
	if err == nil && c.state == sending && !c.awaitsRoom {
		c.awaitsRoom, err = true, c.server.poller.Rearm(c.socket, c.tag)
	}
	if err != nil {
		c.server.log.Warn("cannot watch a connection", "error", err)
		c.readable, c.hungUp = false, true // It gets the reply that it is owed, if any, and no more.
		if c.state != committing {
			c.close()
		}
	}
}

func (c *conn) tendDeadlines() {
	if c.hasBacklog() || c.state == sending || c.state == lingering {
		c.checkReader()
	}
	if c.overdue() {
		c.expire()
	}
}

// expire acts on a deadline that has passed.
func (c *conn) expire() {
	switch c.state {
	case idle:
		c.drop(droppedIdle)
	case receiving, early:
		c.drop(droppedSlowRequest)
	case sending:
		if c.work.hurried {
			c.dropUnread(droppedSlowReader)
		}
	case lingering:
		if c.sendQueue.Load() == 0 || c.server.stopping.Load() || c.socket.Ended() {
			c.close()
		}
	case parked:
		c.checkPollsKeys()
	}
}

func (c *conn) drop(reason dropReason) {
	c.server.metrics.dropped[reason].Inc()
	c.close()
}

// close must not be called while committing.
func (c *conn) close() {
	if c.hasBacklog() && !c.server.stopping.Load() {
		c.socket.DiscardOnClose() // Nobody would count it any more.
	}
	c.detach()
	c.socket.Close()
	c.server.peers.Leave(c.peer)
	c.server.sockets.Give(1)
	c.server.openConns.Done()
}

// detach ends the connection's life but leaves its socket open.
func (c *conn) detach() {
	c.unpark()
	c.releaseWork()
	c.setSendQueue(0)
	c.setHeldInput(0)
	c.state = closed
	c.server.conns.set(c.socket, nil)
}
