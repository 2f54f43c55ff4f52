package member

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/engine/cluster/journal/model"
	"github.com/beacon/beacon/engine/internal/commit"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

// testCluster is members on a model journal. It needs a fake clock.
type testCluster struct {
	t       *testing.T
	journal model.Journal
	opts    engine.Options
	nodes   []*node
}

type node struct {
	*Beacon
	member   *member // Of its latest start.
	link     *model.Link
	failures chan error
}

// sizedDisk reports as much free space as a test says, and at first none of its own.
type sizedDisk struct {
	vfs.FS
	free atomic.Uint64
}

func newDisk() vfs.FS { return &sizedDisk{FS: vfs.NewMem()} }

func (d *sizedDisk) GetDiskUsage(path string) (vfs.DiskUsage, error) {
	if free := d.free.Load(); free > 0 {
		return vfs.DiskUsage{AvailBytes: free, TotalBytes: free}, nil
	}
	return d.FS.GetDiskUsage(path)
}

// inCluster runs a test on three members, of which the first is active.
func inCluster(t *testing.T, opts engine.Options, test func(t *testing.T, c *testCluster, a, b, d *node)) {
	InBubble(t, func(t *testing.T) {
		c := &testCluster{t: t, opts: opts}
		first := c.found(newDisk())
		test(t, c, first, c.join(newDisk()), c.join(newDisk()))
	})
}

// config gives a node a new link to the journal.
func (c *testCluster) config(n *node) journal.Config {
	n.link = c.journal.Link()
	n.failures = make(chan error, 1)
	return journal.Config{
		Stream: n.link, Cluster: "test", ID: fmt.Sprintf("%p", c), Node: fmt.Sprint("node", len(c.nodes)),
		OnFailure: func(err error) { n.failures <- err },
	}
}

func (c *testCluster) tryToFound(ctx context.Context, disk vfs.FS, progress func(done, total int64)) error {
	opts := c.opts
	opts.FS = disk
	opts.RAIDA = new(qmail.RAIDA(11))
	parts, err := engine.OpenParts("data", opts)
	Must(c.t, err)
	err = Found(ctx, parts, Founding{Journal: c.config(new(node)), Progress: progress})
	return errors.Join(err, parts.Close())
}

func (c *testCluster) found(disk vfs.FS) *node {
	Must(c.t, c.tryToFound(c.t.Context(), disk, nil))
	return c.join(disk)
}

func (c *testCluster) join(disk vfs.FS) *node {
	n := new(node)
	newJournal := Journal(c.config(n))
	opts := c.opts
	opts.FS = disk
	opts.Journal = func(parts *commit.Parts) commit.Journal {
		n.member = newJournal(parts).(*member)
		return n.member
	}
	n.Beacon = OpenIn(c.t, "data", opts)
	c.nodes = append(c.nodes, n)
	return n
}

// leave makes a stopped node's store a single beacon's, and returns what it was.
func (n *node) leave() Membership {
	parts, err := engine.OpenParts("data", engine.Options{FS: n.Opts.FS})
	Must(n.T, err)
	was, err := Leave(parts)
	Must(n.T, errors.Join(err, parts.Close()))
	return was
}

func (n *node) active() bool { return n.Stats().Cluster.Active }

func (n *node) try(r qmail.Record) error {
	_, err := n.Publish(ToBob(r))
	return err
}

// failsInTime checks that a write gets an error that is worth a retry, within 5 s.
func (n *node) failsInTime(p engine.Publication) {
	n.T.Helper()
	start := time.Now()
	_, err := n.Publish(p)
	WantErr(n.T, err, commit.ErrCluster)
	Below(n.T, "the time that the write took to fail", time.Since(start), 5*time.Second)
}

// wantEverywhere checks that all nodes come to list the records, under the same cursors.
func (c *testCluster) wantEverywhere(records ...qmail.Record) {
	c.t.Helper()
	time.Sleep(2 * time.Second)
	first := c.nodes[0].Want(OfBob, records...)
	for _, n := range c.nodes[1:] {
		Equal(c.t, "the last cursor", n.Want(OfBob, records...).Next, first.Next)
	}
}
