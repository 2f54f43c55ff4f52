//go:build linux

package server

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

func wantJSON(t *testing.T, value any, want string) {
	t.Helper()
	got, err := json.Marshal(value)
	must(t, err)
	equal(t, "the JSON", string(got), want)
}

func TestTopCountsDeliveriesAndRefusalsOfAuthenticatedSenders(t *testing.T) {
	for _, upstream := range []string{"", newStandInGate(t, nil).address} {
		b := run(t, Options{Upstream: upstream, Engine: EngineOptions{MaxTellsPerMailbox: 2}})
		b.expect(wire.StatusOK, tell(newRecord(alice), bob, carol, unissued))
		b.expect(wire.StatusOK, tell(newRecord(dave), bob))
		b.expect(wire.StatusLimited, tell(newRecord(dave), bob, unissued))

		impostor := as(carol, phone)
		impostor.AN = anOf(dave)
		forged := built(impostor.AppendTellEnvelope(nil, newRecord(carol), qmail.EnvelopeTo(alice, unissued)))
		if reply, _ := b.dial().write(forged.packet).reply(forged); reply.Status == wire.StatusOK {
			t.Fatal("a Tell under the wrong AN succeeded")
		}

		top := b.Top(time.Hour, 10)
		wantJSON(t, top.Senders, `{"total":3,"ranks":[{"mailbox":"1@bit","count":2},{"mailbox":"4@bit","count":1}],"margin":0}`)
		wantJSON(t, top.Recipients, `{"total":3,"ranks":[{"mailbox":"2@bit","count":2},{"mailbox":"3@bit","count":1}],"margin":0}`)
		wantJSON(t, top.Refused, `{"total":3,"ranks":[{"mailbox":"4@bit","count":2},{"mailbox":"1@bit","count":1}],"margin":0}`)
		if top.Seconds < 1 || top.Seconds > int64(b.now().Seconds())+1 {
			t.Errorf("it covers %d s of the %v since the start", top.Seconds, b.now())
		}
	}
}

func TestTopLeavesOutTellsThatThisServerDidNotAnswer(t *testing.T) {
	b := run(t, Options{})
	must(t, b.commitAndWait(&engine.Write{Publication: engine.Publication{Record: newRecord(alice), To: []qmail.Mailbox{bob}}}))
	equal(t, "deliveries", b.engine.Stats().Delivered, 1)
	equal(t, "the total", b.Top(time.Hour, 10).Senders.Total, 0)
}

func TestTellThatIsCheckedAgainIsCountedOnce(t *testing.T) {
	withAndWithoutGate(t, func(t *testing.T, n *laggingNode) {
		n.changeElsewhere(unissued, new(anOf(unissued)))
		n.expect(wire.StatusOK, tell(newRecord(alice), bob, unissued, box(9002)))
		top := n.Top(time.Hour, 10)
		equal(t, "deliveries", top.Senders.Total, 2)
		equal(t, "refusals", top.Refused.Total, 1)
	})
}

func TestTopOfNothingHasEmptyLists(t *testing.T) {
	const empty = `{"total":0,"ranks":[],"margin":0}`
	const want = `{"seconds":0,"senders":` + empty + `,"recipients":` + empty + `,"refused":` + empty + `}`
	wantJSON(t, MergeTops(10), want)
	beforeOpen := listen(t, Options{}).Top(-time.Hour, -1)
	beforeOpen.Seconds = 0
	wantJSON(t, beforeOpen, want)
}

func TestMergedTopAddsUpEachRanking(t *testing.T) {
	one := func(m qmail.Mailbox, n uint64) Ranking {
		return Ranking{Total: n, Ranks: []Rank{{Mailbox: m, Count: n}}}
	}
	merged := MergeTops(1,
		Top{Seconds: 70, Senders: one(alice, 1), Recipients: one(bob, 2), Refused: one(carol, 3)},
		Top{Seconds: 60, Senders: one(alice, 10), Recipients: one(bob, 20), Refused: one(dave, 30)},
	)
	equal(t, "the seconds", merged.Seconds, 70)
	wantJSON(t, merged.Senders, `{"total":11,"ranks":[{"mailbox":"1@bit","count":11}],"margin":0}`)
	wantJSON(t, merged.Recipients, `{"total":22,"ranks":[{"mailbox":"2@bit","count":22}],"margin":0}`)
	wantJSON(t, merged.Refused, `{"total":33,"ranks":[{"mailbox":"4@bit","count":30}],"margin":0}`)
}

func TestOneSendersRefusalsDoNotPushOutAnothers(t *testing.T) {
	b := run(t, Options{})
	b.expect(wire.StatusNotHere, tell(newRecord(dave), unissued))
	for range 20 {
		b.expect(wire.StatusNotHere, tell(newRecord(alice), boxes(10_000, wire.MaxRecipients)...))
	}
	equal(t, "the number kept", len(b.NonDeliveries()), keptNonDeliveries)
	for _, m := range []qmail.Mailbox{dave, unissued} {
		found := b.NonDeliveriesOf(m)
		if len(found) != 1 || found[0].Sender != dave || found[0].Recipient != unissued {
			t.Errorf("%v has %+v", m, found)
		}
	}
	wantJSON(t, b.NonDeliveriesOf(bob), `[]`)
}

// BenchmarkCountingATell is what Top adds to a Tell with one recipient, among millions of mailboxes.
func BenchmarkCountingATell(b *testing.B) {
	records := make([]qmail.Record, 1<<16)
	for i := range records {
		records[i] = newRecord(box(qmail.Serial(i)))
	}
	traffic := newTraffic()
	write := engine.Write{Outcomes: []engine.Outcome{engine.Delivered}}
	write.Publication.To = make([]qmail.Mailbox, 1)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		write.Publication.Record = records[i%len(records)]
		write.Publication.To[0] = box(qmail.Serial(i))
		traffic.addDeliveries(&write)
	}
}
