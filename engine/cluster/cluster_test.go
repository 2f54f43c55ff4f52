package cluster

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/internal/natstest"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

const testRAIDA qmail.RAIDA = 11

var alice, bob = qmail.Mailbox{Serial: 1}, qmail.Mailbox{Serial: 2}

// shared is the servers of the tests that stop none.
var shared *natstest.Cluster

var startShared = sync.OnceValue(func() (err error) {
	shared, err = natstest.Start(nil)
	return err
})

func TestMain(m *testing.M) {
	code := m.Run()
	if shared != nil {
		shared.Close()
	}
	os.Exit(code)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("the error is %v, want %v", err, want)
	}
}

func refused(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("the error is %v, want one with %q", err, words)
	}
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Since(start) > time.Minute {
			t.Fatal(err)
		}
	}
}

// named returns the options for a cluster of the test's own on the shared servers.
func named(t *testing.T) Options {
	t.Parallel()
	must(t, startShared())
	return Options{URLs: shared.URLs(), Name: rand.Text()}
}

func ownServers(t *testing.T, change func(*server.Options)) *natstest.Cluster {
	t.Parallel()
	servers, err := natstest.Start(change)
	must(t, err)
	t.Cleanup(servers.Close)
	return servers
}

func connect(t *testing.T, o Options) *Cluster {
	t.Helper()
	c, err := Connect(t.Context(), o)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func found(t *testing.T, o Options, dir string) (Founded, error) {
	return connect(t, o).Init(t.Context(), dir, engine.Options{RAIDA: new(testRAIDA)}, filepath.Join(dir, "coins"))
}

type node struct {
	*engine.Engine
	keys    *Keys
	cluster *Cluster
	dir     string
}

func join(t *testing.T, o Options, dir string) *node {
	t.Helper()
	return joinWithKeysIn(t, o, dir, filepath.Join(dir, "coins"))
}

func joinWithKeysIn(t *testing.T, o Options, dir, keysDir string) *node {
	t.Helper()
	c := connect(t, o)
	e, keys, err := c.Open(t.Context(), dir, engine.Options{}, Node{Name: dir, Version: "v1", KeysDir: keysDir})
	must(t, err)
	t.Cleanup(func() { must(t, e.Close()) })
	return &node{Engine: e, keys: keys, cluster: c, dir: dir}
}

func twoNodes(t *testing.T, o Options) (first, second *node) {
	dir := t.TempDir()
	_, err := found(t, o, dir)
	must(t, err)
	return join(t, o, dir), join(t, o, t.TempDir())
}

func threeNodes(t *testing.T, o Options) []*node {
	first, second := twoNodes(t, o)
	return []*node{first, second, join(t, o, t.TempDir())}
}

func newTell() engine.Publication {
	var guid qmail.GUID
	_, _ = rand.Read(guid[:])
	return engine.Publication{Record: qmail.SampleRecord(guid, alice, 1), To: []qmail.Mailbox{bob}}
}

// send delivers a Tell as a client does, which tries again after a status that is worth it.
func send(t *testing.T, e *engine.Engine) qmail.Record {
	t.Helper()
	tell := newTell()
	eventually(t, func() error {
		_, err := e.Publish(tell)
		return err
	})
	return tell.Record
}

func lists(t *testing.T, e *engine.Engine, q engine.Query, want ...qmail.Record) (p engine.Page) {
	t.Helper()
	q.Mailbox = bob
	eventually(t, func() error {
		if err := e.Read(q, &p); err != nil {
			return err
		}
		if p.CursorExpired || !slices.EqualFunc(p.Tells, want, func(t engine.Tell, r qmail.Record) bool { return bytes.Equal(t.Record, r) }) {
			return fmt.Errorf("it lists %d Tells, not these %d; cursor expired: %v", len(p.Tells), len(want), p.CursorExpired)
		}
		return nil
	})
	return p
}

func TestLosingAMachineLosesNoTellAndWithoutAQuorumNoneIsAccepted(t *testing.T) {
	servers := ownServers(t, nil)
	o := Options{URLs: servers.URLs(), Name: "lossy"}
	nodes := threeNodes(t, o)
	var sent []qmail.Record
	for _, n := range nodes {
		sent = append(sent, send(t, n.Engine))
	}
	cursor := lists(t, nodes[0].Engine, engine.Query{}, sent...).Next

	status, err := nodes[1].cluster.Status(t.Context())
	must(t, err)
	name := status.Replicas[slices.IndexFunc(status.Replicas, func(r Replica) bool { return r.Leader })].Server
	leader := slices.IndexFunc(servers.Servers[:], func(s *server.Server) bool { return s.Name() == name })
	active := max(0, slices.IndexFunc(nodes, func(n *node) bool { return n.Stats().Cluster.Active }))
	nodes[active].cluster.Close()
	servers.Stop(leader)
	nodes = slices.Delete(nodes, active, active+1)
	later := []qmail.Record{send(t, nodes[0].Engine), send(t, nodes[1].Engine)}
	for _, n := range nodes {
		lists(t, n.Engine, engine.Query{After: cursor}, later...)
	}

	servers.Stop((leader + 1) % 3)
	var refusals sync.WaitGroup
	for _, n := range nodes {
		refusals.Go(func() {
			eventually(t, n.keysAreBehind(true))
			preview := newTell()
			preview.Preview = true
			if _, err := n.Publish(preview); !errors.Is(err, engine.ErrCluster) {
				t.Errorf("without a quorum a preview got %v", err)
			}
		})
	}
	refusals.Wait()
	must(t, servers.Restart(leader))
	sent = append(slices.Concat(sent, later), send(t, nodes[0].Engine))
	lists(t, nodes[1].Engine, engine.Query{}, sent...)
	eventually(t, nodes[0].keysAreBehind(false))
}

func (n *node) keysAreBehind(want bool) func() error {
	return func() error {
		if n.keys.Behind() != want {
			return fmt.Errorf("Behind is %v", !want)
		}
		return nil
	}
}

func TestReleasedStoreBecomesAClusterWithItsCursorsAcksAndKeys(t *testing.T) {
	o, dir := named(t), t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("../testdata/format-1")))
	must(t, coins.IssueRange(filepath.Join(dir, "coins"), alice, 1500, func(m qmail.Mailbox) qmail.AN { return qmail.AN{byte(m.Serial), 1} }))
	old, err := engine.Open(t.Context(), dir, engine.Options{ReadOnly: true})
	must(t, err)
	before := enginetest.Held(t, old, bob)
	must(t, old.Close())

	founded, err := found(t, o, dir)
	must(t, err)
	joined := join(t, o, t.TempDir())
	after := enginetest.Held(t, joined.Engine, bob)
	if founded.Keys != 1500 || len(before) == 0 || !slices.EqualFunc(before, after, func(a, b engine.HeldTell) bool {
		return a.Cursor == b.Cursor && slices.Equal(a.AckedBy, b.AckedBy) && bytes.Equal(a.Record, b.Record)
	}) {
		t.Fatalf("with %d keys, the new node holds %v, want %v", founded.Keys, after, before)
	}
	must(t, joined.hasKey(qmail.Mailbox{Serial: 1500}, &qmail.AN{1500 % 256, 1}))

	_, err = found(t, o, dir)
	refused(t, err, "is in use")
	other := filepath.Join(t.TempDir(), "new")
	_, err = found(t, o, other)
	refused(t, err, "is in use")
	if _, err := os.Stat(other); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("a refused init made a store: Stat gives %v", err)
	}
	_, err = found(t, Options{URLs: o.URLs, Name: "another"}, dir)
	refused(t, err, "whose journal is still there")
	_, _, err = connect(t, o).Open(t.Context(), other, engine.Options{RAIDA: new(qmail.RAIDA(14))}, Node{})
	refused(t, err, "is RAIDA 11, not 14")
}

