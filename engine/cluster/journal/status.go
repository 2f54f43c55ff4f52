package journal

import (
	"time"

	"golang.org/x/time/rate"
)

// Status describes a node and the others that it hears.
type Status struct {
	Note
	Counts
	Peers    []Note
	LeaseAge time.Duration // Since the node last knew that it had all that was committed.
	Trouble  error         // What keeps it from following or claiming, if anything.
}

// Counts are totals since the node started.
type Counts struct {
	Claims   uint64 // Times that it became active.
	Forwards uint64 // Requests that the active node answered.
	Faults   uint64 // Entries that a replica lacked or had garbled, as found by the audit.
}

// Status never waits for the journal.
func (n *Node) Status() Status {
	n.mu.Lock()
	counts := n.counts
	n.mu.Unlock()
	return Status{Note: n.note(), Counts: counts, Peers: n.peers.live(), LeaseAge: n.lease.age(), Trouble: n.lastTrouble()}
}

// ActiveName is what the operator calls the node that wrote the last entry.
func (n *Node) ActiveName() string {
	writer := n.current().tip.writer
	for _, peer := range n.peers.live() {
		if peer.ID == writer && peer.Name != "" {
			return peer.Name
		}
	}
	return "unknown"
}

// trouble is a run of failures during which the node's tip has not moved.
type trouble struct {
	since   time.Time
	logging rate.Sometimes
	last    error // Guarded by Node.mu.
}

// noteTrouble records a failure. It logs one once they have lasted longer than a failover, and
// then once a minute.
func (n *Node) noteTrouble(err error) {
	n.mu.Lock()
	if n.trouble == nil {
		n.trouble = &trouble{since: time.Now(), logging: rate.Sometimes{Interval: time.Minute}}
	}
	t := n.trouble
	t.last = err
	n.mu.Unlock()

	if time.Since(t.since) < WriteTimeout {
		return
	}
	t.logging.Do(func() {
		n.logger.Error("cannot keep up with the cluster's journal; still trying", "cluster", n.config.Cluster, "error", err)
	})
}

// lastTrouble is the latest failure since the tip moved, or nil.
func (n *Node) lastTrouble() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.trouble == nil {
		return nil
	}
	return n.trouble.last
}
