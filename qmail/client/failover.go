package client

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// Failing over
//
// The nodes of a cluster share their cursors and versions, and every command is safe to repeat. So any
// node can take over a command, and nothing above Client.do knows that there are several.
//
//   - Commands go to the current node, until it fails. Only addresses that the caller gave are used.
//   - A node that has not answered lately is probed before it gets a command. So one that is frozen or cut
//     off costs a head start and not a timeout, and is not left holding a Tell.
//   - While a command waits for its reply, its node is probed now and then.
//   - Silence alone ends nothing early. A silent node is left only once another has answered a probe, so
//     a link that is slow to all of them works as it does with one address.
//   - A command fails once each node has failed it. A poll that was parked on a sound node starts that
//     count afresh, since it may outlast a restart of each.

const (
	// probeInterval is how long an answer vouches for a node, and so the time between probes of it.
	probeInterval = 5 * time.Second
	// overdueAfter is when a request that does not park has its node probed for the first time.
	overdueAfter = time.Second
	// The head starts of a probe over that of the next node: before a command, and during one. The second is
	// longer, since leaving then costs more.
	headStartBefore = 500 * time.Millisecond
	headStartDuring = time.Second
)

// rankAddresses orders addresses by a hash of each with the mailbox, and drops repeats. Mailboxes thus
// spread evenly over the nodes, while one mailbox's successive processes meet the same node, which has
// seen their writes.
func rankAddresses(mailbox qmail.Mailbox, addresses []string) []string {
	rank := func(address string) []byte {
		sum := sha256.Sum256(append(mailbox.Append(nil), address...))
		return sum[:]
	}
	ranked := slices.Clone(addresses)
	slices.SortFunc(ranked, func(a, b string) int { return bytes.Compare(rank(a), rank(b)) })
	return slices.Compact(ranked)
}

func (c *Client) isCluster() bool { return len(c.nodes) > 1 }

// nodesFrom lists all nodes, beginning with first. The one that was left last therefore comes last.
func (c *Client) nodesFrom(first *node) []*node {
	i := slices.Index(c.nodes, first)
	return slices.Concat(c.nodes[i:], c.nodes[:i])
}

// isNodeFailure reports whether another node might do better. Status 160 is an answer like any other
// refusal: to move on after it would only dodge the limits.
func isNodeFailure(err error) bool {
	if _, refused := errors.AsType[*StatusError](err); !refused {
		return err != nil
	}
	return hasStatus(err, wire.StatusInternal, wire.StatusDiskRefused, wire.StatusUpstreamDown, wire.StatusOutOfMemory, wire.StatusWrongRAIDA)
}

// do sends a request to one node after another, until one answers it.
func (c *Client) do(ctx context.Context, r request) (answer, error) {
	if !c.isCluster() {
		return c.nodes[0].do(ctx, r)
	}
	t := &tour{client: c, request: r, failed: map[*node]error{}}
	for {
		n := t.choose(ctx)
		if ctx.Err() != nil {
			return answer{}, ctx.Err()
		}
		if n == nil {
			return answer{}, t.err()
		}
		reply, err := t.send(ctx, n)
		if !isNodeFailure(err) {
			return reply, err
		}
		cutOff := t.wasCutOff(ctx, n, err)
		if cutOff || t.isUpstreamDownForAll(err) {
			return answer{}, err
		}
		t.failed[n] = err
	}
}

// tour is one command's way through the nodes.
type tour struct {
	client  *Client
	request request
	failed  map[*node]error
}

// isUpstreamDownForAll reports whether a second node has said so. Nodes share their upstream as a rule,
// and each may take long to find that it hangs.
func (t *tour) isUpstreamDownForAll(latest error) bool {
	isDown := func(err error) bool { return hasStatus(err, wire.StatusUpstreamDown) }
	return isDown(latest) && slices.ContainsFunc(slices.Collect(maps.Values(t.failed)), isDown)
}

// candidates lists the nodes that have not failed this command, beginning at first.
func (t *tour) candidates(first *node) []*node {
	return slices.DeleteFunc(t.client.nodesFrom(first), func(n *node) bool { return t.failed[n] != nil })
}

