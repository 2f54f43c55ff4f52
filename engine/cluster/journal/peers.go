package journal

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/beacon/beacon/log"
)

const (
	// NoteInterval is how often each node describes itself to the others.
	NoteInterval = 500 * time.Millisecond
	peerTimeout  = 4 * NoteInterval
	maxPeers     = 1024
)

// Note is what a node says of itself. Notes are advice: they can put off a claim, but no node
// applies or skips an entry because of one.
type Note struct {
	ID        NodeID        `json:"id"`
	Name      string        `json:"name"`
	Version   string        `json:"version"`
	Active    bool          `json:"active"`
	HasLease  bool          `json:"in_touch"`
	Stopped   bool          `json:"stopped"` // This is its last note.
	Fitness   Fitness       `json:"fitness"`
	Seq       Seq           `json:"place"` // Of the last entry that it has applied.
	End       log.Offset    `json:"end"`
	Quota     int           `json:"quota"`
	Retention time.Duration `json:"retention"`

	Format     Format     `json:"format,omitempty"` // The latest that it knows. Zero stands for the first.
	Keys       Generation `json:"keys,omitempty"`
	LeftBehind bool       `json:"left_behind,omitempty"` // The journal lost its last entries, and has gone on.
	Removed    bool       `json:"removed,omitempty"`     // The active node sends this in the name of a member that is removed.
	// Awaited are the nodes of an older version that it has heard, while the journal waits for their upgrade.
	Awaited []string `json:"awaited,omitempty"`

	Disk        *Disk         `json:"disk,omitempty"` // Nil from a version that does not say.
	UntilExpiry time.Duration `json:"until_expiry,omitempty"`
	StreamIsLow bool          `json:"stream_is_low,omitempty"`

	// BulkChanges says that its version takes the operator's changes that span mailboxes, and their batches.
	BulkChanges bool `json:"bulk_changes,omitempty"`
}

// ParseNote returns false for what is no note.
func ParseNote(b []byte) (Note, bool) {
	var note Note
	if err := json.Unmarshal(b, &note); err != nil {
		return Note{}, false
	}
	return note, note.ID != 0
}

// Ready reports whether the node answers every request, and could take over as the active one.
func (note Note) Ready() bool { return note.HasLease && note.Fitness == Fit }

func (n *Node) note() Note {
	s := n.current()
	report := n.served.Report()
	return Note{
		ID:        n.id,
		Name:      n.config.Node,
		Version:   n.config.Version,
		Active:    s.isActive(),
		HasLease:  n.HasLease(),
		Fitness:   report.Fitness,
		Seq:       s.tip.seq,
		End:       s.tip.end,
		Quota:     report.Quota,
		Retention: report.Retention,

		Format:     CurrentFormat,
		Keys:       s.tip.facts.Keys.Generation(),
		LeftBehind: n.wasLeftBehind(),
		Awaited:    n.awaitedMembers(),

		Disk:        report.Disk,
		UntilExpiry: report.UntilExpiry,
		StreamIsLow: n.streamIsLow(),

		BulkChanges: true,
	}
}

// AllTakeBulkChanges is false while a node of a version without Note.BulkChanges may be running. One that
// starts later fetches what it lacks before it applies any of it, which every version can do.
func (n *Node) AllTakeBulkChanges() bool {
	isOlder := func(p peer) bool { return !p.note.BulkChanges && !p.note.Stopped && !p.note.Removed }
	return n.Upgraded() && len(n.peers.notes(isOlder)) == 0
}

// keepAnnouncing tells the other nodes about this one, and this node's own program about its lease.
func (n *Node) keepAnnouncing(ctx context.Context) {
	hadLease := false
	for {
		n.broadcast()
		hasLease := n.HasLease()
		if hadLease && !hasLease {
			n.reportLeaseExpiry()
		}
		hadLease = hasLease
		if !sleep(ctx, NoteInterval) {
			return
		}
	}
}

func (n *Node) broadcast() { n.sendNote(n.note()) }

// broadcastStop has the others forget this node at once.
func (n *Node) broadcastStop() {
	note := n.note()
	note.Stopped = true
	n.sendNote(note)
}

func (n *Node) sendNote(note Note) {
	b, _ := json.Marshal(note) // It cannot fail, since a note has only plain fields.
	n.stream.Broadcast(b)
}

// receiveNote runs on the stream's goroutine.
func (n *Node) receiveNote(b []byte) {
	note, ok := ParseNote(b)
	if !ok || note.ID == n.id {
		return
	}
	isFirst := n.peers.add(note)
	n.peers.remember(note.Awaited)
	ownQuota := n.served.Report().Quota
	if isFirst && note.Quota != ownQuota {
		n.logger.Warn("another node has another quota; the active node's holds", "node", note.Name, "its_quota", note.Quota, "own_quota", ownQuota)
	}
}

// peer is another node's last note.
type peer struct {
	note    Note
	heardAt time.Time
}

func (p peer) isLive() bool { return !p.note.Stopped && time.Since(p.heardAt) < peerTimeout }

// peers has the last note under each name, so a node's new run replaces its old one.
type peers struct {
	mu     sync.Mutex // Guards byName.
	byName map[string]peer
}

// add reports whether the note is the first from that run of its node.
func (p *peers) add(note Note) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	old, known := p.byName[note.Name]
	if known || len(p.byName) < maxPeers {
		p.byName[note.Name] = peer{note: note, heardAt: time.Now()}
	}
	return old.note.ID != note.ID
}

// remember adds nodes of an older version that only another has heard.
func (p *peers) remember(names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range names {
		_, known := p.byName[name]
		if !known && len(p.byName) < maxPeers {
			p.byName[name] = peer{note: Note{Name: name, Stopped: true}}
		}
	}
}

// live returns the notes of the nodes that are running, by name.
func (p *peers) live() []Note { return p.notes(peer.isLive) }

// notes returns the last notes of the peers that meet a condition, by name.
func (p *peers) notes(wanted func(peer) bool) []Note {
	p.mu.Lock()
	defer p.mu.Unlock()
	var notes []Note
	for _, peer := range p.byName {
		if wanted(peer) {
			notes = append(notes, peer.note)
		}
	}
	slices.SortFunc(notes, func(a, b Note) int { return cmp.Compare(a.Name, b.Name) })
	return notes
}

// latest is the highest sequence that a live peer has applied, unless the journal has gone on without it.
func (p *peers) latest() Seq {
	var latest Seq
	for _, note := range p.live() {
		if !note.LeftBehind {
			latest = max(latest, note.Seq)
		}
	}
	return latest
}

// anyFit reports whether a live peer could take over. One without its lease may be unable to.
func (p *peers) anyFit() bool { return slices.ContainsFunc(p.live(), Note.Ready) }
