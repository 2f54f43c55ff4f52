// Package journal makes several nodes keep one log. Replication is the Stream's job. This package
// is the protocol on top of it, and it knows neither NATS nor what the log holds.
//
// The stream is a chain of entries, each with a piece of the log or with none. One node at a time
// is active and appends them. The others are standbys, which apply the entries and forward their
// writes to the active node.
//
//	standby --- its claim lands ---> active
//	   ^                               |
//	   +-------------------------------+
//	    it is fenced, does not learn the outcome of an append, or resigns
//
// Clocks affect only who is active when, and never what the log holds.
//
// A program calls Found once for a cluster. Each node then calls New, Download and Start, and
// writes with Append while it is active and with Forward while it is not.
//
// Each mechanism has a file, which opens with an account of its invariants:
//
//	chain.go    the chain of hashes, and the fence that keeps it from forking
//	claim.go    how a node becomes active, and stops being so
//	confirm.go  how the active node makes sure of its role without an append
//	lease.go    how a node knows that its log is recent
//	forward.go  how a standby has the active node decide a write
//	ticket.go   why a forwarded write is never decided too late
//	keys.go     how changes of keys are ordered with the log
//	members.go  who the members are, and when the journal takes a new format
//	purge.go    when old entries are removed
//	space.go    which writes stop when space runs out
package journal

import (
	"context"
	"errors"
	"time"

	"github.com/beacon/beacon/log"
)

// Seq is an entry's sequence: its number in the stream. The first is 1. Messages to the operator
// and a Note's JSON call it a place.
type Seq uint64

// NodeID names one run of one node. It is random, and never zero.
type NodeID uint64

// Log is a node's own copy of the log.
type Log interface {
	End() log.Offset
	// Matches reports whether the log has an entry's bytes, as far as it reaches into the entry.
	Matches(Entry) (bool, error)
	// Apply makes entries durable. It skips what the log has already, so it can be repeated.
	Apply([]Entry) error
}

// ServedLog is the log of a node that serves it. Its Apply makes the entries visible too.
// The node calls its methods without holding a lock.
type ServedLog interface {
	Log
	// Activate is called when a claim has landed, before the node may commit.
	Activate()
	// Serve takes a forwarded request and calls reply once, later; or it returns false, having done
	// nothing. It does not block.
	Serve(request []byte, ticket Ticket, reply func([]byte)) bool
	// BetweenCommits calls do while no batch is between its decision and its Append.
	BetweenCommits(do func())
	// LeaseExpired is called when the node has stopped knowing that its log is recent.
	LeaseExpired()
	// Report describes the node. It does not block.
	Report() Report
}

// Report is what a ServedLog says of itself.
type Report struct {
	Fitness   Fitness
	Keep      log.Offset    // The base of the oldest segment that a new node needs.
	Retention time.Duration // As its log has it. It is only shown.
	Quota     int           // It is only shown, and compared with that of other nodes.

	Disk        *Disk         // Nil if it does not say.
	UntilExpiry time.Duration // Of its oldest Tell, or of one that came now.
}

// Fitness is how well a node would do as the active one.
type Fitness uint8

// The degrees of fitness.
const (
	Fit      Fitness = iota
	Strained         // It would refuse writes, so it is active only if no other node is fit.
	Broken           // It is never active.
)

// Errors about one write.
var (
	ErrNotTaken = errors.New("the active node did not take the request")
	ErrActive   = errors.New("this node is the active one")
	ErrStandby  = errors.New("this node is not the active one")
	ErrUnknown  = errors.New("the journal did not confirm the write in time")
	ErrNoActive = errors.New("no node is active")
)

// Errors about a journal that this node cannot follow.
var (
	ErrGone       = errors.New("the journal's stream is gone")
	ErrPurged     = errors.New("the journal was purged past this node's place")
	ErrDiverged   = errors.New("this node's log is not the start of the journal's")
	ErrShorter    = errors.New("the journal is shorter than this node's log")
	ErrUnfinished = errors.New("the journal is not founded yet: let beacon cluster init finish, or run it again")
)

// logError is a failure of the node's own log, which waiting for the journal will not mend.
type logError struct{ error }

func (e logError) Unwrap() error { return e.error }

func isLogError(err error) bool {
	_, ok := errors.AsType[logError](err)
	return ok
}

// WriteTimeout is how long a write is tried, so that its failure is answered within 5 s.
const WriteTimeout = 4250 * time.Millisecond

const (
	// pollInterval is how often a node looks for what it may not have been told.
	pollInterval = 250 * time.Millisecond
	// retryPause follows an attempt that failed.
	retryPause = 50 * time.Millisecond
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