// choose makes a node that seems to work the current one, and returns it. It returns nil if there is none.
func (t *tour) choose(ctx context.Context) *node {
	current := t.client.current.Load()
	candidates := t.candidates(current)
	if len(candidates) == 0 {
		return nil
	}
	chosen := candidates[0]
	if !chosen.answeredLately() {
		race := raceProbes(ctx, candidates, headStartBefore)
		maps.Copy(t.failed, race.failed)
		chosen = race.winner
	}
	if chosen != nil && chosen != current {
		t.move(current, chosen)
	}
	return chosen
}

// move changes the current node, unless another command has done so, and reports each that it passes.
func (t *tour) move(from, to *node) {
	c := t.client
	moved := c.current.CompareAndSwap(from, to)
	if !moved || c.options.OnFailover == nil {
		return
	}
	nodes := c.nodesFrom(from)
	for _, passed := range nodes[:slices.Index(nodes, to)] {
		reason := t.failed[passed]
		if reason == nil {
			reason = passed.outrunBy(to)
		}
		c.options.OnFailover(reason)
	}
}

// send gives the request to one node, and takes it back if that stops answering while another goes on.
func (t *tour) send(ctx context.Context, n *node) (answer, error) {
	sending, giveUp := context.WithCancel(ctx)
	defer giveUp()
	watching, stopWatching := context.WithCancel(ctx)
	var better *node
	var watcher sync.WaitGroup
	watcher.Go(func() {
		better = t.watch(watching, n)
		if better != nil {
			giveUp()
		}
	})
	r := t.request
	r.onReply = stopWatching // On a thin link, a long reply would crowd the probes out.
	reply, err := n.do(sending, r)
	stopWatching()
	watcher.Wait()
	if better != nil && errors.Is(err, context.Canceled) {
		n.answeredAt.Store(nil)
		return answer{}, n.outrunBy(better)
	}
	return reply, err
}

// watch probes a node until another one answers in its place, and returns that. It returns nil when ctx ends.
func (t *tour) watch(ctx context.Context, n *node) *node {
	pause := overdueAfter
	if t.request.parks {
		pause = probeInterval
	}
	for {
		if err := sleep(ctx, pause); err != nil {
			return nil
		}
		pause = probeInterval
		winner := raceProbes(ctx, t.candidates(n), headStartDuring).winner
		switch {
		case winner == n && t.request.parks:
			clear(t.failed)
		case winner != n && winner != nil:
			return winner
		}
	}
}

// wasCutOff reports whether a parked poll timed out on a node that works. Something on the way then drops
// silent connections, which no other node would mend, and a listener must hear of it to shorten its holds.
func (t *tour) wasCutOff(ctx context.Context, n *node, err error) bool {
	if !t.request.parks || !errors.Is(err, os.ErrDeadlineExceeded) {
		return false
	}
	return raceProbes(ctx, t.candidates(n), headStartDuring).winner == n
}

// err is the error of a command that every node has failed.
func (t *tour) err() error {
	var all nodeFailures
	for _, n := range t.client.nodesFrom(t.client.current.Load()) {
		all = append(all, t.failed[n])
	}
	return all
}

// nodeFailures has an error for each node of a cluster.
type nodeFailures []error

func (f nodeFailures) Error() string { return failures(f).Error() }

// Unwrap leaves out final refusals while there is any other error, so that one wrong address does not
// make an outage of the rest look final.
func (f nodeFailures) Unwrap() []error {
	temporary := slices.DeleteFunc(slices.Clone(f), func(err error) bool { return !isTemporary(err) })
	if len(temporary) > 0 {
		return temporary
	}
	return f
}

func (n *node) answeredLately() bool {
	at := n.answeredAt.Load()
	return at != nil && time.Since(*at) < probeInterval
}

// outrunBy is the error of a node that lost a race of probes.
func (n *node) outrunBy(winner *node) error {
	return fmt.Errorf("%s is %w (it was silent or failing, while %s answered); check that it is running", n.server, ErrUnreachable, winner.server.Address)
}
