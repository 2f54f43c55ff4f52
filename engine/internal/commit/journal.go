package commit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/beacon/beacon/engine/event"
)

// Errors of a journal that is shared with other nodes.
var (
	// ErrCluster is wrapped by the errors of a node that cannot reach its cluster, or cannot speak for
	// it. The request is worth another try, on any node. A write that got it may still take effect.
	ErrCluster = errors.New("the cluster is unavailable here")
	// ErrKeysChanged wraps ErrCluster, and says that a write was not decided. This node has the new
	// keys by then, so the request can be checked and submitted again.
	ErrKeysChanged = fmt.Errorf("%w: the keys changed after the request was checked", ErrCluster)
	// ErrOlderActive is wrapped by the refusal of an operator's change on a standby during an upgrade.
	ErrOlderActive = errors.New("the active node is of an older version, which takes this change from no other node")
	// ErrStandby says that a batch was not committed, since this node no longer decides.
	ErrStandby = errors.New("this node is not the active one")
)

// KeyGeneration grows with each change of a cluster's keys. It is zero on a single beacon.
type KeyGeneration uint64

// NewJournal makes the journal of a store. It must not use the parts before its Download is called.
type NewJournal func(*Parts) Journal

// Journal is all that differs between a single beacon and a node of a cluster: who decides a write,
// what makes it durable, and how far a read can be trusted.
//
// It has two implementations. localJournal, in local.go, decides here and appends to the log.
// Package engine/cluster/member shares one journal with other nodes, by the protocol in
// engine/cluster/journal.
type Journal interface {
	Lifecycle
	Router
	Appender
	Freshness
}

// Lifecycle is called by the engine's Open and Close.
type Lifecycle interface {
	// Download brings the log up to the journal's end, before anything is made of it.
	Download(ctx context.Context) error
	// Start is called once the index has caught up with the log, unless the store is only read.
	Start(ctx context.Context) error
	// Stop ends the journal's own work. It is also called if Download or Start has failed, or was never called.
	Stop()
}

// Router gets changes to the node that decides them.
type Router interface {
	// Decides reports whether that is this node.
	Decides() bool
	// WriteTimeout is how long a write may wait for other nodes. It is zero if there are none.
	WriteTimeout() time.Duration
	// Route has the writes decided and committed, and sets their results. Only the queue's leader calls it.
	Route(writes []*Write)
	// RouteChange has a change decided, and returns its result once that is visible on this node.
	RouteChange(Change) (Result, error)
}

// Appender makes batches durable. It is called under the commit lock.
type Appender interface {
	// Next is the offset at which the next batch must start.
	Next() event.Offset
	// Seal has the next batch begin a segment.
	Seal()
	// WantsNewSegment reports whether the next batch is due to begin a segment, however small the last is.
	WantsNewSegment() bool
	// RefusesTells says why there is no space for Tells beyond this node's disk, once a batch has so
	// many bytes. RefusesAll says the same of acks and the operator's changes. Both wrap datadir.ErrDisk.
	RefusesTells(pending int64) error
	RefusesAll(pending int64) error
	// TakesSharedPurges reports whether every node can apply a batch of several purges.
	TakesSharedPurges() bool
	// Append returns nil once the batch is durable, in this node's log too.
	Append(*Batch) error
}

// Freshness says how far readers can rely on this node's log.
type Freshness interface {
	// MayBeBehind reports whether another node may have an offset that this one lacks.
	MayBeBehind(event.Offset) bool
	// CatchUp returns once this node has the offset, or else all that any node had at the call.
	CatchUp(event.Offset) error
	// Barrier returns once this node has all that was committed before the call.
	Barrier() error
	// CheckInTouch says why this node may have been behind for long, or is nil. It does not wait.
	CheckInTouch() error
	// CheckFresh refuses the result of a read that this node cannot answer for.
	CheckFresh() error
	// KeyGeneration is the latest one that this node's keys are sure to have reached.
	KeyGeneration() KeyGeneration
	// Health describes the cluster, if there is one. It is given the node's own reason to refuse
	// Tells, or nil, and returns the reason that matters most.
	Health(refusal error) (*ClusterStats, error)
}

// ClusterStats describe a node of a cluster, and what it knows of the others.
type ClusterStats struct {
	Name, Node       string
	Active           bool
	Nodes            int           // That it hears, itself included.
	Members          int           // That the cluster has, running or not.
	SettingsDiffer   bool          // One of them has another quota.
	Lag              uint64        // Entries that another node has and it lacks.
	Silence          time.Duration // Since it last knew that it had all that was committed.
	Replicas         int           // Of the journal.
	CurrentReplicas  int
	Claims, Forwards uint64 // Times that it became active; batches that it had the active node decide.
	JournalFaults    uint64 // Times that it found a replica to lack an entry, or to have one garbled.
	JournalBytes     int64  // Of one replica.
	JournalLimit     *int64 // The size at which Tells are refused. Nil if no limit is known.
}
