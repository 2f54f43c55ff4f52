//go:build linux

package server

import (
	"testing"

	"github.com/beacon/beacon/qmail/wire"
)

func TestSenderOverItsShareGets160AndNeverReachesTheGate(t *testing.T) {
	gate := newStandInGate(t, nil)
	for _, upstream := range []string{"", gate.address} {
		b := run(t, Options{Upstream: upstream, Engine: EngineOptions{MaxTellsPerMailbox: 1000}})
		b.send(bob, 500)
		gate.take()
		b.expect(wire.StatusLimited, tell(newRecord(alice), bob))
		b.wantNonDeliveries("2@bit over_share")
		gate.wantAsked(t)
		b.expect(wire.StatusOK, tell(newRecord(carol), bob))
	}
}
