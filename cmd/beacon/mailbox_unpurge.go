package main

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/alecthomas/kong"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/admin"
)

type mailboxUnpurgeVerb struct {
	selectionFlags
	PurgedSince *cutoffFlag `placeholder:"TIME" help:"Only Tells that were purged at this time or later."`
	PurgedUntil *cutoffFlag `placeholder:"TIME" help:"Only Tells that were last purged before this time."`
}

func (*mailboxUnpurgeVerb) Help() string {
	return `Without --apply it only says what it would bring back: the purged Tells that pass every filter, and have not expired. --all-mailboxes needs --sender, --guid or --purged-since. It works on a running beacon, and all later mail stays. The Tells go to the end of their mailbox, unacked, where every cursor finds them. Those of a blocked sender stay purged, unless --sender names it. Do the same on the mailbox's second beacon.

` + timeFlagHelp + `

Examples:

    beacon mailbox unpurge 51.254@bit
    beacon mailbox unpurge 51.254@bit --purged-since 1h --apply
    beacon mailbox unpurge --all-mailboxes --sender 66@bit --apply --json`
}

func (v *mailboxUnpurgeVerb) Validate(command *kong.Context) error {
	if v.AllMailboxes && v.Sender == nil && v.GUID == nil && v.PurgedSince == nil {
		return errors.New("--all-mailboxes needs --sender, --guid or --purged-since")
	}
	return v.check(command)
}

const unpurgeUnfinished = "some may be back, and the same command brings back the rest"

func (v *mailboxUnpurgeVerb) Run(ctx context.Context) error {
	request := admin.UnpurgeRequest{Selection: v.selection(), Apply: v.Apply}
	if v.PurgedSince != nil {
		request.PurgedSince = v.PurgedSince.time()
	}
	if v.PurgedUntil != nil {
		request.PurgedUntil = v.PurgedUntil.time()
	}
	r := &unpurgeReport{
		Mailbox: v.Address, Before: request.Before, PurgedSince: request.PurgedSince, PurgedUntil: request.PurgedUntil, Applied: v.Apply,
		tellList: newTellList(v.All, v.JSON, v.AllMailboxes),
	}
	defer r.close()
	err := v.withStore(ctx, engine.Options{ReadOnly: !v.Apply}, func(store admin.Store) error {
		watcher, done := watch(choose(v.Apply, "bringing back", "looking"), &r.tellList)
		defer done()
		result, err := store.Unpurge(ctx, request, watcher)
		r.take(result)
		return explainUnfinished(err, v.Apply, unpurgeUnfinished)
	})
	if err != nil {
		return interrupted(ctx, err, choose(v.Apply, unpurgeUnfinished, nothingChanged))
	}
	return r.print(r)
}

type unpurgeReport struct {
	Mailbox     *qmail.Mailbox `json:"mailbox,omitempty"`
	Before      time.Time      `json:"before,omitzero"`
	PurgedSince time.Time      `json:"purged_since,omitzero"`
	PurgedUntil time.Time      `json:"purged_until,omitzero"`
	Applied     bool           `json:"applied"`
	Unpurged    int            `json:"unpurged"`
	Mailboxes   int            `json:"mailboxes"`
	Held        int            `json:"held"`
	Blocked     int            `json:"blocked"`
	AtQuota     int            `json:"at_quota"`
	Expired     int            `json:"expired"`
	Unreadable  int            `json:"unreadable"`
	FirstPurge  time.Time      `json:"first_purge,omitzero"`
	LastPurge   time.Time      `json:"last_purge,omitzero"`
	tellList
}

func (r *unpurgeReport) take(result admin.UnpurgeResult) {
	r.Unpurged = result.Tells
	r.Mailboxes = result.Mailboxes
	r.Held = result.Held
	r.Blocked = result.Blocked
	r.AtQuota = result.AtQuota
	r.Expired = result.Expired
	r.Unreadable = result.Unreadable
	r.FirstPurge = result.FirstPurge.UTC()
	r.LastPurge = result.LastPurge.UTC()
	r.sumUp(result.Digest, result.Tells)
}

func (r *unpurgeReport) describe(w io.Writer) {
	what := countOf(r.Unpurged, "Tell") + " to " + placeText(r.Mailbox, r.Mailboxes)
	if !r.Before.IsZero() {
		what += ", published before " + timeFlag(r.Before).String()
	}
	if !r.PurgedSince.IsZero() {
		what += ", purged since " + timeFlag(r.PurgedSince).String()
	}
	if !r.PurgedUntil.IsZero() {
		what += ", purged before " + timeFlag(r.PurgedUntil).String()
	}
	printRow(w, "%s %s.", choose(r.Applied, "Brought back", "Would bring back"), what)
	first, last := timeText(r.FirstPurge), timeText(r.LastPurge)
	switch {
	case r.Unpurged == 0:
	case first == last:
		printRow(w, "The purge was at %s.", first)
	default:
		printRow(w, "The purges were from %s to %s; --purged-since and --purged-until choose among them.", first, last)
	}
	r.describeLeftOut(w)
	r.tellList.describe(w)
	if !r.Applied && r.Unpurged > 0 {
		printRow(w, "\nNothing was changed. Add --apply to bring them back.")
	}
}

func (r *unpurgeReport) describeLeftOut(w io.Writer) {
	for _, left := range []struct {
		tells int
		why   string
	}{
		{r.Held, "the mailbox holds the same GUID again"},
		{r.Blocked, "the sender is blocked; name it with --sender, or lift the block"},
		{r.AtQuota, "the mailbox is full"},
		{r.Expired, "the retention has passed"},
		{r.Unreadable, "the log is damaged there"},
	} {
		if left.tells > 0 {
			printRow(w, "Left out %s: %s.", countOf(left.tells, "Tell"), left.why)
		}
	}
}
