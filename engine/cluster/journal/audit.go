package journal

import (
	"context"
	"errors"
	"math/rand/v2"
)

// auditLimit is how many entries one step of the audit reads.
const auditLimit = 256

// auditor reads the stream from end to end, a little at a time and again and again, since a replica
// can lose an entry without a word. It only reports. It belongs to the goroutine of keepStream.
type auditor struct {
	node     *Node
	at       tip // The last entry that this pass has checked. It is zero between two passes.
	hasBegun bool
}

func (a *auditor) endPass() { a.at = tip{} }

// step does what it can. After a failure of the stream, the next step tries again.
func (a *auditor) step(ctx context.Context) {
	if a.at == (tip{}) {
		a.beginPass(ctx)
		return
	}
	messages, err := read(ctx, a.node.stream, a.at.seq+1, auditLimit, readTimeout)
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
	isShortRead := len(messages) < auditLimit
	isNearEnd := a.at.seq+auditLimit > a.node.current().tip.seq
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

// mayBePurged is false only if the stream should still have an entry. Another node may have purged it.
func (a *auditor) mayBePurged(ctx context.Context, seq Seq) bool {
	first, _, err := bounds(ctx, a.node.stream, readTimeout)
	return err != nil || seq < first
}
