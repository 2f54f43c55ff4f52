package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/qmail"
)

const statusPatience = 5 * time.Second

// Status is a cluster at a glance.
type Status struct {
	Name     string       `json:"name"`
	Journal  string       `json:"journal"`
	Stream   string       `json:"stream"`
	RAIDA    qmail.RAIDA  `json:"raida"`
	Entries  uint64       `json:"entries"`
	Bytes    uint64       `json:"bytes"`
	Replicas []Replica    `json:"replicas"`
	Nodes    []NodeStatus `json:"nodes"`    // Those that are running and have their log, by name.
	Problems []string     `json:"problems"` // Empty if all is well.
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
	status := Status{Name: c.name, Replicas: []Replica{}, Nodes: []NodeStatus{}, Problems: []string{}}
	asking, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	s, info, err := c.find(asking)
	var last uint64
	switch {
	case err == nil:
		status.Journal, status.Stream, status.RAIDA = s.id, s.streamName(), s.raida
		status.Entries, status.Bytes, last = info.State.Msgs, info.State.Bytes, info.State.LastSeq
		status.Replicas = append(status.Replicas, replicasOf(info)...)
		current := len(slices.DeleteFunc(replicasOf(info), func(r Replica) bool { return !r.Current }))
		status.note(current < info.Config.Replicas, "only %d of the journal's %d replicas are current", current, info.Config.Replicas)
		finished, err := s.finished(asking)
		status.note(err == nil && !finished, "%v", journal.ErrUnfinished)
	case errors.Is(err, errNoCluster):
		status.note(true, "%v", journal.ErrGone)
	case asking.Err() != nil:
		status.note(true, "JetStream does not answer; most of its servers must be up")
	default:
		return status, err
	}
	notes, listenErr := c.listen(ctx, cmp.Or(status.Journal, "*"))
	if listenErr != nil || errors.Is(err, errNoCluster) && len(notes) == 0 {
		return status, cmp.Or(listenErr, err)
	}
	for _, note := range notes {
		if err != nil {
			last = max(last, uint64(note.Seq))
		}
	}
	for _, note := range notes {
		node := NodeStatus{
			Name: note.Name, Role: "standby", Version: note.Version, Ready: note.InTouch && note.Fitness == journal.Fit,
			Lag: last - min(last, uint64(note.Seq)), End: uint64(note.End),
			RetentionSeconds: note.Retention.Seconds(), Quota: note.Quota,
		}
		if note.Active {
			node.Role = "active"
		}
		status.Nodes = append(status.Nodes, node)
	}
	slices.SortFunc(status.Nodes, func(a, b NodeStatus) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(status.Replicas, func(a, b Replica) int { return cmp.Compare(a.Server, b.Server) })
	status.checkNodes()
	return status, nil
}

// listen returns the first note of each running node.
func (c *Cluster) listen(ctx context.Context, id string) (map[journal.NodeID]journal.Note, error) {
	notes := map[journal.NodeID]journal.Note{}
	err := c.gather(ctx, (&stream{Cluster: c, id: id}).subject("notes"), "", 2*journal.AnnounceInterval+retryPause, func(b []byte) {
		if note, ok := journal.ParseNote(b); ok && (notes[note.ID].ID == 0 || note.Stopped) {
			notes[note.ID] = note
		}
	})
	maps.DeleteFunc(notes, func(_ journal.NodeID, note journal.Note) bool { return note.Stopped })
	return notes, err
}

func (s *Status) note(wrong bool, format string, args ...any) {
	if wrong {
		s.Problems = append(s.Problems, fmt.Sprintf(format, args...))
	}
}

func (s *Status) checkNodes() {
	s.note(!slices.ContainsFunc(s.Nodes, func(n NodeStatus) bool { return n.Role == "active" }), "no node is active")
	s.note(len(s.Nodes) == 1, "only one node is running and has its log")
	for i, n := range s.Nodes {
		first := s.Nodes[0]
		s.note(!n.Ready, "%s is not ready; its /readyz says why", n.Name)
		s.note(n.Quota != first.Quota, "%s and %s differ in their quota; the active node's holds", first.Name, n.Name)
		s.note(i > 0 && n.Name == s.Nodes[i-1].Name, "two nodes are named %s; give each its own --node-name", n.Name)
	}
}

// gather visits what comes to a subject for a while, after sending an empty request if one is named.
func (c *Cluster) gather(ctx context.Context, subject, request string, wait time.Duration, visit func([]byte)) error {
	subscription, err := c.conn.SubscribeSync(subject)
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }() // It fails only if the connection is closed.
	if request != "" {
		err = c.conn.PublishRequest(request, subject, nil)
	}
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for err == nil {
		var m *nats.Msg
		if m, err = subscription.NextMsgWithContext(waiting); err == nil {
			visit(m.Data)
		}
	}
	return ctx.Err()
}

// serverInfo is the part of a NATS server's varz that says whether it syncs.
type serverInfo struct {
	Name      string `json:"server_name"`
	JetStream struct {
		Config *struct {
			SyncAlways bool `json:"sync_always"`
		} `json:"config"`
	} `json:"jetstream"`
}

// SyncSettings says, by server, whether it syncs every write. NATS tells only those whose account
// imports $SYS.REQ.SERVER.PING.VARZ, and those who ask at its monitoring URLs, which may be given.
func (c *Cluster) SyncSettings(ctx context.Context, monitors []string) (map[string]bool, error) {
	settings := map[string]bool{}
	note := func(info serverInfo) {
		if config := info.JetStream.Config; config != nil {
			settings[info.Name] = config.SyncAlways
		}
	}
	for _, monitor := range monitors {
		info, err := askMonitor(ctx, monitor)
		if err != nil {
			return nil, fmt.Errorf("ask a NATS monitor: %w", err)
		}
		note(info)
	}
	return settings, c.gather(ctx, c.conn.NewInbox(), "$SYS.REQ.SERVER.PING.VARZ", 2*retryPause, func(b []byte) {
		var reply struct{ Data serverInfo }
		if json.Unmarshal(b, &reply) == nil {
			note(reply.Data)
		}
	})
}

func askMonitor(ctx context.Context, url string) (info serverInfo, err error) {
	if !strings.Contains(url, "://") {
		url = "http://" + url
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(url, "/")+"/varz", nil)
	if err != nil {
		return info, errors.New("its URL is not like http://HOST:8222")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return info, err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&info); err != nil {
		return info, fmt.Errorf("%s answers %s, and not as NATS does", request.URL.Redacted(), response.Status)
	}
	return info, nil
}
