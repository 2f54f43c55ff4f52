package journal

import (
	"context"
	"errors"
	"math/rand/v2"
)

// The audit reads a share of what the journal gains, and a trickle besides. So it costs an idle
// cluster next to nothing, and still comes to every entry.
const (
	auditShare = 8
	// The trickle, for each step. A read cannot be limited in bytes, so it asks for few entries.
	auditBytes   = 1 << 10
	auditEntries = 16
	// auditBurst is how many bytes it may save up, and what it starts with.
	auditBurst = 64 << 10
	// auditLimit is the most entries that one step reads.
	auditLimit = 256
	// auditPassCost is about what it takes to begin a pass.
	auditPassCost = 2 << 10
)

// auditor has the active node read the stream from end to end, a little at a time and again and again,
// since a replica can lose an entry without a word. It only reports. It belongs to the goroutine of keepStream.
type auditor struct {
	node     *Node
	at       tip // The last entry that this pass has checked. It is zero between two passes.
	hasBegun bool

	credit int64 // Bytes that it may read. After a large entry it is in debt.
	// The journal's growth and its end, as of the last step.
	grown int64
	last  Seq
}

func newAuditor(n *Node) *auditor {
	return &auditor{node: n, credit: auditBurst, grown: n.Grown(), last: n.current().tip.seq}
}

func (a *auditor) endPass() { a.at = tip{} }

// earn adds to the credit for one step, and returns how many entries that may read.
func (a *auditor) earn() int {
	grown, last := a.node.Grown(), a.node.current().tip.seq
	a.credit = min(auditBurst, a.credit+auditBytes+(grown-a.grown)/auditShare)
	limit := min(auditLimit, auditEntries+(last-a.last)/auditShare)
	a.grown = grown
	a.last = last
	return int(limit)
}

// step does what it can afford. After a failure of the stream, the next step tries again.
func (a *auditor) step(ctx context.Context) {
	limit := a.earn()
	if a.credit <= 0 || !a.node.Active() {
		return
	}
	if a.at == (tip{}) {
		a.credit -= auditPassCost
		a.beginPass(ctx)
		return
	}
	messages, err := read(ctx, a.node.stream, a.at.seq+1, limit, readTimeout)
	for _, m := range messages {
		a.credit -= int64(len(m.Data)) + EntryOverhead
	}
	if len(messages) == 0 {
		if err == nil {
			a.endPass()
		}
		return
	}
	entries, fault := a.at.chain(messages)
	if len(entries) > 0 {
		a.at = tipOf(entries)
	}
	if fault != nil {
		a.handleFault(ctx, fault, messages[len(messages)-1])
		return
	}
	// A read can also be short because its entries are large.
	isShortRead := len(messages) < limit
	isNearEnd := a.at.seq+Seq(limit) > a.node.current().tip.seq
	if isShortRead && isNearEnd {
		a.endPass()
	}
}

// beginPass starts at the first entry. A node's first pass starts anywhere instead, so that nodes
// which are active only for a while still cover the whole journal between them.
func (a *auditor) beginPass(ctx context.Context) {
	first, last, err := bounds(ctx, a.node.stream, readTimeout)
	if err != nil || last < first {
		return
	}
	start := first
	if !a.hasBegun {
		a.hasBegun = true
		start += rand.N(last - first + 1)
	}
	if e, err := fetch(ctx, a.node.stream, start); err == nil {
		a.credit -= int64(len(e.Data))
		a.at = e.tip()
	}
}

// handleFault reports a break in the chain, and goes on after the last message that was read.
func (a *auditor) handleFault(ctx context.Context, fault error, lastRead Message) {
	if errors.Is(fault, errHole) && a.mayBePurged(ctx, a.at.seq+1) {
		a.endPass()
		return
	}
	n := a.node
	n.mu.Lock()
	n.counts.Faults++
	n.mu.Unlock()
	n.logger.Error("a replica of the journal is damaged; the nodes' logs are not: see the manual's page on clusters", "error", fault)

	e, err := Decode(lastRead)
	if err != nil {
		a.endPass()
		return
	}
	a.at = e.tip()
}

// mayBePurged is false only if the stream should still have an entry. It may have been purged since the last step.
func (a *auditor) mayBePurged(ctx context.Context, seq Seq) bool {
	first, _, err := bounds(ctx, a.node.stream, readTimeout)
	return err != nil || seq < first
}
