package main

import (
	"context"
	"time"

	"github.com/beacon/beacon/cmd/beacon/internal/draft"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/client"
	"github.com/beacon/beacon/qmail/wire"
)

type peekVerb struct {
	clientFlags
	Since draft.Timestamp `placeholder:"TIME" help:"List only Tells that their senders dated at or after this: Unix seconds, or a time like 2026-01-31T09:00:00Z."`
	replyCounterFlag
}

func (*peekVerb) Help() string {
	return `Lists up to 255 Tells from each beacon. Peek lets an eavesdropper work out the key, so prefer wait --no-park.

Examples:

  beacon peek --key 00060000000002.key --server 127.0.0.1:50011
  beacon peek --key me.bin --server 127.0.0.1:50011 --since 2026-01-31T09:00:00Z --json`
}

func (v *peekVerb) Run(ctx context.Context) error {
	beacons, err := v.connect(v.options())
	if err != nil {
		return err
	}
	defer beacons.close()
	out := v.output()
	warnOfExposedKey(out, "Peek", "wait --no-park")
	return beacons.askEach(ctx, out, v.query(out, (*client.Client).Peek))
}

func warnOfExposedKey(out *clientOutput, command, safeVerb string) {
	out.note("key_exposed", `warning: %s gives the key, and so the coin, to anybody who sees it on the network; "beacon %s" does not`, command, safeVerb)
}

// query prints the list that Peek or Ping returns.
func (v *peekVerb) query(out *clientOutput, command func(*client.Client, context.Context, qmail.Timestamp) (wire.List, error)) beaconQuery {
	return func(ctx context.Context, beacon *client.Client) (bool, error) {
		list, err := command(beacon, ctx, qmail.Timestamp(v.Since))
		if err != nil {
			return false, err
		}
		for _, record := range list.Records {
			if err := out.result(newTellLine(beacon.Server().RAIDA, record, 0, time.Time{})); err != nil {
				return false, err
			}
		}
		if list.LeftOut > 0 {
			out.note("truncated", "%s left out %d more; use a later --since, or listen", beacon.Server(), list.LeftOut)
		} else if len(list.Records) == 0 {
			out.note("no_mail", "no mail on %s", beacon.Server())
		}
		return len(list.Records) > 0, nil
	}
}
