package journal

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"
)

const (
	// AnnounceInterval is how often each node describes itself to the others.
	AnnounceInterval = 500 * time.Millisecond
	peerTimeout      = 4 * AnnounceInterval
	maxPeers         = 1024
)

// Note is what a node says of itself. Notes are advice: what the log holds never depends on one arriving.
type Note struct {
	ID        NodeID        `json:"id"`
	Name      string        `json:"name"`
	Version   string        `json:"version"`
	Active    bool          `json:"active"`
	InTouch   bool          `json:"in_touch"`
	Stopped   bool          `json:"stopped"`
	Fitness   Fitness       `json:"fitness"`
	Seq       Seq           `json:"place"`
	End       Offset        `json:"end"`
	Quota     int           `json:"quota"`
	Retention time.Duration `json:"retention"`
}

// ParseNote returns false for what is no note.
func ParseNote(b []byte) (note Note, ok bool) {
	return note, json.Unmarshal(b, &note) == nil && note.ID != 0
}

type peer struct {
	Note
	heard time.Time
}

func (p peer) isLive() bool { return !p.Stopped && time.Since(p.heard) < peerTimeout }

// peers has the last note under each name.
type peers struct {
	mu     sync.Mutex
	byName map[string]peer
}

func (n *Node) hear(b []byte) {
	note, ok := ParseNote(b)
	if !ok || note.ID == n.id {
		return
	}
	started := n.peers.add(note)
	if own := n.replica.Report(); started && note.Quota != own.Quota {
		n.logger.Warn("another node has another quota; the active node's holds", "node", note.Name, "its_quota", note.Quota, "own_quota", own.Quota)
	}
}

// add reports whether the note is the first from that run of its node.
func (p *peers) add(note Note) (first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byName == nil {
		p.byName = map[string]peer{}
	}
	old, known := p.byName[note.Name]
	if known || len(p.byName) < maxPeers {
		p.byName[note.Name] = peer{note, time.Now()}
	}
	return old.ID != note.ID
}

func (p *peers) live() (notes []Note) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, peer := range p.byName {
		if peer.isLive() {
			notes = append(notes, peer.Note)
		}
	}
	slices.SortFunc(notes, func(a, b Note) int { return cmp.Compare(a.Name, b.Name) })
	return notes
}

// latest is the furthest that a live node has got. Nobody claims short of it, so that a journal
// that has lost its end is not continued from there.
func (p *peers) latest() (seq Seq) {
	for _, note := range p.live() {
		seq = max(seq, note.Seq)
	}
	return seq
}

func (p *peers) anyFit() bool {
	return slices.ContainsFunc(p.live(), func(note Note) bool { return note.Fitness == Fit && note.InTouch })
}

func (n *Node) note() Note {
	v, r := n.view(), n.replica.Report()
	return Note{
		ID: n.id, Name: n.config.Node, Version: n.config.Version, Active: v.term != 0, InTouch: n.HasLease(),
		Fitness: r.Fitness, Seq: v.seq, End: v.end, Quota: r.Quota, Retention: r.Retention,
	}
}

func (n *Node) announce(stopped bool) {
	note := n.note()
	note.Stopped = stopped
	b, _ := json.Marshal(note) // It has only plain fields.
	n.stream.Announce(b)
}

func (n *Node) keepAnnouncing(ctx context.Context) {
	inTouch := false
	for pause := time.Duration(0); sleep(ctx, pause); pause = AnnounceInterval {
		n.announce(false)
		was := inTouch
		if inTouch = n.HasLease(); was && !inTouch {
			n.logger.Error("out of touch with the cluster, and not ready", "cluster", n.config.Cluster, "cause", n.Status().Trouble)
			n.replica.LeaseExpired()
		}
		if was != inTouch && n.config.OnLease != nil {
			n.config.OnLease(inTouch)
		}
	}
}
