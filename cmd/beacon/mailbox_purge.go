package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/alecthomas/kong"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/admin"
)

type mailboxPurgeVerb struct {
	storeFlags
	Address qmail.Mailbox  `arg:"" help:"The mailbox, like 51.254@bit or 0:13310."`
	Sender  *qmail.Mailbox `placeholder:"ADDRESS" help:"Only Tells from this sender."`
	GUID    *qmail.GUID    `name:"guid" placeholder:"GUID" help:"Only this Tell."`
	Before  *cutoffFlag    `placeholder:"TIME" help:"Only Tells last published before this time."`
	Apply   bool           `help:"Remove them. Without it nothing is changed."`
	All     bool           `help:"List every such Tell and sender, as --json does."`
}

func (*mailboxPurgeVerb) Help() string {
	return `Without --apply it only says what it would remove: the Tells that pass every filter, or with none, all. It works on a running beacon. The quota is freed at once, cursors stay valid, and other recipients keep theirs. The bytes stay in the log until they expire. Do the same on the mailbox's second beacon, and with --upstream delete raidax's own .tell files.

` + timeFlagHelp + `

Examples:

    beacon mailbox purge 51.254@bit --sender 66@bit
    beacon mailbox purge 51.254@bit --sender 66@bit --apply
    beacon mailbox purge 51.254@bit --before 7d --apply --json`
}

func (*mailboxPurgeVerb) Validate(command *kong.Context) error { return checkOnce(command) }

func (v *mailboxPurgeVerb) Run(ctx context.Context) error {
	var before time.Time
	if v.Before != nil {
		before = v.Before.time()
	}
	r := &purgeReport{Mailbox: v.Address, Before: before, Applied: v.Apply, tellList: tellList{all: v.All, asJSON: v.JSON}}
	defer r.whole.Close()
	purge := engine.Purge{Mailbox: v.Address, Sender: v.Sender, GUID: v.GUID, Before: before, Preview: !v.Apply}
	err := v.withStore(ctx, engine.Options{ReadOnly: !v.Apply}, func(store admin.Store) error {
		done, err := store.Purge(ctx, purge, r.add)
		r.Purged = done.Tells
		r.Kept = done.Kept
		r.Unreadable = done.Unreadable
		return err
	})
	const unfinished = "some may be gone, and the same command removes the rest"
	switch {
	case err == nil:
		return r.print(r)
	case !v.Apply:
		return interrupted(ctx, err, nothingChanged)
	case r.tally.Tells > 0:
		err = fmt.Errorf("%w; %s", err, unfinished)
	}
	return interrupted(ctx, err, unfinished)
}

type purgeReport struct {
	Mailbox    qmail.Mailbox `json:"mailbox"`
	Before     time.Time     `json:"before,omitzero"`
	Applied    bool          `json:"applied"`
	Purged     int           `json:"purged"`
	Kept       int           `json:"kept"`
	Unreadable int           `json:"unreadable"`
	tellList
}

func (r *purgeReport) describe(w io.Writer) {
	what := countOf(r.Purged, "Tell") + " from " + r.Mailbox.String()
	if !r.Before.IsZero() {
		what += ", published before " + timeFlag(r.Before).String() + ","
	}
	if r.Applied {
		printRow(w, "Removed %s and kept %s.", what, countOf(r.Kept, "Tell"))
	} else {
		printRow(w, "Would remove %s and keep %s.", what, countOf(r.Kept, "Tell"))
	}
	if r.Unreadable > 0 {
		printRow(w, "No filter can judge %s among those kept. A purge without filters takes them too.", countOf(r.Unreadable, "damaged Tell"))
	}
	r.tellList.describe(w)
	if !r.Applied && r.Purged > 0 {
		printRow(w, "\nNothing was changed. Add --apply to remove them.")
	}
}