func (n *node) hasKey(m qmail.Mailbox, want *qmail.AN) error {
	var found *qmail.AN
	err := coins.Each(filepath.Join(n.dir, "coins"), func(issued qmail.Mailbox, an qmail.AN) error {
		if issued == m {
			found = &an
		}
		return nil
	})
	if err == nil && !bytes.Equal(valueOf(found), valueOf(want)) {
		return fmt.Errorf("%s has the key %x, want %x", m, valueOf(found), valueOf(want))
	}
	return err
}

func TestKeysReachEveryNodeAndOnlyOneOfTwoRivalChangesHolds(t *testing.T) {
	o := named(t)
	nodes := threeNodes(t, o)
	one, two := &qmail.AN{1}, &qmail.AN{2}
	change := func(n int, from, to *qmail.AN) error {
		return nodes[n].keys.Change(t.Context(), []coins.Change{{Mailbox: bob, From: from, To: to}})
	}
	for i, step := range [][2]*qmail.AN{{nil, one}, {one, two}, {two, nil}, {nil, one}} {
		must(t, change(i%3, step[0], step[1]))
		must(t, nodes[i%3].hasKey(bob, step[1]))
		must(t, change((i+1)%3, step[0], step[1])) // As a repeated command would.
		eventually(t, func() error { return nodes[(i+2)%3].hasKey(bob, step[1]) })
	}
	if taken, changed := change(1, nil, two), change(2, two, nil); !errors.Is(taken, coins.ErrIssued) || !errors.Is(changed, coins.ErrChanged) {
		t.Fatalf("rival changes got %v and %v", taken, changed)
	}
	restored := t.TempDir()
	must(t, coins.Apply(filepath.Join(restored, "coins"), []coins.Change{{Mailbox: alice, To: two}, {Mailbox: bob, To: two}}))
	late := join(t, o, restored)
	must(t, errors.Join(late.hasKey(bob, one), late.hasKey(alice, nil)))
}

