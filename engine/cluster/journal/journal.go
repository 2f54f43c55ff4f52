// Package journal makes several nodes keep one log. Replication is the Stream's; this is the
// protocol on top of it, and it knows neither NATS nor what the log holds.
//
// The stream is a chain of entries, each with a stretch of the log's bytes. An append names the
// entry that it follows, and fails if there is a later one: that is the fence. The node that wrote
// the last entry is active. It shows that it lives by an empty entry in each idle second, and after
// a silence a standby claims the journal by appending one of its own.
//
//	standby --- its claim lands ---> active
//	   ^                               |
//	   +--- fenced, or outcome unknown-+
//
// A node that has stepped down decides nothing, and follows. If its last append lands after all, it
// applies it like anybody's. So clocks affect only who is active when, never what the log holds.
package journal

import (
	"context"
	"errors"
	"time"

	"github.com/beacon/beacon/log"
)

// Seq is an entry's place in the stream. The first is 1.
type Seq uint64

// Offset is the log's.
type Offset = log.Offset

// NodeID names one run of one node. It is random, and never zero.
type NodeID uint64

// Message is an entry as the stream holds it.
type Message struct {
	Seq  Seq
	Data []byte
}

// Stream is the replicated journal, and a way for its nodes to reach each other.
type Stream interface {
	// Append stores an entry at after+1 if after is the last. Nil means that a quorum has synced
	// it. An error says nothing: the entry may be there, or arrive later.
	Append(ctx context.Context, after Seq, entry []byte) error
	// Read returns up to limit committed entries from a place on, or none. The replica that answers
	// may be behind, and may lack some.
	Read(ctx context.Context, from Seq, limit int) ([]Message, error)
	// Bounds returns the first and the last place, which may be out of date, or ErrGone.
	Bounds(ctx context.Context) (first, last Seq, err error)
	// Purge removes the entries before a place.
	Purge(ctx context.Context, before Seq) error

	// Listen delivers to a node until stop is called. Anything may be lost or late.
	Listen(id NodeID, inbox Inbox) (stop func(), err error)
	// Ask sends a request to a node at most once. The error is ErrNotTaken only if it surely did not arrive.
	Ask(ctx context.Context, id NodeID, request []byte) ([]byte, error)
	// Announce sends a note to every node.
	Announce(note []byte)
}

// Inbox takes what a Stream delivers. Its functions do not block, and keep what they are given.
type Inbox struct {
	Entry   func(Message) // Each entry, once it is committed.
	Request func(request []byte, reply func([]byte))
	Note    func(note []byte)
}

// Log is a node's own copy of the log.
type Log interface {
	End() Offset
	// Matches reports whether the log has an entry's bytes, as far as it reaches into the entry.
	Matches(Entry) (bool, error)
	// Apply makes entries durable. It skips what the log has already, so it can be repeated.
	Apply([]Entry) error
}

// Replica is the log of a node that serves it. Its Apply makes the entries visible too.
type Replica interface {
	Log
	// Activate is called when a claim has landed, before the node may commit.
	Activate()
	// Serve takes a forwarded request and calls reply once, later; or it returns false, having done nothing.
	Serve(request []byte, ticket Ticket, reply func([]byte)) bool
	// LeaseExpired is called when the node can no longer vouch that its log is recent.
	LeaseExpired()
	// Report describes the node. It does not block.
	Report() Report
}

// Report is what a replica says of itself.
type Report struct {
	Fitness   Fitness
	Keep      Offset        // The base of the oldest segment that a new node needs.
	Retention time.Duration // As its log has it. It is only shown.
	Quota     int
}

// Fitness is how well a node would do as the active one.
type Fitness uint8

// The degrees of fitness.
const (
	Fit      Fitness = iota
	Strained         // It would refuse writes, so it is active only if no other node is fit.
	Broken           // It is never active.
)

// Errors that callers act on.
var (
	ErrGone     = errors.New("the journal's stream is gone")
	ErrNotTaken = errors.New("the active node did not take the request")
	ErrActive   = errors.New("this node is the active one")
	ErrStandby  = errors.New("this node is not the active one")
	ErrUnknown  = errors.New("the journal did not confirm the write in time")
	ErrNoActive = errors.New("no node is active")
	ErrPurged   = errors.New("the journal was purged past this node's place")
	ErrDiverged = errors.New("this node's log is not the start of the journal's")
	ErrShorter  = errors.New("the journal is shorter than this node's log")

	ErrUnfinished = errors.New("the journal is not founded yet: let beacon cluster init finish, or run it again")
)

// The promises that the timing keeps.
const (
	// WriteTimeout is how long a write is tried, so that its failure is answered within 5 s.
	WriteTimeout = 4250 * time.Millisecond
	// LeaseDuration is how old a node's knowledge may be before it stops vouching for it.
	LeaseDuration = 15 * time.Second
)

const (
	heartbeatInterval = time.Second
	claimSilence      = 3 * time.Second
	claimJitter       = 400 * time.Millisecond
	pollInterval      = 250 * time.Millisecond
	retryPause        = 50 * time.Millisecond
	appendTimeout     = time.Second
	readTimeout       = 2 * time.Second
	readLimit         = 2048
)

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
