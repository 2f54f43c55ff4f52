package journal

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

const (
	upkeepInterval = time.Second
	// purgeDelay lets a node that was cut off for a short while go on where it was.
	purgeDelay = 2 * LeaseDuration
	checkLimit = 256
)

// keepJournal is the active node's care of the stream: it purges what has expired, and reads a
// little of the rest each second, since a replica can lose an entry without a word.
func (n *Node) keepJournal(ctx context.Context) {
	var purged, due Offset
	var dueSince time.Time
	var checked place
	for sleep(ctx, upkeepInterval) {
		if keep := n.replica.Report().Keep; due == purged && keep > due {
			due, dueSince = keep, time.Now()
		}
		if !n.Active() {
			continue
		}
		if due > purged && time.Since(dueSince) >= purgeDelay {
			if err := n.purge(ctx, due); err == nil {
				purged, checked = due, place{}
			} else if dueSince = time.Now(); ctx.Err() == nil {
				n.logger.Warn("cannot purge the journal; it is tried again", "error", err)
			}
		}
		checked = n.check(ctx, checked)
	}
}

// purge removes the entries before the one that begins a segment.
func (n *Node) purge(ctx context.Context, base Offset) error {
	first, last, err := bounds(ctx, n.stream)
	if err != nil {
		return err
	}
	e, err := search(ctx, n.stream, first, last, base+1)
	if err != nil || e.Seq == first || e.Start != base || len(e.Data) == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, foundingPatience)
	defer cancel()
	return n.stream.Purge(ctx, e.Seq)
}

// check reads on from a place, and returns where to go on. From the zero place it starts anywhere,
// so that nodes that are active only for a while still cover the whole journal between them.
func (n *Node) check(ctx context.Context, from place) place {
	if from == (place{}) {
		first, last, err := bounds(ctx, n.stream)
		if err != nil || last < first {
			return from
		}
		start := first
		if !n.checkedOnce {
			n.checkedOnce, start = true, first+rand.N(last-first+1)
		}
		e, _ := fetch(ctx, n.stream, start)
		return e.place()
	}
	messages, err := read(ctx, n.stream, from.seq+1, checkLimit, readTimeout)
	if err != nil && len(messages) == 0 {
		return from
	}
	entries, fault := from.chain(messages)
	if len(entries) > 0 {
		from = entries[len(entries)-1].place()
	}
	if fault == nil {
		if len(messages) == 0 || from.seq+checkLimit > n.view().seq && len(messages) < checkLimit {
			return place{}
		}
		return from
	}
	if first, _, err := bounds(ctx, n.stream); errors.Is(fault, errHole) && (err != nil || first > from.seq+1) {
		return place{} // Another node has purged it.
	}
	n.mu.Lock()
	n.counts.Faults++
	n.mu.Unlock()
	n.logger.Error("a replica of the journal is damaged; the nodes' logs are not: see the manual's page on clusters", "error", fault)
	e, _ := Decode(messages[len(messages)-1])
	return e.place()
}
