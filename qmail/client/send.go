package client

import (
	"context"
	"errors"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

var errNoBeacon = errors.New("no beacon was given")

// Receipt says where a Tell went.
type Receipt struct {
	Server   Server  // The beacon that took it.
	Failures []error // Why each beacon before it did not.
}

// Send publishes a record on the first of the beacons that takes it. It does not go on to the
// next after a verdict on the Tell itself: that it is malformed, or that a gate refuses it for good.
//
// A beacon that failed may have delivered the Tell too, and a [Listener] then reports it once.
// If none takes it, the error wraps that of each.
func Send(ctx context.Context, beacons []*Client, record qmail.Record, to ...qmail.Mailbox) (Receipt, error) {
	return SendEnvelope(ctx, beacons, record, envelopeTo(to))
}

// SendEnvelope is Send with fees, and with recipients marked as to, cc or bcc.
func SendEnvelope(ctx context.Context, beacons []*Client, record qmail.Record, e qmail.Envelope) (Receipt, error) {
	if len(beacons) == 0 {
		return Receipt{}, errNoBeacon
	}
	if err := beacons[0].checkTell(record, e.Recipients); err != nil {
		return Receipt{}, err
	}
	var failed failures
	for _, beacon := range beacons {
		err := beacon.TellEnvelope(ctx, record, e)
		if err == nil {
			return Receipt{Server: beacon.server, Failures: failed}, nil
		}
		failed = append(failed, err)
		if ctx.Err() != nil || hasStatus(err, finalForTell...) {
			break
		}
	}
	return Receipt{}, failed
}

// finalForTell are the statuses of a malformed Tell, and then those of a fee or blacklist gate.
var finalForTell = []wire.Status{
	wire.StatusBadLength, wire.StatusBadField,
	wire.StatusFeeTooLow, wire.StatusFeeRequired, wire.StatusSenderBlocked, wire.StatusSenderClass,
}
