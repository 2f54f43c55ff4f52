package member

import (
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/internal/commit"
	. "github.com/beacon/beacon/engine/internal/enginetest"
)

func (c *testCluster) wantRetention(want time.Duration) {
	c.t.Helper()
	time.Sleep(2 * time.Second)
	for _, n := range c.nodes {
		Equal(c.t, "the retention", n.Retention(), want)
	}
}

func TestMistypedNodeThatStartsFirstErasesNothing(t *testing.T) {
	inCluster(t, engine.Options{ReapInterval: time.Second}, func(t *testing.T, c *testCluster, a, b, d *node) {
		sent := a.Send(Bob, 1)
		time.Sleep(2 * time.Minute)
		for _, n := range c.nodes {
			Must(t, n.Close())
		}
		d.Opts.Retention = time.Minute
		d.Open()
		time.Sleep(time.Minute)
		a.Open()
		b.Open()
		c.wantRetention(engine.DefaultRetention)
		c.wantEverywhere(sent...)
	})
}

func TestAnyNodeChangesTheClustersOneRetention(t *testing.T) {
	inCluster(t, engine.Options{Retention: time.Minute, ReapInterval: time.Second}, func(t *testing.T, c *testCluster, a, b, d *node) {
		c.wantRetention(time.Minute)
		sent := a.Send(Bob, 1)
		b.Opts.Retention = time.Hour
		b.Restart()
		Must(t, b.Close())
		a.Restart()
		time.Sleep(5 * time.Minute)
		b.Opts.Retention = 0
		b.Open()
		c.wantRetention(time.Hour)
		c.wantEverywhere(sent...)

		Equal(t, "the node that shortens it is active", b.active(), false)
		Must(t, b.SetRetention(2*time.Minute))
		c.wantRetention(2 * time.Minute)
		c.wantEverywhere()

		d.link.Cut.Store(true)
		WantErr(t, d.SetRetention(Day), commit.ErrCluster)
		d.link.Cut.Store(false)
		c.wantRetention(2 * time.Minute)
	})
}

// The saved store was last given an hour, which its release kept to only if the start repeated it.
func TestClusterFoundedFromAnUpgradedStoreKeepsTheRetentionThatTheReleaseWouldHave(t *testing.T) {
	disk := vfs.NewMem()
	_, err := vfs.Clone(vfs.Default, disk, "../../testdata/format-2", "data")
	Must(t, err)
	InBubble(t, func(t *testing.T) {
		c := &testCluster{t: t}
		Equal(t, "the retention", c.found(disk).Retention(), engine.DefaultRetention)
	})
}
