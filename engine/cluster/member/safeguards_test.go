package member

import (
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/internal/commit"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

func TestStandbyThatGetsAnAckAndItsRetirementTogetherForgetsTheAck(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, b, _ *node) {
		sent := a.Send(Bob, 1)
		c.wantEverywhere(sent...)
		b.link.Cut.Store(true)
		a.WantAck(qmail.Acked, Phone, sent[0], 1)
		_, err := a.Retire(Bob, Phone)
		Must(t, err)
		sent = append(sent, a.Send(Bob, 1)...)
		b.link.Cut.Store(false)
		c.wantEverywhere(sent...)
		b.Want(UnackedBy(Phone), sent...)
	})
}

// The journal loses a Tell that only the active node had, and the next node gives its offset to another.
func TestCursorOfALostTellDoesNotSkipTheTellThatTookItsOffset(t *testing.T) {
	inCluster(t, engine.Options{ManualUpkeep: true}, func(t *testing.T, c *testCluster, a, b, d *node) {
		kept := a.Send(Bob, 1)
		c.wantEverywhere(kept...)
		Must(t, d.Close())
		time.Sleep(time.Millisecond)
		b.link.Cut.Store(true)
		_, last := c.journal.Bounds()
		lostCursor := a.Want(OfBob, kept[0], a.Send(Bob, 1)[0]).Next
		a.link.Cut.Store(true)
		c.journal.Harm(func(entries [][]byte) [][]byte { return entries[:last] })

		b.link.Cut.Store(false)
		time.Sleep(time.Minute)
		later := b.Send(Bob, 1)
		page := b.Want(engine.Query{Mailbox: Bob, After: lostCursor}, kept[0], later[0])
		Equal(t, "the cursor has expired", page.CursorExpired, true)
	})
}

type ticket bool

func (t ticket) Valid() bool { return bool(t) }

// submitForwarded queues a Tell for Bob as if another node had sent it.
func (n *node) submitForwarded(t ticket) error {
	w := TellTo(Bob, NewRecord(Alice))
	commit.RoutingOf(w).Ticket = t
	return n.member.parts.Committer.SubmitAndWait(w)
}

func TestForwardedWriteGoesBackFromANodeThatIsNoLongerActive(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, _, b, _ *node) {
		WantErr(t, b.submitForwarded(true), errNotDecided)
		c.wantEverywhere()
	})
}

func TestForwardedRequestIsNotDecidedOnceItsSenderMayHaveGivenUp(t *testing.T) {
	inCluster(t, engine.Options{}, func(t *testing.T, c *testCluster, a, _, _ *node) {
		WantErr(t, a.submitForwarded(false), errNotDecided)
		c.wantEverywhere()
		a.member.serveChange(commit.RetentionRequest{To: time.Hour}, ticket(false))
		c.wantRetention(engine.DefaultRetention)

		Must(t, a.submitForwarded(true))
		a.member.serveChange(commit.RetentionRequest{To: time.Hour}, ticket(true))
		c.wantRetention(time.Hour)
		Equal(t, "the Tells held", a.BobsStatus().Retained, 1)
	})
}
