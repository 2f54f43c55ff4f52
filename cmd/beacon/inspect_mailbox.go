package main

import (
	"context"
	"fmt"
	"io"

	"github.com/beacon/beacon/cmd/beacon/internal/holdings"
	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/admin"
)

// inspectMailbox prints with the store closed, so that a pager cannot hold its lock.
func (v *inspectVerb) inspectMailbox(ctx context.Context) error {
	r := &mailboxReport{Mailbox: *v.Address, tellList: tellList{all: v.All, asJSON: v.JSON}}
	defer r.whole.Close()
	err := v.withStore(ctx, engine.Options{ReadOnly: true}, func(store admin.Store) error {
		box, err := store.Mailbox(ctx, r.Mailbox, r.add)
		r.Issued = box.Issued
		r.CoinError = box.CoinError
		r.Parked = box.Parked
		r.beaconReport = newBeaconReport(box.Beacon)
		return err
	})
	if err != nil {
		return interrupted(ctx, err, nothingChanged)
	}
	r.Devices = r.tally.Devices()
	return r.print(r)
}

type mailboxReport struct {
	Mailbox   qmail.Mailbox `json:"mailbox"`
	Issued    *bool         `json:"issued,omitempty"`
	CoinError string        `json:"coin_error,omitempty"`
	Parked    int           `json:"parked_polls"`
	tellList
	Devices []holdings.Device `json:"devices"`
	beaconReport
}

func (r *mailboxReport) describe(w io.Writer) {
	printRow(w, "Mailbox\t%s (%d:%d)", r.Mailbox, r.Mailbox.Denomination, r.Mailbox.Serial)
	printRow(w, "Coin\t%s", r.coinText())
	holds := countOf(r.tally.Tells, "Tell")
	if r.tally.Damaged > 0 {
		holds += fmt.Sprintf(" (%d damaged)", r.tally.Damaged)
	}
	if r.Running && r.tally.Tells >= r.Quota {
		holds += ": it is full, and refuses new ones"
	}
	printRow(w, "Holds\t%s", holds)
	if r.Running {
		printRow(w, "Listening\t%s", countOf(r.Parked, "parked poll"))
	}
	for _, d := range r.Devices {
		printRow(w, "Device %d\t%d acked, %d unacked", d.Device, d.Acked, d.Unacked)
	}
	r.tellList.describe(w)
	r.beaconReport.describe(w)
}

func (r *mailboxReport) coinText() string {
	switch {
	case r.CoinError != "":
		return "cannot be read: " + r.CoinError
	case r.Issued == nil:
		return "unknown: the store has no key store of its own"
	case *r.Issued:
		return "issued"
	case r.Running:
		return "not issued here, so it can neither receive nor fetch"
	}
	return "not issued in the embedded key store"
}
