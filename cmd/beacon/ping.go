package main

import (
	"context"

	"github.com/beacon/beacon/qmail/client"
)

type pingVerb struct{ peekVerb }

func (*pingVerb) Help() string {
	return `Ends when a beacon has a Tell to list, or with the server's hold. Ping lets an eavesdropper work out the key, so prefer wait. To see whether a beacon is up, use status.

Examples:

  beacon ping --key 00060000000002.key --server 127.0.0.1:50011
  beacon ping --key me.bin --server 127.0.0.1:50011 --since 1769850000 --json`
}

func (v *pingVerb) Run(ctx context.Context) error {
	beacons, err := v.connect(v.options())
	if err != nil {
		return err
	}
	defer beacons.close()
	out := v.output()
	warnOfExposedKey(out, "Ping", "wait")
	return beacons.askUntilMail(ctx, out, v.query(out, (*client.Client).Ping))
}
