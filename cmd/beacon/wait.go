package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/client"
	"github.com/beacon/beacon/qmail/wire"
)

type waitVerb struct {
	clientFlags
	Cursor     qmail.Cursor  `placeholder:"HEX" help:"List what follows this cursor, instead of starting at the oldest Tell."`
	NoPark     bool          `help:"Answer at once, even with nothing to list."`
	Hold       time.Duration `default:"5m" help:"How long to wait for a Tell, if the beacon allows as much."`
	MaxRecords countFlag     `placeholder:"N" help:"List no more than this many."`
	Device     *deviceFlag   `placeholder:"N" help:"The device whose acks are shown (default 0)."`
	HideAcked  bool          `help:"Leave out what --device has acked."`
}

func (*waitVerb) Help() string {
	return `Sends one wait, and stores and acks nothing; listen does that. With several beacons it ends when one has mail.

Examples:

  beacon wait --key 00060000000002.key --server 127.0.0.1:50011
  beacon wait --key me.bin --server 127.0.0.1:50011 --cursor 010b5e1f09a2c7d40000000000000240 --hold 30s
  beacon wait --key me.bin --server 127.0.0.1:50011 --device 7 --hide-acked --no-park --json`
}

func (v *waitVerb) Validate() error {
	switch {
	case v.HideAcked && v.Device == nil:
		return errors.New("--hide-acked needs --device with an id that is yours alone, or another device's acks could hide mail")
	case !v.Cursor.IsZero() && !v.namesOneBeacon():
		return errors.New("a cursor belongs to one beacon, so give only that --server")
	}
	return cmp.Or(v.clientFlags.Validate(), checkHoldFlag(v.Hold))
}

func (v *waitVerb) Run(ctx context.Context) error {
	beacons, err := v.connect(client.Options{})
	if err != nil {
		return err
	}
	defer beacons.close()
	var device qmail.Device
	if v.Device != nil {
		device = qmail.Device(*v.Device)
	}
	out := v.output()
	query := func(ctx context.Context, beacon *client.Client) (bool, error) {
		page, err := beacon.Wait(ctx, device, wire.Wait{
			Cursor: v.Cursor, NoPark: v.NoPark, HideAcked: v.HideAcked, MaxHold: v.Hold, MaxRecords: int(v.MaxRecords),
		})
		if err != nil {
			return false, err
		}
		return len(page.Entries) > 0, printWaitPage(out, beacon.Server(), &page)
	}
	if v.NoPark {
		return beacons.askEach(ctx, out, query)
	}
	return beacons.askUntilMail(ctx, out, query)
}

func printWaitPage(out *clientOutput, server client.Server, page *wire.Page) error {
	if page.CursorExpired {
		out.note(string(client.EventCursorExpired), "%s answered cursor_expired, so this list starts at its oldest Tell", server)
	}
	for _, entry := range page.Entries {
		line := newTellLine(server.RAIDA, entry.Record, entry.Version, entry.Published)
		line.Cursor = entry.Cursor
		line.Acked = &entry.Acked
		if err := out.result(line); err != nil {
			return err
		}
	}
	switch {
	case page.Truncated():
		out.note("truncated", "%s has %d more; go on with --cursor %s", server, page.Total-len(page.Entries), page.Next)
	case len(page.Entries) == 0:
		out.note("no_mail", "no mail on %s", server)
	case !out.json:
		out.note("next_cursor", "for later Tells on %s, use --cursor %s", server, page.Next)
	}
	return nil
}
