package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/qmail"
)

const (
	// statusTimeout is how long Status waits for JetStream.
	statusTimeout = 5 * time.Second
	// notesWindow is long enough to hear each node twice.
	notesWindow = 2*journal.NoteInterval + 200*time.Millisecond

	roleActive  = "active"
	roleStandby = "standby"
)

// Status is a cluster at a glance.
type Status struct {
	Name    string      `json:"name"`
	Journal string      `json:"journal"`
	Stream  string      `json:"stream"`
	RAIDA   qmail.RAIDA `json:"raida"`
	Entries uint64      `json:"entries"`
	Bytes   uint64      `json:"bytes"`
	Limit   *int64      `json:"limit_bytes"` // The size at which Tells are refused, or nil if none is known.
	// Format is that of the journal's entries. It is raised once all members know the next.
	Format   journal.Format `json:"format"`
	Replicas []Replica      `json:"replicas"`
	Nodes    []NodeStatus   `json:"nodes"`    // Those that are running and have their log, by name.
	Down     []string       `json:"down"`     // The names of the other members.
	Problems []string       `json:"problems"` // Empty if all is well.
}

// NodeStatus is what a node says of itself.
type NodeStatus struct {
	Name             string  `json:"name"`
	Role             string  `json:"role"` // "active" or "standby".
	Version          string  `json:"version"`
	Ready            bool    `json:"ready"`
	Lag              uint64  `json:"lag"` // Entries that the journal had, just before the node spoke, and it had not.
	End              uint64  `json:"log_end"`
	RetentionSeconds float64 `json:"retention_seconds"`
	Quota            int     `json:"quota"`
}

// Status listens to the nodes for about a second. It shows them even if the journal is gone or
// does not answer.
func (c *Cluster) Status(ctx context.Context) (Status, error) {
	// The lists are empty and not nil, so that they are arrays in JSON.
	status := Status{Name: c.name, Replicas: []Replica{}, Nodes: []NodeStatus{}, Down: []string{}, Problems: []string{}}
	asking, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	s, info, findErr := c.findStream(asking, c.name)
	isGone := errors.Is(findErr, errNoCluster)
	var members []string
	switch {
	case findErr == nil:
		status.describeJournal(asking, s, info)
		members = status.describeFacts(asking, s)
	case isGone:
		status.addProblem("%v", journal.ErrGone)
	case asking.Err() != nil:
		status.addProblem("JetStream does not answer; most of its servers must be up")
	default:
		return status, findErr
	}

	notes, err := c.hearNotes(ctx, cmp.Or(status.Journal, anyID))
	if err != nil {
		return status, err
	}
	if isGone && len(notes) == 0 {
		return status, findErr // Nothing shows that a cluster ever had this name.
	}
	last := furthest(notes)
	if findErr == nil {
		last = journal.Seq(info.State.LastSeq)
		status.describeSpace(ctx, s, info, notes)
	}
	status.describeNodes(notes, last)
	status.describeMembers(members, notes, c.Peers())
	return status, nil
}

func (s *Status) addProblem(format string, args ...any) {
	s.Problems = append(s.Problems, fmt.Sprintf(format, args...))
}

func (s *Status) describeJournal(ctx context.Context, found *stream, info *jetstream.StreamInfo) {
	s.Journal = found.names.id
	s.Stream = found.names.stream()
	s.RAIDA = found.raida
	s.Entries = info.State.Msgs
	s.Bytes = info.State.Bytes
	s.Replicas = append(s.Replicas, replicasOf(info)...)
	slices.SortFunc(s.Replicas, func(a, b Replica) int { return cmp.Compare(a.Server, b.Server) })

	current := countCurrent(s.Replicas)
	if current < info.Config.Replicas {
		s.addProblem("only %d of the journal's %d replicas are current", current, info.Config.Replicas)
	}
	if err := found.cluster.replicaFault(ctx, info); err != nil {
		s.addProblem("%v", err)
	}
}

