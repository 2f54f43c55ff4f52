package main

import (
	"context"
	"fmt"
	"io"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/admin"
)

// inspectMailbox prints with the store closed, so that a pager cannot hold its lock.
func (v *inspectVerb) inspectMailbox(ctx context.Context) error {
	r := &mailboxReport{tellList: newTellList(v.All, v.JSON, false)}
	defer r.close()
	err := v.withStore(ctx, engine.Options{ReadOnly: true}, func(store admin.Store) error {
		box, err := store.Mailbox(ctx, *v.Address, r.visitor())
		r.take(box)
		return err
	})
	if err != nil {
		return interrupted(ctx, err, nothingChanged)
	}
	return r.print(r)
}

// mailboxReport is an admin.Mailbox with the list of its Tells in place of their count.
type mailboxReport struct {
	Mailbox   qmail.Mailbox `json:"mailbox"`
	Issued    *bool         `json:"issued,omitempty"`
	CoinError string        `json:"coin_error,omitempty"`
	Behind    string        `json:"behind,omitempty"`
	tellList
	Devices  []admin.Device  `json:"devices"`
	Blocks   []engine.Block  `json:"blocks"`
	Findings []admin.Finding `json:"findings"`
	admin.Activity

	damaged int
}

func (r *mailboxReport) take(box admin.Mailbox) {
	r.Mailbox = box.Mailbox
	r.Issued = box.Issued
	r.CoinError = box.CoinError
	r.Behind = box.Behind
	r.Devices = box.Devices
	r.Blocks = box.Blocks
	r.Findings = box.Findings
	r.Activity = box.Activity
	r.damaged = box.Damaged
	r.sumUp(box.Digest, box.Tells)
}

func (r *mailboxReport) describe(w io.Writer) {
	printRow(w, "Mailbox\t%s (%d:%d)", r.Mailbox, r.Mailbox.Denomination, r.Mailbox.Serial)
	printRow(w, "Coin\t%s", r.coinText())
	if len(r.Blocks) > 0 {
		printRow(w, "Blocked\t%s", r.blocksText())
	}
	holds := countOf(r.total, "Tell")
	if r.damaged > 0 {
		holds += fmt.Sprintf(" (%d damaged)", r.damaged)
	}
	if r.Running && r.total >= r.Quota {
		holds += ": it is full, and refuses new ones"
	}
	printRow(w, "Holds\t%s", holds)
	if r.Behind != "" {
		printRow(w, "Warning\t%s", r.Behind)
	}
	if r.Running {
		printRow(w, "Listening\t%s", pollsText(r.Activity))
	}
	for _, d := range r.Devices {
		printRow(w, "Device %d\t%d acked, %d unacked", d.Device, d.Acked, d.Unacked)
	}
	r.tellList.describe(w)
	describeActivity(w, r.Activity)
}

func (r *mailboxReport) blocksText() string {
	var blocks []string
	for _, b := range r.Blocks {
		blocks = append(blocks, fmt.Sprintf("%s may not send to %s", b.Sender, choose(b.To == nil, "anybody", recipientText(b))))
	}
	return admin.Series(blocks)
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
