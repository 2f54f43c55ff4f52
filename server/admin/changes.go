package admin

import (
	"context"
	"slices"
	"sync"
	"time"
)

// maxChanges is how many changes are listed. The process's log has them all.
const maxChanges = 100

// Change says who changed what through a running beacon.
type Change struct {
	Time time.Time       `json:"time"`
	By   string          `json:"by" jsonschema:"The token's name, or a word in brackets for the beacon's own machine."`
	Node string          `json:"node,omitempty"`
	Text string          `json:"text"`
	Undo *UnpurgeRequest `json:"undo,omitempty" jsonschema:"For a purge, the unpurge that undoes it."`
}

// Changes are the latest since each node started.
type Changes struct {
	Changes     []Change `json:"changes" jsonschema:"Newest first."`
	SilentNodes []string `json:"silent_nodes"`
}

type changeList struct {
	mu      sync.Mutex
	changes []Change // Oldest first.
}

func (l *changeList) add(c Change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.changes) == maxChanges {
		l.changes = l.changes[1:]
	}
	l.changes = append(l.changes, c)
}

func (l *changeList) list() []Change {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.changes)
}

// Record notes a change in the process's log, and for Changes. It fills in the time and the node.
func (b *Beacon) Record(c Change) {
	log := b.log.With("by", c.By, "change", c.Text)
	if c.Undo != nil {
		log = log.With("purged_since", c.Undo.PurgedSince, "purged_until", c.Undo.PurgedUntil)
	}
	log.Info("admin change")
	c.Time = time.Now().UTC()
	c.Node = b.nodeName()
	b.changes.add(c)
}

// Changes lists those of all the nodes that answered.
func (b *Beacon) Changes(ctx context.Context) (Changes, error) {
	all, err := b.ask(ctx, question{Changes: true})
	if err != nil {
		return Changes{}, err
	}
	changes := []Change{}
	for _, a := range all.given {
		changes = append(changes, a.Changes...)
	}
	slices.SortStableFunc(changes, func(x, y Change) int { return y.Time.Compare(x.Time) })
	return Changes{Changes: changes[:min(len(changes), maxChanges)], SilentNodes: all.silent}, nil
}
