package journal

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// Config is all that a store needs to be a member of a cluster.
type Config struct {
	Stream  Stream
	Cluster string // The name that the operator gave it.
	ID      string // The journal's, which is random and never used again.
	Node    string // This node's name, which should stay the same from one run to the next.
	Version string

	Replicas  func() (current, all int) // Counts the stream's, without waiting. It may be nil.
	OnFailure func(error)               // Gets the error that only a new start can mend. It may be nil.
	OnLease   func(inTouch bool)        // Is told when the node loses touch, and when it has it. It may be nil.
	Trouble   func() error              // Says, without waiting, what else keeps the node from being ready. It may be nil.
}

// Node is one member's part in the protocol.
type Node struct {
	config  Config
	stream  Stream
	id      NodeID
	logger  *slog.Logger
	started time.Time
	replica Replica

	turn    chan struct{} // Held for an append, so that one is in flight at a time.
	live    liveEntries
	peers   peers
	touched atomic.Int64 // Since started: all that was committed before then is applied. Zero before the first time.

	mu       sync.Mutex    // Guards what follows.
	at       place         // The last entry that was applied.
	moved    time.Time     // When at last changed.
	term     Seq           // The place of this node's claim while it is active, or else zero.
	marks    []mark        // Of this term's latest appends.
	changed  chan struct{} // Closed when at or term changes; nil if nobody waits.
	trouble  error         // What keeps the node from following or claiming.
	troubled time.Time     // Since when, or when it was last logged.
	counts   Counts

	checkedOnce bool // Belongs to keepJournal.

	stop    func()
	workers sync.WaitGroup
	failed  chan error // Holds the error that only a new start can mend.
}

// Counts are totals since the node started.
type Counts struct {
	Claims   uint64 // Times that it became active.
	Forwards uint64 // Requests that the active node answered.
	Faults   uint64 // Entries that a replica lacked or had garbled, as found by the background check.
}

// New returns a node that has yet to Download and Start.
func New(config Config, logger *slog.Logger) *Node {
	return &Node{
		config: config, stream: config.Stream, id: NodeID(rand.Uint64() | 1), logger: logger, started: time.Now(),
		turn: make(chan struct{}, 1), live: liveEntries{arrived: make(chan struct{}, 1)}, failed: make(chan error, 1),
		stop: func() {},
	}
}

// Start has the node follow the journal, and claim it when that is due. It returns once the
// replica has all that was committed before the call, which takes an active node.
func (n *Node) Start(ctx context.Context, replica Replica) error {
	n.replica = replica
	n.advance(n.view().place) // The time that the replica took to open was no silence.
	unlisten, err := n.stream.Listen(n.id, Inbox{Entry: n.receive, Request: n.serve, Note: n.hear})
	if err != nil {
		return err
	}
	life, end := context.WithCancel(context.Background())
	n.stop = sync.OnceFunc(func() {
		end()
		n.workers.Wait()
		n.resign(slog.LevelInfo, "it is stopping")
		n.announce(true)
		unlisten()
	})
	for _, work := range []func(context.Context){n.run, n.keepInTouch, n.keepAnnouncing, n.keepJournal} {
		n.workers.Go(func() { work(life) })
	}
	for !n.HasLease() {
		select {
		case <-time.After(retryPause / 5):
		case err := <-n.failed:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Stop hands the journal over, if the node is active, and ends its work.
func (n *Node) Stop() { n.stop() }

// Active reports whether the node believes that it is the active one. Only an append proves it.
func (n *Node) Active() bool { return n.view().term != 0 }

func (n *Node) run(ctx context.Context) {
	for ctx.Err() == nil {
		n.follow(ctx)
		n.lead(ctx)
	}
}

// view is the node's state at one moment.
type view struct {
	place
	moved time.Time
	term  Seq
}

func (n *Node) view() view {
	n.mu.Lock()
	defer n.mu.Unlock()
	return view{n.at, n.moved, n.term}
}

// watch returns the view, and a channel that is closed when it is out of date.
func (n *Node) watch() (view, <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.changed == nil {
		n.changed = make(chan struct{})
	}
	return view{n.at, n.moved, n.term}, n.changed
}

func (n *Node) changeLocked() {
	if n.changed != nil {
		close(n.changed)
		n.changed = nil
	}
}

func (n *Node) advance(to place) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.at, n.moved, n.trouble = to, time.Now(), nil
	n.changeLocked()
}

// noteTrouble logs a trouble once it has lasted longer than a failover, and then once a minute.
func (n *Node) noteTrouble(err error) {
	n.mu.Lock()
	if n.trouble == nil {
		n.troubled = time.Now().Add(WriteTimeout - time.Minute)
	}
	n.trouble = err
	due := time.Since(n.troubled) >= time.Minute
	if due {
		n.troubled = time.Now()
	}
	n.mu.Unlock()
	if due {
		n.logger.Error("cannot keep up with the cluster's journal; still trying", "cluster", n.config.Cluster, "error", err)
	}
}

// Status describes a node and the others that it hears.
type Status struct {
	Note
	Counts
	Peers   []Note
	Silence time.Duration // Since the node last knew that it had all that was committed.
	Trouble error
}

// Status never waits for the journal.
func (n *Node) Status() Status {
	s := Status{Note: n.note(), Peers: n.peers.live(), Silence: n.silence()}
	n.mu.Lock()
	defer n.mu.Unlock()
	s.Counts, s.Trouble = n.counts, n.trouble
	return s
}

// ActiveName is what the operator calls the node that wrote the last entry.
func (n *Node) ActiveName() string {
	writer, name := n.view().writer, ""
	for _, peer := range n.peers.live() {
		if peer.ID == writer {
			name = peer.Name
		}
	}
	return cmp.Or(name, "unknown")
}