// describeFacts reads the journal's last entry, and returns the members that it lists.
func (s *Status) describeFacts(ctx context.Context, found *stream) []string {
	facts, members, err := journal.ReadFacts(ctx, found)
	switch {
	case errors.Is(err, journal.ErrUnfinished):
		s.addProblem("%v", err)
	case err != nil:
		s.addProblem("the journal cannot be read: %v", err)
	default:
		s.Format = facts.Format
		s.describeKeys(ctx, found, facts.Keys)
	}
	return members
}

// describeNodes counts each node's lag from the sequence last.
func (s *Status) describeNodes(notes []journal.Note, last journal.Seq) {
	for _, note := range notes {
		s.Nodes = append(s.Nodes, nodeStatusOf(note, last))
		if note.LeftBehind {
			s.addProblem("%s has a history that the journal has lost; keep a copy of its data directory, empty that, and start it again", note.Name)
		}
	}
	slices.SortFunc(s.Nodes, func(a, b NodeStatus) int { return cmp.Compare(a.Name, b.Name) })

	anyActive := slices.ContainsFunc(s.Nodes, func(n NodeStatus) bool { return n.Role == roleActive })
	if !anyActive {
		s.addProblem("no node is active")
	}
	if len(s.Nodes) == 1 {
		s.addProblem("only one node is running and has its log")
	}
	for i, n := range s.Nodes {
		if !n.Ready {
			s.addProblem("%s is not ready; its /readyz says why", n.Name)
		}
		if n.Quota != s.Nodes[0].Quota {
			s.addProblem("%s and %s differ in their quota; the active node's holds", s.Nodes[0].Name, n.Name)
		}
		if i > 0 && n.Name == s.Nodes[i-1].Name {
			s.addProblem("two nodes are named %s; give each its own --node-name", n.Name)
		}
	}
}

func nodeStatusOf(note journal.Note, last journal.Seq) NodeStatus {
	node := NodeStatus{
		Name:             note.Name,
		Role:             roleStandby,
		Version:          note.Version,
		Ready:            note.Ready(),
		End:              uint64(note.End),
		RetentionSeconds: note.Retention.Seconds(),
		Quota:            note.Quota,
	}
	if note.Active {
		node.Role = roleActive
	}
	if note.Seq < last {
		node.Lag = uint64(last - note.Seq)
	}
	return node
}

func furthest(notes []journal.Note) journal.Seq {
	var seq journal.Seq
	for _, note := range notes {
		seq = max(seq, note.Seq)
	}
	return seq
}

// hearNotes returns one note of each running node of a journal. It is the first, which is the
// nearest in time to what JetStream has just said.
func (c *Cluster) hearNotes(ctx context.Context, journalID string) ([]journal.Note, error) {
	subscription, err := c.conn().SubscribeSync(names{cluster: c.name, id: journalID}.notes())
	if err != nil {
		return nil, c.link.explain(err)
	}
	defer unsubscribe(subscription)
	messages, err := collect(ctx, subscription, notesWindow)
	if err != nil {
		return nil, err
	}

	byNode := map[journal.NodeID]journal.Note{}
	for _, m := range messages {
		note, ok := journal.ParseNote(m.Data)
		if !ok {
			continue
		}
		_, isKnown := byNode[note.ID]
		if !isKnown || note.Stopped {
			byNode[note.ID] = note
		}
	}
	notes := slices.Collect(maps.Values(byNode))
	return slices.DeleteFunc(notes, func(note journal.Note) bool { return note.Stopped }), nil
}

// collect returns what comes to a subscription within a window of time. It fails only if ctx ends.
func collect(ctx context.Context, subscription *nats.Subscription, window time.Duration) ([]*nats.Msg, error) {
	listening, cancel := context.WithTimeout(ctx, window)
	defer cancel()
	var messages []*nats.Msg
	for {
		m, err := subscription.NextMsgWithContext(listening)
		if err != nil {
			return messages, ctx.Err()
		}
		messages = append(messages, m)
	}
}
