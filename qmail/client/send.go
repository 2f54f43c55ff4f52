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
// next after a verdict on the Tell itself: that it is malformed, or that a gate refuses it.
//
// A beacon that failed may have delivered the Tell too, and a [Listener] then reports it once.
// If none takes it, the error wraps that of each.
func Send(ctx context.Context, beacons []*Client, record qmail.Record, to ...qmail.Mailbox) (Receipt, error) {
	if len(beacons) == 0 {
		return Receipt{}, errNoBeacon
	}
	if err := beacons[0].checkTell(record, to); err != nil {
		return Receipt{}, err
	}
	var failed failures
	for _, beacon := range beacons {
		err := beacon.Tell(ctx, record, to...)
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
var finalForTell = []wire.Status{wire.StatusBadLength, wire.StatusBadField, 167, 168, 169, 236, 237}
