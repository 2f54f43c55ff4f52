package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	replicated "github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/log"
)

// ErrCluster is wrapped by the errors of a member that cannot reach its cluster, or cannot speak for
// it. The request is worth another try, on any node. A write that got it may still take effect.
var ErrCluster = errors.New("the cluster is unavailable here")

// maxSegmentAge is when a quiet cluster begins a segment anyway. The journal is purged by whole
// segments, and gets a heartbeat each second.
const maxSegmentAge = 24 * time.Hour

// member is the journal of a node in a cluster. While the node is active it puts each batch into the
// replicated journal before the log. As a standby it forwards writes, and applies what others decide.
type member struct {
	*space
	opts       *Options
	dir        *directory
	events     *eventLog
	node       *replicated.Node
	clock      *runningClock
	projection *projection
	decider    *decider
	retention  *retention
	watches    *watches
	calls      *calls

	// These are guarded by the decider's lock.
	mirror   *log.Mirror
	applied  Offset
	deadline time.Time // For the next commit, if it is of writes.
	header   []byte
	pieces   []log.Piece

	pending []*Write // Belongs to the queue's leader.
	keep    atomic.Pointer[keptSegment]
	begun   atomic.Int64 // The running time at which this node last saw a segment begin.
}

// keptSegment is the segment that holds a horizon.
type keptSegment struct{ horizon, base Offset }

// newMember takes the place of the engine's journal.
func newMember(e *Engine) *member {
	m := &member{
		space: e.space, opts: e.opts, dir: e.dir, events: e.events, node: replicated.New(*e.opts.Journal, e.opts.Logger),
		clock: e.clock, projection: e.projection, decider: e.decider, retention: e.retention, watches: e.watches, calls: e.calls,
	}
	e.decider.journal, e.decider.queue.commit = m, m.commitWrites
	return m
}

// start returns once the node has caught up with the cluster.
func (m *member) start(ctx context.Context) error {
	m.applied = m.events.End()
	m.begun.Store(int64(m.clock.now()))
	return m.node.Start(ctx, m)
}

// decides reports whether this engine is the one that decides. A nil member does.
func (m *member) decides() bool { return m == nil || m.node.Active() }

func (m *member) next() Offset {
	if m.segmentIsOld() {
		m.mirror.Seal()
	}
	return m.mirror.Next()
}

func (m *member) seal() Offset {
	m.mirror.Seal()
	return m.events.End()
}

func (m *member) append(b *batch) error {
	m.header = b.appendHeader(m.header[:0], m.dir.owner)
	piece, err := m.mirror.Cut(&b.events, m.header)
	if err != nil {
		return err
	}
	return m.commit(piece, func() error { return m.store(piece) })
}

func (m *member) commit(s log.Piece, store func() error) error {
	deadline := m.deadline
	if m.deadline = (time.Time{}); deadline.IsZero() {
		deadline = time.Now().Add(replicated.WriteTimeout)
	}
	if err := m.damage(); err != nil {
		return err
	}
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	switch err := m.node.Commit(ctx, s, store); {
	case errors.Is(err, replicated.ErrStandby):
		return fmt.Errorf("%w, and changed nothing: run this on the active node (%s), which beacon cluster status shows", err, m.node.ActiveName())
	case err != nil && !errors.Is(err, ErrDisk):
		return fmt.Errorf("%w: %w", ErrCluster, err)
	default:
		return err
	}
}

// store makes committed pieces durable in the node's own log.
func (m *member) store(pieces ...log.Piece) error {
	if err := m.mirror.Append(pieces...); err != nil {
		m.noteFailure(err)
		return fmt.Errorf("%w: %w", ErrDisk, err)
	}
	m.applied = pieces[len(pieces)-1].End
	m.noteAppend(m.applied)
	if slices.ContainsFunc(pieces, log.Piece.BeginsSegment) {
		m.begun.Store(int64(m.clock.now()))
	}
	return nil
}

