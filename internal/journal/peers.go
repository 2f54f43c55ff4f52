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
	// settleTime is how long a node listens before it believes that it has heard all the others.
	settleTime = 5 * time.Second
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
	// Longest is the longest Retention of any node that this one has heard, stopped ones included.
	Longest time.Duration `json:"longest"`
}

// ParseNote returns false for what is no note.
func ParseNote(b []byte) (note Note, ok bool) {
	return note, json.Unmarshal(b, &note) == nil && note.ID != 0
}

type peer struct {
	Note
	heard time.Time
}

// peers has the last note under each name. A node that has gone silent stays, for its retention.
type peers struct {
	mu     sync.Mutex
	byName map[string]peer
}

func (n *Node) hear(b []byte) {
	note, ok := ParseNote(b)
	if !ok || note.ID == n.id {
		return
	}
	p := &n.peers
	p.mu.Lock()
	if p.byName == nil {
		p.byName = map[string]peer{}
	}
	old, known := p.byName[note.Name]
	if known || len(p.byName) < maxPeers {
		p.byName[note.Name] = peer{note, time.Now()}
	}
	p.mu.Unlock()
	own := n.replica.Report()
	if old.ID != note.ID && (note.Retention != own.Retention || note.Quota != own.Quota) {
		n.logger.Warn("another node has other settings: the cluster keeps the longest retention, and the active node's quota",
			"node", note.Name, "its_retention", note.Retention, "own_retention", own.Retention, "its_quota", note.Quota, "own_quota", own.Quota)
	}
}

func (p *peers) each(visit func(note *Note, live bool)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, peer := range p.byName {
		visit(&peer.Note, !peer.Stopped && time.Since(peer.heard) < peerTimeout)
	}
}

func (p *peers) live() (notes []Note) {
	p.each(func(note *Note, live bool) {
		if live {
			notes = append(notes, *note)
		}
	})
	slices.SortFunc(notes, func(a, b Note) int { return cmp.Compare(a.Name, b.Name) })
	return notes
}

// latest is the furthest that a live node has got. Nobody claims short of it, so that a journal
// that has lost its end is not continued from there.
func (p *peers) latest() (seq Seq) {
	p.each(func(note *Note, live bool) {
		if live {
			seq = max(seq, note.Seq)
		}
	})
	return seq
}

func (p *peers) anyFit() (found bool) {
	p.each(func(note *Note, live bool) { found = found || live && note.Fitness == Fit && note.InTouch })
	return found
}

// Retention returns the longest that any other node wants. Until settled, there may be a node that wants more.
func (n *Node) Retention() (longest time.Duration, settled bool) {
	n.peers.each(func(note *Note, live bool) {
		if longest = max(longest, note.Retention); live {
			longest = max(longest, note.Longest)
		}
	})
	return longest, n.InTouch() && time.Since(n.started)-time.Duration(n.regained.Load()) >= settleTime
}

func (n *Node) note() Note {
	v, r := n.view(), n.replica.Report()
	note := Note{
		ID: n.id, Name: n.config.Node, Version: n.config.Version, Active: v.term != 0, InTouch: n.InTouch(),
		Fitness: r.Fitness, Seq: v.seq, End: v.end, Quota: r.Quota, Retention: r.Retention, Longest: r.Retention,
	}
	n.peers.each(func(peer *Note, _ bool) { note.Longest = max(note.Longest, peer.Retention) })
	return note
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
		if inTouch = n.InTouch(); was && !inTouch {
			n.logger.Error("out of touch with the cluster, and not ready", "cluster", n.config.Cluster, "cause", n.Status().Trouble)
			n.replica.LostTouch()
		}
		if was != inTouch && n.config.OnTouch != nil {
			n.config.OnTouch(inTouch)
		}
	}
}
