package journal_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/cluster/journal/model"
	"github.com/beacon/beacon/internal/bubble"
	"github.com/beacon/beacon/log"
)

// failover is long enough for a standby to notice a silence and claim the journal.
const failover = 4 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("the error is %v, want %v", got, want)
	}
}

func wantErrText(t *testing.T, got error, words string) {
	t.Helper()
	if got == nil || !strings.Contains(got.Error(), words) {
		t.Fatalf("the error is %v, want one with %q", got, words)
	}
}

func timeout(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func piece(start log.Offset, text string) log.Piece {
	return log.Piece{Start: start, End: start + log.Offset(len(text)), Data: []byte(text)}
}

// source is a log that consists of the given pieces, for Found.
func source(pieces ...log.Piece) journal.Source {
	return func(from log.Offset, visit func(log.Piece) error) error {
		for _, p := range pieces {
			if p.Start < from {
				continue
			}
			if err := visit(p); err != nil {
				return err
			}
		}
		return nil
	}
}

// request is a forwarded request that a replica has taken.
type request struct {
	body   []byte
	ticket journal.Ticket
	reply  func([]byte)
}

// replica is a journal.ServedLog whose log is plain text. Bytes that it never had are dots.
type replica struct {
	requests      chan request
	activations   atomic.Int32
	leaseExpiries atomic.Int32

	mu       sync.Mutex
	log      []byte
	report   journal.Report
	applyErr error
}

func newReplica(text string) *replica {
	return &replica{log: []byte(text), requests: make(chan request, 16)}
}

func (r *replica) text() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return string(r.log)
}

func (r *replica) locked(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *replica) setFitness(f journal.Fitness) { r.locked(func() { r.report.Fitness = f }) }
func (r *replica) keepFrom(base log.Offset)     { r.locked(func() { r.report.Keep = base }) }
func (r *replica) failWith(err error)           { r.locked(func() { r.applyErr = err }) }

func (r *replica) End() log.Offset { return log.Offset(len(r.text())) }

func (r *replica) Matches(e journal.Entry) (bool, error) {
	return bytes.HasPrefix(e.Data, []byte(r.text()[e.Start:])), nil
}

func (r *replica) Apply(entries []journal.Entry) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.applyErr != nil {
		return r.applyErr
	}
	for _, e := range entries {
		for len(r.log) < int(e.Start) {
			r.log = append(r.log, '.')
		}
		if int(e.End) > len(r.log) {
			r.log = append(r.log[:e.Start], e.Data...)
		}
	}
	return nil
}

func (r *replica) BetweenCommits(do func()) { do() }

func (r *replica) Activate()     { r.activations.Add(1) }
func (r *replica) LeaseExpired() { r.leaseExpiries.Add(1) }

func (r *replica) Serve(body []byte, ticket journal.Ticket, reply func([]byte)) bool {
	r.requests <- request{body, ticket, reply}
	return true
}

func (r *replica) Report() journal.Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.report
}

// link is a model.Link that lets a test deliver to its node by hand, and change single calls.
type link struct {
	*model.Link
	inbox journal.Inbox

	appendsFail    atomic.Bool // Each append takes effect, and is then reported as refused.
	appendsAreLost atomic.Bool
	replicaEnd     atomic.Uint64 // Unless it is zero, reads find nothing after this sequence.
	lastRequest    atomic.Pointer[[]byte]
}

func (l *link) Listen(id journal.NodeID, inbox journal.Inbox) (func(), error) {
	l.inbox = inbox
	return l.Link.Listen(id, inbox)
}

func (l *link) Append(ctx context.Context, after journal.Seq, entry []byte) error {
	if l.appendsAreLost.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	err := l.Link.Append(ctx, after, entry)
	if err == nil && l.appendsFail.Load() {
		return errors.New("refused")
	}
	return err
}

func (l *link) Read(ctx context.Context, from journal.Seq, limit int) ([]journal.Message, error) {
	found, err := l.Link.Read(ctx, from, limit)
	end := journal.Seq(l.replicaEnd.Load())
	if end != 0 && from > end {
		return nil, err
	}
	return found, err
}

func (l *link) Ask(ctx context.Context, id journal.NodeID, request []byte) ([]byte, error) {
	l.lastRequest.Store(&request)
	return l.Link.Ask(ctx, id, request)
}

// logbook collects what a node logs.
type logbook struct {
	mu    sync.Mutex
	lines strings.Builder
}

func (b *logbook) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.lines.Write(line)
}

func (b *logbook) count(words string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.lines.String(), words)
}