// segmentIsOld is false for a nil member.
func (m *member) segmentIsOld() bool {
	return m != nil && m.clock.now()-time.Duration(m.begun.Load()) >= maxSegmentAge
}

// Activate begins an epoch. Running time goes on from the last event, so an outage only keeps Tells longer.
func (m *member) Activate() {
	m.decider.mu.Lock()
	defer m.decider.mu.Unlock()
	m.mirror.NewEpoch()
	d := m.projection.begin()
	defer m.projection.end()
	m.clock.resume(d.state.running)
}

// LeaseExpired ends the parked polls, which then fail, so that their clients go to another node.
func (m *member) LeaseExpired() { m.watches.endUntil(never) }

func (m *member) Report() replicated.Report {
	r := replicated.Report{Keep: replicated.Offset(m.keptBase()), Quota: m.opts.MaxTellsPerMailbox, Retention: m.retention.current()}
	switch {
	case m.damage() != nil:
		r.Fitness = replicated.Broken
	case m.trouble() != nil || m.projection.failure() != nil:
		r.Fitness = replicated.Strained
	}
	return r
}

// keptBase is the base of the horizon's segment.
func (m *member) keptBase() Offset {
	horizon := m.projection.horizon()
	if kept := m.keep.Load(); kept != nil && kept.horizon == horizon {
		return kept.base
	}
	base := m.events.baseOf(horizon)
	m.keep.Store(&keptSegment{horizon, base})
	return base
}

func (l *eventLog) baseOf(at Offset) (base Offset) {
	for _, s := range l.Segments() {
		if s.Base <= at {
			base = s.Base
		}
	}
	return base
}

var (
	errMemberDamaged = fmt.Errorf("%w: this node's log is damaged; stop it, empty its data directory and start it again", ErrCluster)
	errOutOfTouch    = fmt.Errorf("%w: this node has been out of touch with the journal for over %v", ErrCluster, replicated.LeaseDuration)
)

// damage is an error once the node has met any. The others have the records, so it skips none.
func (m *member) damage() error {
	if m.dir.damaged.Load() {
		return errMemberDamaged
	}
	return nil
}

// ClusterStats describe a member and what it knows of the others.
type ClusterStats struct {
	Name, Node       string
	Active           bool
	Nodes            int           // That it hears, itself included.
	SettingsDiffer   bool          // One of them has another quota.
	Lag              uint64        // Entries that another node has and it lacks.
	Silence          time.Duration // Since it last knew that it had all that was committed.
	Replicas         int           // Of the journal.
	CurrentReplicas  int
	Claims, Forwards uint64 // Times that it became active; batches that it had the active node decide.
	JournalFaults    uint64 // Times that it found a replica to lack an entry, or to have one garbled.
}

// report does nothing for a nil member.
func (m *member) report(s *Stats) {
	if m == nil {
		return
	}
	status, config := m.node.Status(), m.opts.Journal
	c := &ClusterStats{
		Name: config.Cluster, Node: status.Name, Active: status.Active, Nodes: 1 + len(status.Peers), Silence: status.Silence,
		Claims: status.Claims, Forwards: status.Forwards, JournalFaults: status.Faults,
	}
	for _, peer := range status.Peers {
		c.Lag = max(c.Lag, uint64(max(peer.Seq, status.Seq)-status.Seq))
		c.SettingsDiffer = c.SettingsDiffer || peer.Quota != status.Quota
	}
	if config.Replicas != nil {
		c.CurrentReplicas, c.Replicas = config.Replicas()
	}
	switch s.Cluster = c; {
	case m.damage() != nil:
		s.Refusal = m.damage()
	case !status.InTouch && status.Trouble != nil:
		s.Refusal = fmt.Errorf("%w: %w", errOutOfTouch, status.Trouble)
	case !status.InTouch:
		s.Refusal = errOutOfTouch
	case s.Refusal == nil && config.Trouble != nil:
		s.Refusal = config.Trouble()
	}
}
