package journal

import (
	"errors"
	"time"

	"golang.org/x/time/rate"
)

// Status describes a node and the others that it hears.
type Status struct {
	Note
	Counts
	Peers    []Note
	Members  int           // All that it knows of, running or not.
	LeaseAge time.Duration // Since the node last knew that it had all that was committed.
	Trouble  error         // What keeps it from following or claiming, if anything.
}

// Counts are totals since the node started.
type Counts struct {
	Claims   uint64 // Times that it became active.
	Forwards uint64 // Requests with writes that the active node answered.
	Faults   uint64 // Entries that a replica lacked or had garbled, as found by the audit.
}

// Status never waits for the journal.
func (n *Node) Status() Status {
	n.mu.Lock()
	counts := n.counts
	n.mu.Unlock()
	return Status{
		Note:     n.note(),
		Counts:   counts,
		Peers:    n.peers.live(),
		Members:  len(n.knownMembers()),
		LeaseAge: n.lease.age(),
		Trouble:  n.lastTrouble(),
	}
}

// Writer returns the note of the node that wrote the last entry, or false if this node does not hear it.
func (n *Node) Writer() (Note, bool) {
	writer := n.current().tip.writer
	for _, peer := range n.peers.live() {
		if peer.ID == writer {
			return peer, true
		}
	}
	return Note{}, false
}

// trouble is a run of failures during which the node's tip has not moved.
type trouble struct {
	since   time.Time
	logging rate.Sometimes

	// Node.mu guards these.
	last       error
	shortestAt Seq  // The least end at which the journal was found short of the tip, or zero.
	leftBehind bool // The journal has gone on without the tip.
}

// troubleLocked begins a trouble, unless there is one. The caller holds mu.
func (n *Node) troubleLocked() *trouble {
	if n.trouble == nil {
		n.trouble = &trouble{since: time.Now(), logging: rate.Sometimes{Interval: time.Minute}}
	}
	return n.trouble
}

// noteShortJournal records where a journal that is short of the tip ends, and reports whether it has grown.
func (n *Node) noteShortJournal(last Seq) (hasGrown bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	t := n.troubleLocked()
	if t.shortestAt == 0 || last < t.shortestAt {
		t.shortestAt = last
	}
	return last > t.shortestAt
}

// wasLeftBehind reports whether the node has found that its history is lost.
func (n *Node) wasLeftBehind() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.trouble != nil && n.trouble.leftBehind
}

// noteTrouble records a failure. It logs one once they have lasted longer than a failover, and
// then once a minute.
func (n *Node) noteTrouble(err error) {
	n.mu.Lock()
	t := n.troubleLocked()
	t.last = err
	t.leftBehind = t.leftBehind || errors.Is(err, errLostHistory)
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
