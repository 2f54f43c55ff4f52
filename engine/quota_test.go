package engine_test

import (
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	. "github.com/beacon/beacon/engine/internal/enginetest"
	"github.com/beacon/beacon/qmail"
)

// flood sends bob n new Tells in one batch, and returns how many he got.
func flood(b *Beacon, from qmail.Mailbox, n int) (delivered int) {
	b.T.Helper()
	writes := make([]*engine.Write, n)
	for i := range writes {
		writes[i] = TellTo(Bob, NewRecord(from))
	}
	b.Together(writes...)
	for _, w := range writes {
		if w.Outcomes[0] == engine.Delivered {
			delivered++
		}
	}
	return delivered
}

func TestOneSenderFillsOnlyHalfAMailbox(t *testing.T) {
	b := OpenInMemory(t, engine.Options{MaxTellsPerMailbox: 1050})
	first := b.Send(Bob, 1)[0]
	Equal(t, "the flooder's further Tells", flood(b, Alice, 2000), 524)
	b.Restart()
	b.WantPublish(engine.OverShare, NewRecord(Alice), Bob)
	b.WantPublish(engine.Delivered, NewRecord(Alice), Carol)
	b.WantPublish(engine.Repeated, first, Bob)
	b.WantPublish(engine.Edited, EditOf(first), Bob)

	Equal(t, "another's Tells", flood(b, Carol, 4), 4)
	Equal(t, "and up to a hundredth of the quota", flood(b, Carol, 20), 7)
	b.MustPurge(engine.Purge{Mailbox: Bob, Sender: &Carol})
	Equal(t, "and again after a purge", flood(b, Carol, 20), 11)

	for serial := range qmail.Serial(60) {
		flood(b, qmail.Mailbox{Serial: 100 + serial}, 11)
	}
	Equal(t, "the Tells of all senders", b.BobsStatus().Retained, 1050)
	b.WantPublish(engine.AtQuota, NewRecord(Bob), Bob)
}

func TestShareComesBackAsTellsExpire(t *testing.T) {
	InBubble(t, func(t *testing.T) {
		b := OpenInMemory(t, engine.Options{MaxTellsPerMailbox: 1000, Retention: time.Hour})
		flood(b, Carol, 3)
		time.Sleep(40 * time.Minute)
		flood(b, Alice, 600)
		Equal(t, "the Tells that fill her share", flood(b, Carol, 20), 7)
		time.Sleep(40 * time.Minute)
		Equal(t, "those that take the place of the expired", flood(b, Carol, 20), 3)
	})
}

func TestImportsAndSmallQuotasKnowNoShare(t *testing.T) {
	small := OpenInMemory(t, engine.Options{MaxTellsPerMailbox: 999})
	Equal(t, "one sender's Tells under a small quota", flood(small, Alice, 1100), 999)

	b := OpenInMemory(t, engine.Options{MaxTellsPerMailbox: 1000})
	flood(b, Alice, 1000)
	outcomes, err := b.Publish(engine.Publication{Record: NewRecord(Alice), To: []qmail.Mailbox{Bob}, FileTime: time.Unix(1, 0)})
	Must(t, err)
	Equal(t, "an import's outcome", outcomes[0], engine.Delivered)
}
