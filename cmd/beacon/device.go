package main

import (
	"context"
	"io"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/admin"
)

type deviceVerbs struct {
	Retire retireVerb `cmd:"" help:"Forget one device's acks, so that its id can be used again."`
}

type retireVerb struct {
	adminFlags
	Address qmail.Mailbox `arg:"" help:"The mailbox, like 51.254@bit or 0:13310."`
	Device  qmail.Device  `arg:"" help:"The device, 0 to 255."`
}

func (*retireVerb) Help() string {
	return `Works on a running beacon. No Tell is deleted and no other device is touched. The next device with this id finds every Tell unacked. Do the same on the mailbox's second beacon.

Examples:

    beacon device retire 51.254@bit 3 --data /var/lib/beacon
    beacon device retire --json -- -2:13310 0`
}

func (v *retireVerb) Run(ctx context.Context) error {
	r := retireReport{Mailbox: v.Address, Device: v.Device}
	err := v.withStore(ctx, engine.Options{}, func(store admin.Store) (err error) {
		r.Acks, err = store.Retire(ctx, v.Address, v.Device)
		return err
	})
	if err != nil {
		return interrupted(ctx, err, "run it again to be sure")
	}
	return printReport(r, v.JSON)
}

type retireReport struct {
	Mailbox qmail.Mailbox `json:"mailbox"`
	Device  qmail.Device  `json:"device"`
	Acks    int           `json:"acks_forgotten"`
}

func (r retireReport) describe(w io.Writer) {
	printRow(w, "Retired device %d of %s: forgot %s.", r.Device, r.Mailbox, countOf(r.Acks, "ack"))
}
