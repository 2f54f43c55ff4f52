package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/cluster/peer"
)

// describeMembers finds the members that were not heard. listed are those that the journal names.
func (s *Status) describeMembers(listed []string, notes []journal.Note, peers []peer.Peer) {
	for _, name := range membersOf(listed, notes, peers) {
		isHeard := slices.ContainsFunc(notes, func(note journal.Note) bool { return note.Name == name })
		if !isHeard {
			s.Down = append(s.Down, name)
			s.addProblem("%s is down, or still catching up", name)
		}
	}
}

// membersOf returns all names, in order.
func membersOf(listed []string, notes []journal.Note, peers []peer.Peer) []string {
	members := map[string]bool{}
	for _, name := range listed {
		members[name] = true
	}
	for _, note := range notes {
		members[note.Name] = true
		for _, name := range note.Awaited {
			members[name] = true
		}
	}
	// A peer goes by its address unless it was given a name, so the addresses only make up for missing ones.
	for _, p := range peers {
		if len(members) < len(peers) {
			members[p.Address] = true
		}
	}
	return slices.Sorted(maps.Keys(members))
}

// RemoveMember has the cluster forget a node that is gone for good, so that Status no longer misses it.
// The node is a member again if it is ever started.
func (c *Cluster) RemoveMember(ctx context.Context, name string) error {
	isPeer := slices.ContainsFunc(c.Peers(), func(p peer.Peer) bool { return p.Address == name })
	if isPeer {
		return fmt.Errorf("%s is a peer, and the cluster needs it: start it again, if need be with an empty data directory, or give it another address with beacon cluster move", name)
	}
	status, err := c.Status(ctx)
	if err != nil {
		return err
	}
	isRunning := slices.ContainsFunc(status.Nodes, func(n NodeStatus) bool { return n.Name == name })
	if isRunning {
		return fmt.Errorf("%s is running: stop it first", name)
	}
	s, _, err := c.findStream(ctx, c.name)
	if err != nil {
		return err
	}
	if !slices.Contains(status.Down, name) {
		return fmt.Errorf("the cluster %s has no member %q: beacon cluster status lists them", c.name, name)
	}
	return journal.RemoveMember(ctx, s, name)
}
