// Package member makes a store one node of a cluster. It is the store's commit.Journal, and the
// journal.ServedLog of the store's journal.Node, so it stands between the two and knows nothing of NATS.
//
// Every node keeps the same log, byte for byte, and one node at a time is active:
//
//   - The active node decides writes as a single beacon does. Its Append puts each batch on a quorum
//     of the journal before it goes into the node's own log (this file).
//   - A standby forwards its writes to the active node (route.go), which serves them with its own
//     (serve.go), and the operator's changes too (operator.go). It applies what others have decided
//     by the same steps as a commit (follow.go).
//   - Any node serves reads, as long as it can answer for them (fresh.go).
//
// # Invariants
//
//   - A node's log holds only what the journal has committed. A write is answered only after it is in
//     both, and visible on the node that answers.
//   - A node may have been replaced without knowing it. So even a batch that adds no event, such as a
//     refused Tell or a preview, is confirmed before it is answered.
//   - A write is decided only under the generation of keys under which it was checked.
//   - Each claim begins a new epoch. A journal that has lost its end may give the same offsets to other
//     events, and the epoch keeps a cursor of the lost history from passing for one of the new.
//   - A write is tried again, here or elsewhere, only while it is certain that no node has decided it.
//     A forwarded one is never sent on: only the standby that forwarded it knows whether its client still waits.
//   - A node whose log is damaged serves nothing, since the others have what it would skip.
package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/commit"
	"github.com/beacon/beacon/engine/internal/datadir"
)

// Journal returns the value of engine.Options.Journal that makes a store a member.
func Journal(config journal.Config) commit.NewJournal {
	return func(parts *commit.Parts) commit.Journal {
		return &member{config: config, parts: parts, node: journal.New(config, parts.Config.Logger)}
	}
}

type member struct {
	config journal.Config
	parts  *commit.Parts
	node   *journal.Node

	// The commit lock guards these, once the node has started.
	mirror *event.Mirror // The only writer of the log.
	stored event.Offset  // The end of what is durable and applied.
	header []byte        // Scratch memory of Append.

	pending []*commit.Write // Scratch memory of the queue's leader.

	segmentBegan   atomic.Int64 // The running time at which this node last saw a segment begin.
	grownAtSegment atomic.Int64 // What Node.Grown said then.
	diskWasLow     atomic.Bool
	kept           atomic.Pointer[keptSegment]
}

// Start returns once the node has caught up with the cluster.
func (m *member) Start(ctx context.Context) error {
	m.stored = m.parts.Log.End()
	m.noteNewSegment()
	return m.node.Start(ctx, servedLog{m})
}

// Stop hands the journal over, if the node is active.
func (m *member) Stop() { m.node.Stop() }

func (m *member) Next() event.Offset {
	if m.WantsNewSegment() {
		m.mirror.Seal()
	}
	return m.mirror.Next()
}

func (m *member) Seal() { m.mirror.Seal() }

func (m *member) TakesSharedPurges() bool { return m.node.AllTakeBulkChanges() }

// Append is where a cluster's events become durable: first on a quorum, and then in the node's own log.
// They travel as a piece, which is the bytes that they add to a segment.
func (m *member) Append(b *commit.Batch) error {
	m.header = b.AppendHeader(m.header[:0])
	piece, err := m.mirror.MakePiece(&b.Events, m.header)
	if err != nil {
		return err
	}
	return m.replicate(b, func(ctx context.Context) error {
		return m.node.Append(ctx, piece, func() error { return m.store(piece) })
	})
}

// confirm proves that the node is still active, for a batch that has no event.
func (m *member) confirm(b *commit.Batch) error { return m.replicate(b, m.node.Confirm) }

// replicate has the journal do its part for a batch, by the batch's deadline.
func (m *member) replicate(b *commit.Batch, do func(context.Context) error) error {
	if err := m.checkDamage(); err != nil {
		return err
	}
	deadline := b.Deadline
	if deadline.IsZero() {
		deadline = time.Now().Add(journal.WriteTimeout)
	}
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()

	err := do(ctx)
	switch {
	case err == nil, errors.Is(err, datadir.ErrDisk):
		return err
	case errors.Is(err, journal.ErrStandby):
		return commit.ErrStandby
	default:
		return unavailable(err)
	}
}

// store makes committed pieces durable in the node's own log.
func (m *member) store(pieces ...event.Piece) error {
	space := m.parts.Dir.Space
	err := space.RetryOnReserve(func() error { return m.mirror.Append(pieces...) })
	if err != nil {
		return space.NoteFailure(err)
	}
	m.stored = pieces[len(pieces)-1].End
	space.NoteAppend(m.stored)
	if slices.ContainsFunc(pieces, event.Piece.BeginsSegment) {
		m.noteNewSegment()
	}
	return nil
}

func unavailable(cause error) error { return fmt.Errorf("%w: %w", commit.ErrCluster, cause) }