func TestNodeWithoutAKeysDirCopiesNoKeyAndCanStillChangeThem(t *testing.T) {
	o, dir := named(t), t.TempDir()
	_, err := found(t, o, dir)
	must(t, err)
	e, keys, err := connect(t, o).Open(t.Context(), dir, engine.Options{}, Node{Name: "bare"})
	must(t, err)
	t.Cleanup(func() { must(t, e.Close()) })

	key := &qmail.AN{1}
	must(t, keys.Change(t.Context(), []coins.Change{{Mailbox: bob, To: key}}))
	must(t, join(t, o, t.TempDir()).hasKey(bob, key))
	if _, err := os.Stat(filepath.Join(dir, "coins")); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("the node has a coin folder: Stat gives %v", err)
	}
}

func TestInterruptedInitIsFinishedAndALostJournalIsFoundedAgain(t *testing.T) {
	o, dir := named(t), t.TempDir()
	single, err := engine.Open(t.Context(), dir, engine.Options{RAIDA: new(testRAIDA)})
	must(t, err)
	sent := []qmail.Record{send(t, single)}
	must(t, single.Close())
	c := connect(t, o)
	must(t, c.streamWithID("abandoned").create(t.Context()))
	ctx, interrupt := context.WithCancel(t.Context())
	pieces := 0
	_, err = c.Init(ctx, dir, engine.Options{OnReplay: func(_, _ int64) {
		pieces++
		if pieces == 2 {
			interrupt()
		}
	}}, "")
	refused(t, err, "canceled")
	first, err := found(t, o, dir)
	must(t, err)
	if !first.Resumed {
		t.Fatal("it did not go on with the same journal")
	}

	survivor, other := join(t, o, dir), join(t, o, t.TempDir())
	sent = append(sent, send(t, other.Engine))
	cursor := lists(t, survivor.Engine, engine.Query{}, sent...).Next
	must(t, other.Close())
	must(t, c.streamWithID(first.Journal).remove(t.Context()))
	eventually(t, func() error {
		if survivor.Stats().Cluster.Active {
			return errors.New("a node is active without a journal")
		}
		return nil
	})
	if status, err := c.Status(t.Context()); err != nil || !slices.Contains(status.Problems, journal.ErrGone.Error()) {
		t.Fatalf("the status is %v, %v", status, err)
	}
	must(t, survivor.Close())
	again, err := found(t, o, dir)
	must(t, err)
	if again.Journal == first.Journal {
		t.Fatal("a journal's id was used again")
	}
	other = join(t, o, other.dir)
	lists(t, other.Engine, engine.Query{After: cursor}, send(t, other.Engine))
}

func TestStreamFencesReadsAndPurges(t *testing.T) {
	s := connect(t, named(t)).streamWithID("one")
	ctx := t.Context()
	must(t, s.create(ctx))
	for after := range journal.Seq(5) {
		eventually(t, func() error { return s.Append(ctx, after, bytes.Repeat([]byte{byte(after)}, 1<<20-1024)) })
	}
	for _, after := range []journal.Seq{0, 4, 6} {
		if s.Append(ctx, after, nil) == nil {
			t.Fatalf("an entry was appended after sequence %d of 5", after)
		}
	}
	refused(t, s.cluster.streamWithID("two").create(ctx), "is in use")
	must(t, s.Purge(ctx, 3))
	eventually(t, func() error {
		first, last, err := s.Bounds(ctx)
		found, readErr := s.Read(ctx, 1, 2)
		if first != 3 || last != 5 || len(found) != 2 || found[0].Seq != 3 || found[1].Data[0] != 3 {
			return fmt.Errorf("sequences %d to %d, and %d read: %w", first, last, len(found), errors.Join(err, readErr))
		}
		return nil
	})
	if found, err := s.Read(ctx, 6, 10); len(found) > 0 || err != nil {
		t.Fatalf("past the end there are %d entries: %v", len(found), err)
	}
	if _, err := s.Ask(ctx, 1, nil); !errors.Is(err, journal.ErrNotTaken) {
		t.Fatalf("a node that is not there: %v", err)
	}
}
