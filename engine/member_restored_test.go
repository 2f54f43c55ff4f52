package engine

import (
	"testing"

	"github.com/beacon/beacon/qmail"
)

// stopAsRestored leaves a member with one Tell as a restore would, and returns that Tell's cursor.
func (c *testCluster) stopAsRestored(n *node) qmail.Cursor {
	sent := n.send(bob, 1)
	cursor := n.want(ofBob, sent...).Next
	must(c.t, n.Engine.dir.changeIdentity(func(id *identity) { id.Cluster.Restored = true }))
	must(c.t, n.Close())
	return cursor
}

func (b *beacon) hasExpired(cursor qmail.Cursor) bool {
	b.t.Helper()
	var p Page
	must(b.t, b.Read(Query{Mailbox: bob, After: cursor}, &p))
	return p.CursorExpired
}

func TestRestoredMemberExpiresCursorsUnlessItCatchesUpBeforeItLeaves(t *testing.T) {
	for _, catchesUp := range []bool{false, true} {
		inCluster(t, Options{}, func(t *testing.T, c *testCluster, _, b, _ *node) {
			cursor := c.stopAsRestored(b)
			if catchesUp {
				b.open()
				must(t, b.Close())
			}
			alone := Options{FS: b.opts.FS}
			_, err := Leave("data", alone)
			must(t, err)
			equal(t, "the cursor's expiry", openIn(t, "data", alone).hasExpired(cursor), !catchesUp)
		})
	}
}

func TestClusterFoundedFromARestoredMemberExpiresCursors(t *testing.T) {
	inCluster(t, Options{}, func(t *testing.T, c *testCluster, _, b, _ *node) {
		cursor := c.stopAsRestored(b)
		other := &testCluster{t: t}
		equal(t, "the cursor's expiry", other.found(b.opts.FS).hasExpired(cursor), true)
	})
}
