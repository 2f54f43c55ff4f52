package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	replicated "github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/internal/forward"
	"github.com/beacon/beacon/log"
	"github.com/beacon/beacon/qmail"
)

// leastPatience is the time that a commit needs at least. With less it would only cost the node its role.
const leastPatience = 250 * time.Millisecond

// errNotDecided says that a write was left untouched, so that it can safely go to another node.
var errNotDecided = fmt.Errorf("%w: %w", ErrCluster, replicated.ErrNoActive)

// commitWrites has the writes decided by whichever node is active, within the patience of the first
// that has any left.
func (m *member) commitWrites(writes []*Write) {
	fail(writes, errNotDecided)
	for len(writes) > 0 && time.Until(writes[0].deadline) < leastPatience {
		writes = writes[1:]
	}
	for _, w := range writes {
		w.deadline = writes[0].deadline
	}
	m.pending = append(m.pending[:0], writes...)
	defer clear(m.pending)
	for pending := m.pending; len(pending) > 0 && time.Until(pending[0].deadline) >= leastPatience; {
		if m.node.Active() {
			m.decide(pending)
		} else if pending = slices.DeleteFunc(pending, isForwarded); !m.node.HasLease() {
			fail(pending, errOutOfTouch)
		} else {
			m.forward(pending)
		}
		for _, w := range pending {
			if errors.Is(w.Err, replicated.ErrStandby) {
				w.Err = errNotDecided
			}
		}
		pending = slices.DeleteFunc(pending, func(w *Write) bool { return !errors.Is(w.Err, errNotDecided) || !w.ticket.Valid() })
	}
}

// decide commits as many writes as fit an entry, and leaves the rest undecided.
func (m *member) decide(writes []*Write) {
	taken := 0
	err := m.decider.commit(func(b *batch) error {
		for full := b.events.End() + replicated.FullBody; taken < len(writes) && b.events.End() < full; taken++ {
			switch w := writes[taken]; {
			case !w.ticket.Valid():
			case w.barrier:
				w.Err = nil
			case m.decider.decideWrites(b, writes[taken:taken+1]) == 0:
				return m.finish(b, writes[:taken])
			}
		}
		return m.finish(b, writes[:taken])
	})
	if err != nil {
		fail(writes[:taken], err)
	}
}

// finish has the journal vouch even for writes that added no event. A node that was replaced without
// knowing it would refuse a Tell, or miss the one that an ack names, by what it has of the past.
func (m *member) finish(b *batch, writes []*Write) error {
	if b.commit.Writes, m.deadline = len(writes), writes[0].deadline; b.events.Empty() {
		return m.commit(log.Piece{}, nil)
	}
	return nil
}

// A write that a standby sent is never sent on. If it cannot be decided here, it goes back.
func isForwarded(w *Write) bool { return w.ticket.Forwarded() }

func fail(writes []*Write, err error) {
	for _, w := range writes {
		w.Err = err
	}
}

// forward sends as many writes as fit a request to the active node, and leaves the rest undecided.
func (m *member) forward(writes []*Write) {
	if len(writes) == 0 {
		return
	}
	var request []byte
	for i, w := range writes {
		if len(request) >= replicated.FullBody {
			writes = writes[:i]
			break
		}
		request = w.forwarded().Append(request)
	}
	ctx, cancel := context.WithDeadline(context.Background(), writes[0].deadline)
	defer cancel()
	reply, err := m.node.Forward(ctx, request)
	var results []forward.Result
	if err == nil {
		results, err = forward.ParseResults(reply, len(writes))
	}
	switch {
	case errors.Is(err, replicated.ErrActive):
	case err != nil:
		fail(writes, fmt.Errorf("%w: %w", ErrCluster, err))
	default:
		for i, w := range writes {
			w.takeResult(results[i])
		}
	}
}

func (w *Write) forwarded() forward.Write {
	p, a := &w.Publication, &w.Acknowledgement
	if w.isPublication() {
		return forward.Write{Record: p.Record, To: p.To, Preview: p.Preview, FileTime: p.FileTime}
	}
	return forward.Write{Mailbox: a.Mailbox, Device: a.Device, Acks: a.Acks}
}

