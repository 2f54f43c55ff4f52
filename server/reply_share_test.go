//go:build linux

package server

import (
	"bytes"
	"testing"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// runWithShares is runTight with the default limits on each mailbox. Carol has mail as Bob has.
func runWithShares(t *testing.T) (b *beacon, carolsMail []qmail.Record) {
	b = run(t, Options{RateLimit: usualRate, BufferSize: 512 << 10})
	b.stopSweeping <- struct{}{}
	b.fill(bob, 6)
	return b, b.fill(carol, 6)
}

func (b *beacon) wantAtMostOneShareInUse() {
	b.t.Helper()
	if held := b.replyBytes.Used(); held > b.replyBytes.Max/4 {
		b.t.Errorf("%d of %d bytes are in use", held, b.replyBytes.Max)
	}
}

func TestMailboxThatDoesNotReadShrinksOnlyItsOwnReplies(t *testing.T) {
	b, carolsMail := runWithShares(t)
	for range 30 {
		b.askAndStall(wait(bob, wire.Wait{}))
	}
	for range 30 {
		b.askAndStall(peek(bob))
	}
	b.wantAtMostOneShareInUse()
	b.wantMail(carol, carolsMail...)
	sameRecords(t, parseList(t, b.expect(wire.StatusOK, peek(carol))), carolsMail...)
	equal(t, "Tells in its own page", len(b.page(bob, phone, wire.Wait{}).Entries), 1)
	b.expect(wire.StatusLimited, peek(bob))

	eventually(t, "the room is back", func() bool { b.pass(1); return b.replyBytes.Used() == 0 })
	equal(t, "Tells in its page afterwards", len(b.page(bob, phone, wire.Wait{}).Entries), 6)
}

func TestRequestUnderAnotherNameDoesNotClearAMailboxsShare(t *testing.T) {
	b, _ := runWithShares(t)
	for i := range qmail.Serial(30) {
		other := wait(box(100+i), wire.Wait{NoPark: true})
		b.askAndStall(request{packet: append(wait(bob, wire.Wait{}).packet, other.packet...)})
	}
	equal(t, "Tells in its page", len(b.page(bob, phone, wire.Wait{}).Entries), 1)
}

func TestSmallRepliesThatPileUpStayWithinOneShare(t *testing.T) {
	unknownAcks := built(as(bob, phone).AppendAck(nil, make([]qmail.Ack, 200)...))
	for name, packets := range map[string][]byte{
		"of a mailbox": bytes.Repeat(unknownAcks.packet, 120),
		"of nobody":    bytes.Repeat(echo().packet, 1000),
	} {
		t.Run(name, func(t *testing.T) {
			b, carolsMail := runWithShares(t)
			dropped := b.metrics.dropped[droppedBuffersFull]
			for range 10 {
				_, _ = b.dialThin().Write(packets) // It may be dropped meanwhile.
			}
			eventually(t, "a client is dropped", func() bool { return dropped.Get() > 0 })
			eventually(t, "one share is in use at most", func() bool { return b.replyBytes.Used() <= b.replyBytes.Max/4 })
			b.wantMail(carol, carolsMail...)
		})
	}
}

func TestByDefaultFourSlowDevicesGetFullPagesAndMoreTakeAnEighthOfTheBudget(t *testing.T) {
	b := run(t, Options{RateLimit: usualRate})
	b.stopSweeping <- struct{}{}
	b.fill(bob, 250)
	full := len(b.page(bob, phone, wire.Wait{}).Entries)
	b.atRest(0)
	for range 3 {
		b.askAndStall(wait(bob, wire.Wait{}))
	}
	equal(t, "Tells in the fourth device's page", len(b.page(bob, phone, wire.Wait{}).Entries), full)

	for range 12 {
		b.askAndStall(wait(bob, wire.Wait{}))
	}
	if held := b.replyBytes.Used(); held > DefaultBufferSize/8 {
		t.Errorf("one mailbox holds %d bytes", held)
	}
}
