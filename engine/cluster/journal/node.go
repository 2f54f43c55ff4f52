package journal

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/log"
)

// Config is all that a store needs to be a member of a cluster.
type Config struct {
	Stream  Stream
	Cluster string // The name that the operator gave it.
	ID      string // The journal's, which is random and never used again.
	Node    string // This node's name, which should stay the same from one run to the next.
	Version string
	Keys    Keys // Nil if the node keeps no copy of the cluster's keys.

	// Usage measures the stream. Without it, the stream counts as unlimited.
	Usage func(context.Context) (Usage, error)

	// Each of these may be nil, and none may block.
	Replicas  func() (current, all int) // Counts the stream's replicas.
	OnFailure func(error)               // Gets the error that only a new start can mend.
	Trouble   func() error              // Says what else keeps the node from being ready.
}

// Node is one member's part in the protocol.
//
// Its only lock that is held for long is appendLock, which is taken after the ServedLog's commit lock
// and never before. The others are taken for a moment, one at a time,
// and never around a call of the Stream or the ServedLog.
type Node struct {
	config Config
	stream Stream
	id     NodeID
	logger *slog.Logger
	served ServedLog // Set by Start.

	// appendLock is held by the active node from the reading of its tip until it has moved the tip
	// or stepped down, so that one append is in flight at a time. It is a channel, so that a wait
	// for it can time out.
	appendLock chan struct{}

	lease   lease
	inbound inbound
	peers   peers
	meter   *meter // It wraps the stream.
	review  atomic.Pointer[review]
	// generation is that of the tip's keys, or of the entries that are being applied. Every request reads it, so it takes no lock.
	generation atomic.Uint64

	mu      sync.Mutex // Guards the fields in this group.
	state   state
	changed chan struct{} // Closed when state changes. It is nil while nobody waits.
	appends appendTimes   // Of this term.
	trouble *trouble      // Nil unless something has gone wrong since the tip last moved.
	counts  Counts
	members memberList

	running context.Context // Set by Start. It ends with Stop.
	stop    func()
	workers sync.WaitGroup
	failed  chan error // Holds the error that only a new start can mend.
}

// state is where a node stands in the journal.
type state struct {
	tip     tip       // The last entry that it has applied.
	movedAt time.Time // When tip last changed.
	term    Seq       // The sequence of its claim while it is active, and otherwise zero.
	// appendedAt is when it began its last append that succeeded.
	appendedAt time.Time
	// triedAt is when it first began an append after tip, or zero.
	triedAt time.Time
}

func (s state) isActive() bool { return s.term != 0 }

// silence is how long the node has seen no new entry.
func (s state) silence() time.Duration { return time.Since(s.movedAt) }

// New returns a node that has yet to Download and Start.
func New(config Config, logger *slog.Logger) *Node {
	meter := newMeter(config)
	n := &Node{
		config:     config,
		stream:     meter,
		meter:      meter,
		id:         NodeID(rand.Uint64() | 1),
		logger:     logger,
		appendLock: make(chan struct{}, 1),
		lease:      lease{origin: time.Now()},
		inbound:    inbound{signal: make(chan struct{}, 1)},
		peers:      peers{byName: map[string]peer{}},
		stop:       func() {},
		failed:     make(chan error, 1),
	}
	n.review.Store(new(reviewOf(nil)))
	if config.Keys != nil {
		config.Keys.Attach(n)
	}
	return n
}

// Start has the node follow the journal, and claim it when that is due. It returns once the
// log has all that was committed before the call, which takes an active node. Stop must follow
// it even if it fails.
func (n *Node) Start(ctx context.Context, served ServedLog) error {
	n.served = served
	// The time that the log took to open was no silence of the journal, so count from here.
	n.advance(n.current().tip)

	running, stopWorkers := context.WithCancel(context.Background())
	n.running = running
	unlisten, err := n.stream.Listen(n.id, Inbox{Entry: n.receiveEntry, Request: n.receiveRequest, Note: n.receiveNote})
	if err != nil {
		stopWorkers()
		return err
	}
	n.meter.measure(ctx, firstMeasureTimeout)
	n.stop = sync.OnceFunc(func() {
		stopWorkers()
		n.workers.Wait()
		n.resign(slog.LevelInfo, "it is stopping")
		n.broadcastStop()
		unlisten()
	})
	n.workers.Go(func() { n.alternateRoles(running) })
	n.workers.Go(func() { n.keepLease(running) })
	n.workers.Go(func() { n.keepAnnouncing(running) })
	n.workers.Go(func() { n.keepStream(running) })
	n.workers.Go(func() { n.keepMembers(running) })
	n.workers.Go(func() { n.keepReviewing(running) })
	n.workers.Go(func() { n.meter.keepMeasuring(running) })
	return n.awaitLease(ctx)
}

// Stop hands the journal over, if the node is active, and ends its work.
func (n *Node) Stop() { n.stop() }

// Active reports whether the node believes that it is the active one. Only an append proves it.
func (n *Node) Active() bool { return n.current().isActive() }

// Upgraded reports whether the journal is in the current format, which all its members then know.
func (n *Node) Upgraded() bool { return n.current().tip.facts.Format == CurrentFormat }

// alternateRoles alternates between the two roles. Since one goroutine does both, the node never
// applies another's entries while it is active.
func (n *Node) alternateRoles(ctx context.Context) {
	for ctx.Err() == nil {
		n.follow(ctx)
		n.stayActive(ctx)
	}
}

// upkeepInterval is how often the active node looks after the stream.
const upkeepInterval = time.Second

// keepStream has the node purge the stream and audit what is left, whenever that falls to it.
func (n *Node) keepStream(ctx context.Context) {
	purger := newPurger(n)
	auditor := newAuditor(n)
	for sleep(ctx, upkeepInterval) {
		purger.schedule(n.served.Report().Keep)
		purger.purgeIfDue(ctx)
		auditor.step(ctx)
	}
}

func (n *Node) current() state {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.state
}

// watch returns the state, and a channel that is closed when that is out of date.
func (n *Node) watch() (state, <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.changed == nil {
		n.changed = make(chan struct{})
	}
	return n.state, n.changed
}

// await reports whether the tip came to meet a condition before ctx ended.
func (n *Node) await(ctx context.Context, met func(tip) bool) bool {
	for {
		s, changed := n.watch()
		if met(s.tip) {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// AwaitEnd reports whether the node's log came to hold an offset before ctx ended.
func (n *Node) AwaitEnd(ctx context.Context, past log.Offset) bool {
	return n.await(ctx, func(t tip) bool { return t.end > past })
}

// advance moves the tip to an entry that the node's log has.
func (n *Node) advance(to tip) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.advanceLocked(to)
}

// advanceLocked is advance for a caller that holds mu.
func (n *Node) advanceLocked(to tip) {
	n.state.tip = to
	n.generation.Store(uint64(to.facts.Keys.Generation()))
	n.state.movedAt = time.Now()
	n.state.triedAt = time.Time{}
	n.trouble = nil
	n.wakeWatchersLocked()
}

// wakeWatchersLocked follows each change of the state. The caller holds mu.
func (n *Node) wakeWatchersLocked() {
	if n.changed != nil {
		close(n.changed)
		n.changed = nil
	}
}