// Serve takes a standby's request. It must not block, so a goroutine does the work.
func (m *member) Serve(request []byte, ticket replicated.Ticket, reply func([]byte)) bool {
	if sent, ok := forward.ParseRetention(request); ok {
		return m.calls.spawn(func() { reply(m.serveRetention(sent, ticket)) })
	}
	sent, err := forward.ParseWrites(request)
	if err != nil || len(sent) > maxQueuedWrites {
		return false
	}
	deadline := time.Now().Add(replicated.WriteTimeout)
	return m.calls.spawn(func() { m.serveWrites(sent, ticket, deadline, reply) })
}

// serveWrites queues a standby's writes with the node's own.
func (m *member) serveWrites(sent []forward.Write, ticket replicated.Ticket, deadline time.Time, reply func([]byte)) {
	writes := make([]Write, len(sent))
	var open atomic.Int32
	open.Store(int32(len(writes)))
	done := func(*Write) {
		if open.Add(-1) == 0 {
			var results []byte
			for i := range writes {
				results = writes[i].result().Append(results)
			}
			reply(results)
		}
	}
	for i, s := range sent {
		w := &writes[i]
		*w = Write{
			Publication:     Publication{Record: s.Record, To: s.To, Preview: s.Preview, FileTime: s.FileTime},
			Acknowledgement: Acknowledgement{Mailbox: s.Mailbox, Device: s.Device, Acks: s.Acks},
			Done:            done, barrier: s.Record == nil && len(s.Acks) == 0, ticket: ticket, deadline: deadline,
		}
		w.Err = w.check()
		if w.Err == nil {
			m.projection.prepare(w)
		}
	}
	for i := range writes { // Only now, so that they share a commit.
		w := &writes[i]
		err := w.Err
		if err == nil {
			err = m.decider.queue.add(w)
		}
		if errors.Is(err, ErrClosed) {
			err = errNotDecided
		}
		if err != nil {
			w.Err = err
			done(w)
		}
	}
	m.decider.queue.leadApart()
}

func (w *Write) result() (r forward.Result) {
	switch {
	case w.Err == nil && w.isPublication():
		for _, outcome := range w.Outcomes {
			r.Values = append(r.Values, byte(outcome))
		}
		if slices.Contains(w.Outcomes, OverShare) {
			r.Code = forward.OverShare
		}
	case w.Err == nil:
		for _, result := range w.AckResults {
			r.Values = append(r.Values, byte(result))
		}
	case errors.Is(w.Err, errNotDecided):
		r.Code = forward.NotDecided
	case errors.Is(w.Err, ErrBusy):
		r.Code = forward.Busy
	case errors.Is(w.Err, ErrDisk):
		r.Code = forward.Disk
	default:
		r.Code = forward.Failed
	}
	return r
}

func (w *Write) takeResult(r forward.Result) {
	w.Outcomes, w.AckResults, w.Err = w.Outcomes[:0], w.AckResults[:0], nil
	done := r.Code == forward.Done || r.Code == forward.OverShare
	switch {
	case r.Code == forward.NotDecided:
		w.Err = errNotDecided
	case r.Code == forward.Busy:
		w.Err = ErrBusy
	case r.Code == forward.Disk:
		w.Err = fmt.Errorf("on the active node, %w", ErrDisk)
	case w.isPublication() && slices.ContainsFunc(r.Values, isNewerOutcome):
		w.Err = fmt.Errorf("%w: the active node is of a newer version, and its answer is unknown here", ErrCluster)
	case done && w.isPublication() && len(r.Values) == len(w.Publication.To):
		for _, value := range r.Values {
			w.Outcomes = append(w.Outcomes, Outcome(value))
		}
	case r.Code == forward.Done && !w.isPublication() && len(r.Values) == len(w.Acknowledgement.Acks):
		for _, value := range r.Values {
			w.AckResults = append(w.AckResults, qmail.AckResult(value))
		}
	default:
		w.Err = fmt.Errorf("%w: the write failed on the active node, whose log says why", ErrCluster)
	}
}

func isNewerOutcome(value byte) bool { return int(value) >= len(outcomeNames) }