type node struct {
	*journal.Node
	t       *testing.T
	replica *replica
	link    *link
	logged  logbook

	failures chan error
	keys     keyCopy
}

func (n *node) download(ctx context.Context, sameJournal bool) error {
	return n.Download(ctx, n.replica, sameJournal, func(_, _ int64) {})
}

// tryCommit appends text to the log, as the active node does.
func (n *node) tryCommit(text string) error {
	p := piece(n.replica.End(), text)
	return n.Append(timeout(n.t, journal.WriteTimeout), p, func() error {
		return n.replica.Apply([]journal.Entry{{Piece: p}})
	})
}

func (n *node) commit(texts ...string) {
	n.t.Helper()
	for _, text := range texts {
		must(n.t, n.tryCommit(text))
	}
}

// cluster is nodes on one model journal. It needs a fake clock.
type cluster struct {
	t       *testing.T
	journal model.Journal
	nodes   []*node
}

// onJournal runs a test on a fake clock, with a journal that is not founded yet.
func onJournal(t *testing.T, test func(t *testing.T, c *cluster)) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) { test(t, &cluster{t: t}) })
}

// withTwoNodes runs a test on a fake clock, with an empty log on two nodes.
func withTwoNodes(t *testing.T, test func(t *testing.T, c *cluster, active, standby *node)) {
	t.Helper()
	onJournal(t, func(t *testing.T, c *cluster) {
		c.found()
		active := c.join()
		standby := c.join()
		time.Sleep(journal.NoteInterval) // They hear of each other.
		test(t, c, active, standby)
	})
}

func (c *cluster) found(pieces ...log.Piece) {
	c.t.Helper()
	must(c.t, journal.Found(c.t.Context(), c.journal.Link(), source(pieces...), journal.KeyState{}))
}

// newNode returns a node that has the given log, and has yet to download.
func (c *cluster) newNode(text string) *node {
	n := &node{
		t:        c.t,
		replica:  newReplica(text),
		link:     &link{Link: c.journal.Link()},
		failures: make(chan error, 16),
	}
	config := journal.Config{
		Stream:    n.link,
		Node:      fmt.Sprint("node", len(c.nodes)),
		Version:   "v1",
		OnFailure: func(err error) { n.failures <- err },
		Keys:      &n.keys,
	}
	n.Node = journal.New(config, slog.New(slog.NewTextHandler(&n.logged, nil)))
	c.t.Cleanup(n.Stop)
	return n
}

// join starts a node with an empty log.
func (c *cluster) join() *node {
	c.t.Helper()
	n := c.newNode("")
	must(c.t, n.download(timeout(c.t, time.Minute), false))
	must(c.t, n.Start(timeout(c.t, time.Minute), n.replica))
	c.nodes = append(c.nodes, n)
	return n
}

func (c *cluster) first() journal.Seq {
	first, _ := c.journal.Bounds()
	return first
}

func (c *cluster) last() journal.Seq {
	_, last := c.journal.Bounds()
	return last
}

func (c *cluster) message(seq journal.Seq) journal.Message {
	m := journal.Message{Seq: seq}
	c.journal.Harm(func(entries [][]byte) [][]byte {
		m.Data = slices.Clone(entries[seq-1])
		return entries
	})
	return m
}

func (c *cluster) entry(seq journal.Seq) journal.Entry {
	c.t.Helper()
	e, err := journal.Decode(c.message(seq))
	must(c.t, err)
	return e
}

// replace puts other bytes at a sequence. Nil hides the entry.
func (c *cluster) replace(seq journal.Seq, data []byte) {
	c.journal.Harm(func(entries [][]byte) [][]byte {
		entries[seq-1] = data
		return entries
	})
}

// truncate makes the journal lose all entries after a sequence.
func (c *cluster) truncate(last journal.Seq) {
	c.journal.Harm(func(entries [][]byte) [][]byte { return entries[:last] })
}

// wantActive checks which nodes believe that they are active.
func (c *cluster) wantActive(want ...*node) {
	c.t.Helper()
	for i, n := range c.nodes {
		equal(c.t, fmt.Sprintf("node%d is active", i), n.Active(), slices.Contains(want, n))
	}
}

// wantLogs gives the nodes time to catch up, and checks that they all have the same text.
func (c *cluster) wantLogs(text string) {
	c.t.Helper()
	time.Sleep(3 * time.Second)
	for i, n := range c.nodes {
		equal(c.t, fmt.Sprintf("the log of node%d", i), n.replica.text(), text)
	}
}
