package engine

import (
	"os"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/beacon/beacon/qmail"
)

func TestPreviewCountsWhatASetRetentionThenExpiresAtOnce(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := openInMemory(t, Options{ReapInterval: day})
		replaced := b.send(bob, 3)[0]
		b.send(carol, 1)
		time.Sleep(2 * time.Hour)
		kept := []qmail.Record{b.publish(Edited, edited(replaced), bob), b.send(bob, 1)[0]}
		b.send(alice, 1)
		oldest := b.Stats().OldestTellAge

		preview, err := b.PreviewRetention(t.Context(), time.Hour)
		must(t, err)
		equal(t, "the preview", preview, RetentionPreview{Expiring: 3, Mailboxes: 2, Kept: 3})
		equal(t, "the oldest Tell's age after it", b.Stats().OldestTellAge, oldest)
		equal(t, "the retention after it", b.Retention(), DefaultRetention)

		must(t, b.SetRetention(time.Hour))
		time.Sleep(time.Second)
		b.want(ofBob, kept...)
	})
}

func TestHorizonFoundBeforeTheRetentionGrewExpiresNothing(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := openInMemory(t, Options{Retention: time.Minute, ManualUpkeep: true})
		sent := b.send(bob, 1)
		foundUnder := b.projection.view.Load().retention
		horizon := b.events.End()
		must(t, b.SetRetention(day))
		must(t, b.upkeep.expire(horizon, foundUnder))
		b.want(ofBob, sent...)
	})
}

// The saved store was last given an hour, which its release kept to only if the start repeated it.
func TestUpgradeKeepsTheRetentionThatTheReleaseWouldHave(t *testing.T) {
	saved := func(t *testing.T) string {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS("testdata/format-2")))
		return dir
	}
	for name, c := range map[string]struct{ first, second, want time.Duration }{
		"repeated":            {time.Hour, 0, time.Hour},
		"left out":            {0, 0, DefaultRetention},
		"left out, then back": {0, time.Hour, DefaultRetention},
		"another short one":   {2 * time.Hour, 0, DefaultRetention},
	} {
		t.Run(name, func(t *testing.T) {
			b := openIn(t, saved(t), Options{Retention: c.first})
			must(t, b.Upkeep())
			equal(t, "the retention", b.Retention(), c.want)
			b.opts.Retention = c.second
			b.restart()
			equal(t, "the retention after a restart", b.Retention(), c.want)
		})
	}
	t.Run("a verb came first", func(t *testing.T) {
		b := openIn(t, saved(t), Options{ManualUpkeep: true})
		b.opts.Retention = time.Hour
		b.restart()
		equal(t, "the retention", b.Retention(), time.Hour)
	})
	t.Run("made a cluster", func(t *testing.T) {
		disk := vfs.NewMem()
		_, err := vfs.Clone(vfs.Default, disk, "testdata/format-2", "data")
		must(t, err)
		inBubble(t, func(t *testing.T) {
			c := &testCluster{t: t}
			equal(t, "the retention", c.found(disk).Retention(), DefaultRetention)
		})
	})
}

func (c *testCluster) wantRetention(want time.Duration) {
	c.t.Helper()
	time.Sleep(2 * time.Second)
	for _, n := range c.nodes {
		equal(c.t, "the retention", n.Retention(), want)
	}
}

func TestMistypedNodeThatStartsFirstErasesNothing(t *testing.T) {
	inCluster(t, Options{ReapInterval: time.Second}, func(t *testing.T, c *testCluster, a, b, d *node) {
		sent := a.send(bob, 1)
		time.Sleep(2 * time.Minute)
		for _, n := range c.nodes {
			must(t, n.Close())
		}
		d.opts.Retention = time.Minute
		d.open()
		time.Sleep(time.Minute)
		a.open()
		b.open()
		c.wantRetention(DefaultRetention)
		c.wantEverywhere(sent...)
	})
}

func TestAnyNodeChangesTheClustersOneRetention(t *testing.T) {
	inCluster(t, Options{Retention: time.Minute, ReapInterval: time.Second}, func(t *testing.T, c *testCluster, a, b, d *node) {
		c.wantRetention(time.Minute)
		sent := a.send(bob, 1)
		b.opts.Retention = time.Hour
		b.restart()
		must(t, b.Close())
		a.restart()
		time.Sleep(5 * time.Minute)
		b.opts.Retention = 0
		b.open()
		c.wantRetention(time.Hour)
		c.wantEverywhere(sent...)

		equal(t, "the node that shortens it is active", b.active(), false)
		must(t, b.SetRetention(2*time.Minute))
		c.wantRetention(2 * time.Minute)
		c.wantEverywhere()

		d.link.Cut.Store(true)
		wantErr(t, d.SetRetention(day), ErrCluster)
		d.link.Cut.Store(false)
		c.wantRetention(2 * time.Minute)
	})
}
