package engine

import (
	"testing"
	"time"

	"github.com/beacon/beacon/engine/internal/forward"
	"github.com/beacon/beacon/qmail"
)

// flood sends bob n new Tells in one batch, and returns how many he got.
func (b *beacon) flood(from qmail.Mailbox, n int) (delivered int) {
	b.t.Helper()
	writes := make([]*Write, n)
	for i := range writes {
		writes[i] = tellTo(bob, newRecord(from))
	}
	b.together(writes...)
	for _, w := range writes {
		if w.Outcomes[0] == Delivered {
			delivered++
		}
	}
	return delivered
}

func TestOneSenderFillsOnlyHalfAMailbox(t *testing.T) {
	b := openInMemory(t, Options{MaxTellsPerMailbox: 1050})
	first := b.send(bob, 1)[0]
	equal(t, "the flooder's further Tells", b.flood(alice, 2000), 524)
	b.restart()
	b.publish(OverShare, newRecord(alice), bob)
	b.publish(Delivered, newRecord(alice), carol)
	b.publish(Repeated, first, bob)
	b.publish(Edited, edited(first), bob)

	equal(t, "another's Tells", b.flood(carol, 4), 4)
	equal(t, "and up to a hundredth of the quota", b.flood(carol, 20), 7)
	b.purge(Purge{Mailbox: bob, Sender: &carol})
	equal(t, "and again after a purge", b.flood(carol, 20), 11)

	for serial := range qmail.Serial(60) {
		b.flood(qmail.Mailbox{Serial: 100 + serial}, 11)
	}
	equal(t, "the Tells of all senders", b.status().Retained, 1050)
	b.publish(AtQuota, newRecord(bob), bob)
}

func TestStandbyNeverTakesAnOutcomeThatItLacksForASkip(t *testing.T) {
	active := tellTo(bob, newRecord(alice))
	active.Outcomes = []Outcome{OverShare}
	result := active.result()
	if result.Code <= forward.Failed {
		t.Errorf("a standby without OverShare knows the code %d, and would go by the outcome", result.Code)
	}
	standby := tellTo(bob, newRecord(alice))
	standby.takeResult(result)
	must(t, standby.Err)
	equal(t, "the outcome on a standby that has it", standby.Outcomes[0], OverShare)

	standby.takeResult(forward.Result{Code: forward.Done, Values: []byte{byte(len(outcomeNames))}})
	wantErr(t, standby.Err, ErrCluster)
}

func TestShareComesBackAsTellsExpire(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := openInMemory(t, Options{MaxTellsPerMailbox: 1000, Retention: time.Hour})
		b.flood(carol, 3)
		time.Sleep(40 * time.Minute)
		b.flood(alice, 600)
		equal(t, "the Tells that fill her share", b.flood(carol, 20), 7)
		time.Sleep(40 * time.Minute)
		equal(t, "those that take the place of the expired", b.flood(carol, 20), 3)
	})
}

func TestImportsAndSmallQuotasKnowNoShare(t *testing.T) {
	small := openInMemory(t, Options{MaxTellsPerMailbox: 999})
	equal(t, "one sender's Tells under a small quota", small.flood(alice, 1100), 999)

	b := openInMemory(t, Options{MaxTellsPerMailbox: 1000})
	b.flood(alice, 1000)
	outcomes, err := b.Publish(Publication{Record: newRecord(alice), To: []qmail.Mailbox{bob}, FileTime: time.Unix(1, 0)})
	must(t, err)
	equal(t, "an import's outcome", outcomes[0], Delivered)
}
