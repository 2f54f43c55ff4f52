//go:build linux

package server

import (
	"testing"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail/wire"
)

func TestBlockedSenderGets236AndNeverReachesTheGate(t *testing.T) {
	gate := newStandInGate(t, nil)
	for _, upstream := range []string{"", gate.address} {
		b := run(t, Options{Upstream: upstream, Engine: EngineOptions{MaxTellsPerMailbox: 1}})
		held := b.send(bob, 1)[0]
		if _, err := b.engine.Block(engine.Block{Sender: alice, To: &bob}); err != nil {
			t.Fatal(err)
		}
		gate.take()
		b.expect(wire.StatusSenderBlocked, tell(held, bob))
		b.expect(wire.StatusSenderBlocked, tell(newRecord(alice), unissued, bob))
		b.wantNonDeliveries("2@bit blocked", "35.40@bit not_issued", "2@bit blocked")
		gate.wantAsked(t)

		b.expect(wire.StatusOK, tell(newRecord(alice), bob, carol))
		b.expect(wire.StatusLimited, tell(newRecord(alice), bob, carol))
		b.wantMail(bob, held)
	}
}
