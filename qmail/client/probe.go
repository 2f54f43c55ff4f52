package client

import (
	"context"
	"errors"
	"sync"
	"time"
)

// probe asks whether a node works. It sends beacon_status, which a node that is out of touch with its
// cluster refuses, while it would still answer an Echo.
func (n *node) probe(ctx context.Context) error {
	_, err := n.do(ctx, n.client.statusRequest(0))
	if !isNodeFailure(err) {
		return nil
	}
	if broken, ok := errors.AsType[*brokenExchange](err); ok {
		return broken.error // A listener must not take it for a poll that broke off.
	}
	return err
}

// probeRace is the outcome of raceProbes. A node that was still silent at its end is in neither field.
type probeRace struct {
	winner *node // Nil if all failed, or if the context ended.
	failed map[*node]error
}

// raceProbes finds the first of the nodes to answer. The next node's probe begins when one has failed, or
// when the latest has had its head start.
func raceProbes(ctx context.Context, nodes []*node, headStart time.Duration) probeRace {
	type result struct {
		node *node
		err  error
	}
	results := make(chan result, len(nodes))
	var probes sync.WaitGroup
	defer probes.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	race := probeRace{failed: map[*node]error{}}
	waiting := nodes
	for len(race.failed) < len(nodes) {
		var headStartOver <-chan time.Time
		if len(waiting) > 0 {
			next := waiting[0]
			waiting = waiting[1:]
			probes.Go(func() { results <- result{node: next, err: next.probe(ctx)} })
			headStartOver = time.After(headStart)
		}
		select {
		case <-ctx.Done():
			return race
		case <-headStartOver:
		case r := <-results:
			if r.err == nil {
				race.winner = r.node
				return race
			}
			race.failed[r.node] = r.err
		}
	}
	return race
}
