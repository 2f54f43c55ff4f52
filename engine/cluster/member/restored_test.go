package member

import (
	"testing"

	"github.com/beacon/beacon/engine"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

// stopAsRestored leaves a member with one Tell as a restore would, and returns that Tell's cursor.
func (c *testCluster) stopAsRestored(n *node) qmail.Cursor {
	sent := n.Send(Bob, 1)
	cursor := n.Want(OfBob, sent...).Next
	Must(c.t, n.member.parts.Dir.ChangeMembership(func(m *Membership) { m.Restored = true }))
	Must(c.t, n.Close())
	return cursor
}

func hasExpired(b *Beacon, cursor qmail.Cursor) bool {
	b.T.Helper()
	var p engine.Page
	Must(b.T, b.Read(engine.Query{Mailbox: Bob, After: cursor}, &p))
	return p.CursorExpired
}

func TestRestoredMemberExpiresCursorsUnlessItCatchesUpBeforeItLeaves(t *testing.T) {
	for _, catchesUp := range []bool{false, true} {
		inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, _, b, _ *node) {
			cursor := c.stopAsRestored(b)
			if catchesUp {
				b.Open()
				Must(t, b.Close())
			}
			alone := engine.Options{FS: b.Opts.FS}
			b.leave()
			Equal(t, "the cursor's expiry", hasExpired(OpenIn(t, "data", alone), cursor), !catchesUp)
		})
	}
}

func TestClusterFoundedFromARestoredMemberExpiresCursors(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, _, b, _ *node) {
		cursor := c.stopAsRestored(b)
		other := &testCluster{t: t}
		Equal(t, "the cursor's expiry", hasExpired(other.found(b.Opts.FS).Beacon, cursor), true)
	})
}
