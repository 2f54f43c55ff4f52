//go:build linux

package server

import (
	"strings"
	"testing"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
	"github.com/beacon/beacon/server/internal/limit"
)

const usualRate = 200

func boxes(first qmail.Serial, n int) (list []qmail.Mailbox) {
	for i := range qmail.Serial(n) {
		list = append(list, box(first+i))
	}
	return list
}

// passing returns how many requests get 250 before one gets 160.
func (b *beacon) passing(next func() request) (passed int) {
	b.t.Helper()
	c := b.dial()
	defer c.Close()
	for ; passed < 500; passed++ {
		r := next()
		reply, err := c.write(r.packet).reply(r)
		must(b.t, err)
		if reply.Status != wire.StatusOK {
			equal(b.t, "the refusal", reply.Status, wire.StatusLimited)
			break
		}
	}
	return passed
}

func TestByDefaultASenderMakesAHundredThousandDeliveriesADay(t *testing.T) {
	b := run(t, Options{RateLimit: usualRate})
	passed := b.passing(func() request { return tell(newRecord(alice), boxes(10, 250)...) })
	equal(t, "deliveries", 250*passed, 100_000)
}

func TestSenderBeyondItsAllowanceGets160AndOthersGoOn(t *testing.T) {
	b := run(t, Options{RateLimit: usualRate, DailyAllowance: 3})
	record := newRecord(alice)
	edit := qmail.SampleRecord(record.GUID(), alice, 2)
	for _, r := range []qmail.Record{record, record, edit} {
		b.expect(wire.StatusOK, tell(r, bob))
	}
	b.expect(wire.StatusLimited, tell(edit, bob))
	b.expect(wire.StatusLimited, tell(newRecord(alice), carol))
	b.wantMail(carol)
	b.wantNonDeliveries("2@bit over_allowance", "3@bit over_allowance")
	equal(t, "warnings", strings.Count(b.output.String(), "--daily-allowance"), 1)

	answer := newRecord(bob)
	b.expect(wire.StatusOK, tell(answer, alice))
	b.wantMail(alice, answer)
	equal(t, "the sender's own ack", b.ack(alice, phone, answer, 1), qmail.Acked)
}

func TestAllowanceCanBeTurnedOff(t *testing.T) {
	for _, o := range []Options{{DailyAllowance: 1}, {RateLimit: usualRate, DailyAllowance: -1}} {
		b := run(t, o)
		b.wantMail(bob, b.send(bob, 3)...)
	}
}

func TestAllowanceBoundsTheLogThatASenderAdds(t *testing.T) {
	const deliveries = 100
	for name, repeats := range map[string]bool{"new Tells": false, "repeats that inherit acks": true} {
		t.Run(name, func(t *testing.T) {
			b := run(t, Options{RateLimit: usualRate, DailyAllowance: deliveries})
			held := b.fill(bob, 1)[0]
			for device := range 256 {
				acks := []qmail.Ack{{GUID: held.GUID(), Version: 1}}
				_, err := b.engine.Ack(engine.Acknowledgement{Mailbox: bob, Device: qmail.Device(device), Acks: acks})
				must(t, err)
			}
			before := b.engine.Stats().End
			b.passing(func() request {
				if repeats {
					return tell(held, bob)
				}
				return tell(largestRecord(alice), bob)
			})
			const allowed = deliveries * allowedBytesPerDelivery
			if grown := b.engine.Stats().End - before; grown > allowed || grown < allowed*9/10 {
				t.Errorf("the log grew by %d bytes, want nearly %d", grown, allowed)
			}
		})
	}
}

func TestAcksFromEveryDeviceAddLessLogThanAnAllowance(t *testing.T) {
	const deliveries = 100
	b := run(t, Options{RateLimit: usualRate, DailyAllowance: deliveries})
	acks := acksOf(b.fill(bob, deliveries))
	before := b.engine.Stats().End
	c := b.dial()
	refused := 0
	for device := range 256 {
		r := built(as(bob, qmail.Device(device)).AppendAck(nil, acks...))
		reply, err := c.write(r.packet).reply(r)
		must(t, err)
		if reply.Status == wire.StatusLimited {
			refused++
		}
	}
	if grown := b.engine.Stats().End - before; grown > deliveries*allowedBytesPerDelivery {
		t.Errorf("the log grew by %d bytes", grown)
	}
	equal(t, "refused devices", refused, 256-dailyAcksPerDelivery-limit.MaxBusyDevices)
	equal(t, "warnings", strings.Count(b.output.String(), "--daily-allowance"), 1)
	equal(t, "another mailbox's ack", b.ack(carol, 255, b.send(carol, 1)[0], 1), qmail.Acked)
}

func TestSixteenDevicesMayRepeatTheirAcksAndSpendNoAllowanceForTells(t *testing.T) {
	const deliveries = 20
	b := run(t, Options{RateLimit: usualRate, DailyAllowance: deliveries})
	acks := acksOf(b.fill(bob, deliveries))
	for range 10 {
		for device := range qmail.Device(16) {
			b.expect(wire.StatusOK, built(as(bob, device).AppendAck(nil, acks...)))
		}
	}
	equal(t, "Tells", b.passing(func() request { return tell(newRecord(bob), carol) }), deliveries)
}

func acksOf(records []qmail.Record) (acks []qmail.Ack) {
	for _, record := range records {
		acks = append(acks, qmail.Ack{GUID: record.GUID(), Version: 1})
	}
	return acks
}

func TestRecipientsWhoGetNothingCostNoAllowance(t *testing.T) {
	refusing, failing := box(10), box(11)
	gate := newStandInGate(t, map[qmail.Mailbox]behaviour{refusing: answers(237), failing: resets})
	b := run(t, Options{RateLimit: usualRate, DailyAllowance: 4, Upstream: gate.address, Engine: EngineOptions{MaxTellsPerMailbox: 1}})
	b.send(bob, 1)
	for range 3 {
		b.expect(wire.StatusLimited, tell(newRecord(alice), bob, unissued, refusing))
		b.expect(wire.StatusUpstreamDown, tell(newRecord(alice), failing))
	}
	b.gate.tells.Take(maxGatedTells)
	b.expect(wire.StatusUpstreamDown, tell(newRecord(alice), carol))
	b.gate.tells.Give(maxGatedTells)
	b.expect(wire.StatusOK, tell(newRecord(alice), boxes(20, 3)...))

	gate.take()
	b.expect(wire.StatusLimited, tell(newRecord(alice), carol))
	gate.wantAsked(t) // It would take a fee for a Tell that is not stored.
}

func TestTellsOnTheirWayCountAgainstTheAllowance(t *testing.T) {
	behave, asked, release := holding()
	gate := newStandInGate(t, map[qmail.Mailbox]behaviour{bob: behave})
	b, r := run(t, Options{RateLimit: usualRate, DailyAllowance: 1, Upstream: gate.address}), tell(newRecord(alice), bob)
	first := b.dial().write(r.packet)
	<-asked
	defer first.expect(wire.StatusOK, r)
	defer close(release)
	b.expect(wire.StatusLimited, tell(newRecord(alice), carol))
}
