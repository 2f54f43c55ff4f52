package server

import (
	"sync/atomic"

	"github.com/beacon/beacon/server/internal/limit"
	"github.com/beacon/beacon/server/internal/poller"
)

// conn is a client's connection. It has one request in hand at a time, which keeps pipelined
// requests in order and leaves the rest of them in the socket.
//
// It has no lock and no goroutine; runner.go says who may use it when. There may be millions, so its
// fields are chosen to fit in 64 bytes, and whatever only a busy connection needs is in work.
type conn struct {
	// These never change.
	server *Server
	socket poller.Socket
	tag    poller.Tag

	news atomic.Uint32 // A set of news, to which anybody may add.

	// Only the runner writes these, but the sweep reads them.
	deadline  atomic.Uint32 // A value of Server.sweeps.
	sendQueue atomic.Int32  // The most that the socket may have yet to deliver. See backlog.go.

	// The rest belongs to the runner.
	pendingKiB    uint16 // Pipelined requests in the socket, as counted in Server.requestBytes.
	stalledSweeps uint8  // Sweeps in a row in which the client has taken none of its reply.
	state         state
	peer          *limit.Peer // Nil if the limits on an address do not apply.
	work          *work       // Nil while there is nothing to buffer.
	poll          *poll       // Nil unless the state is parked.

	awaitsProxy bool // It comes from a proxy, whose header has not been read yet.
	onLoopback  bool // Neither the client nor its proxy is on another machine.
	answered    bool // It has had a reply.
	registered  bool // The poller reports its input.
	awaitsRoom  bool // The poller reports room to write as well.
	readable    bool // The socket may have input.
	hungUp      bool // No input will follow what the socket has.
	submitted   bool // The last step submitted a write, so a call of Engine.Lead is owed.
}

// state says what a connection waits for.
type state uint8

const (
	idle          state = iota // For a request.
	receiving                  // For the rest of a request.
	awaitingStore              // For the store to open.
	queued                     // For its mailbox to have a share of the time again.
	committing                 // For the result of a write that is with the gate or the engine.
	catchingUp                 // For this node of a cluster to reach the cursor of a wait.
	parked                     // For mail, or the end of the poll's hold.
	sending                    // For the socket to take the rest of a reply.
	lingering                  // For the client to read its last reply and close.
	closed                     // For nothing.
)

// awaitsResult reports whether another goroutine is using the connection's work, and will call
// work.done. Until then the connection must neither close nor give its work back.
func (s state) awaitsResult() bool { return s == committing || s == catchingUp }

// hasRequestInHand reports whether work has a request that is read, and whose reply is not all sent.
// A parked poll has none: it keeps what it needs in poll.
func (s state) hasRequestInHand() bool { return s == queued || s == sending || s.awaitsResult() }
