package server

import (
	"sync"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
	"github.com/beacon/beacon/server/internal/limit"
)

// work is the memory that a connection borrows from a request's first byte to its reply's last.
type work struct {
	conn *conn

	buffer     []byte      // What has been read; it lies in small unless a request outgrew that.
	taken      int         // How much of buffer belongs to requests already handled or in hand.
	bufferPeer *limit.Peer // Who pays for a larger buffer. It is nil for one that grew to hold a PROXY header.

	request   wire.Request
	requester requester
	received  time.Duration
	write     engine.Write
	to        []qmail.Mailbox
	acks      []qmail.Ack
	verdict   verdict
	reserved  limit.Reservation // Of the sender's allowance.
	caughtUp  func()            // What a wait does once the engine has caught up with its cursor.

	unsent      []byte
	unsentBytes int  // Claimed from the server's budget.
	hurried     bool // Its deadline is that of a shutdown.
	last        bool // The connection ends after this reply.

	small [2048]byte // A Tell to thirty recipients fits.
}

var workPool sync.Pool

func (c *conn) borrowWork() *work {
	if c.work != nil {
		return c.work
	}
	w, _ := workPool.Get().(*work)
	if w == nil {
		w = new(work)
		w.write.Done = w.done
	}
	w.conn, w.buffer, w.taken, w.last, w.hurried = c, w.small[:0], 0, false, false
	w.requester = requester{}
	c.work = w
	return w
}

func (c *conn) releaseWork() {
	w := c.work
	if w == nil {
		return
	}
	w.releaseUnsent()
	w.releaseBuffer()
	w.conn, w.buffer, w.request, w.write.Publication.Record = nil, nil, wire.Request{}, nil
	c.work = nil
	workPool.Put(w)
}

func (w *work) input() []byte { return w.buffer[w.taken:] }

// makeRoom readies the buffer for a read towards a request of the given size. It grows with
// what has come, not with what a header promises.
func (w *work) makeRoom(size int) bool {
	if w.taken > 0 {
		w.buffer, w.taken = w.buffer[:copy(w.buffer, w.input())], 0
	}
	if len(w.buffer) < cap(w.buffer) {
		return true
	}
	size = min(size, 4*cap(w.buffer))
	if !w.conn.server.takeRequestBytes(w.conn.peer, size) {
		return false
	}
	w.releaseBuffer()
	w.buffer = append(make([]byte, 0, size), w.buffer...)
	w.bufferPeer = w.conn.peer
	return true
}

func (w *work) releaseBuffer() {
	if cap(w.buffer) > len(w.small) {
		w.conn.server.addRequestBytes(w.bufferPeer, -cap(w.buffer))
	}
}

func (w *work) releaseUnsent() {
	if w.unsentBytes > 0 {
		w.conn.countReplyBytes(-w.unsentBytes)
		w.unsent = nil
		w.unsentBytes = 0
	}
}

// done runs on the goroutine that led the commit.
func (w *work) done(*engine.Write) {
	if c := w.conn; c.claim(committed) {
		c.step(c.takeNews())
		c.leave()
	}
}

// scratch is the memory in which a reply with a payload is built. It is held for no longer.
type scratch struct {
	page    engine.Page
	entries []wire.Entry
	records []qmail.Record
	reply   []byte
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}
