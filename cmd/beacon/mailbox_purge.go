package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/alecthomas/kong"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/admin"
	"github.com/beacon/beacon/server/admin/api"
)

type mailboxPurgeVerb struct{ selectionFlags }

func (*mailboxPurgeVerb) Help() string {
	return `Without --apply it only says what it would remove: the Tells that pass every filter, or with none, all. --all-mailboxes needs --sender. It works on a running beacon. The quota is freed at once, cursors stay valid, and other recipients keep theirs. The bytes stay in the log, and "mailbox unpurge" brings the Tells back until they expire. Do the same on the mailbox's second beacon, and with --upstream delete raidax's own .tell files.

` + timeFlagHelp + `

Examples:

    beacon mailbox purge 51.254@bit --sender 66@bit
    beacon mailbox purge --all-mailboxes --sender 66@bit --apply
    beacon mailbox purge 51.254@bit --before 7d --apply --json`
}

func (v *mailboxPurgeVerb) Validate(command *kong.Context) error {
	if v.AllMailboxes && v.Sender == nil {
		return errors.New("--all-mailboxes needs --sender")
	}
	return v.check(command)
}

func (v *mailboxPurgeVerb) Run(ctx context.Context) error {
	request := admin.PurgeRequest{Selection: v.selection(), Apply: v.Apply}
	r := &purgeReport{Mailbox: v.Address, Before: request.Before, Applied: v.Apply, tellList: newTellList(v.All, v.JSON, v.AllMailboxes)}
	defer r.close()
	unfinished := fmt.Sprintf("some may be gone, and the same command removes the rest. To undo it all, unpurge with --purged-since %s", jsonTime(time.Now()))
	err := v.withStore(ctx, engine.Options{ReadOnly: !v.Apply}, func(store admin.Store) error {
		watcher, done := watch(choose(v.Apply, "purging", "looking"), &r.tellList)
		defer done()
		result, err := store.Purge(ctx, request, watcher)
		r.take(result)
		return explainUnfinished(err, v.Apply, unfinished)
	})
	if err != nil {
		return interrupted(ctx, err, choose(v.Apply, unfinished, nothingChanged))
	}
	return r.print(r)
}

// explainUnfinished adds what a change that failed may leave behind, unless it was refused before it began.
func explainUnfinished(err error, isChange bool, consequence string) error {
	if err == nil || !isChange || errors.Is(err, api.ErrNotBegun) {
		return err
	}
	return fmt.Errorf("%w; %s", err, consequence)
}

type purgeReport struct {
	Mailbox    *qmail.Mailbox `json:"mailbox,omitempty"`
	Before     time.Time      `json:"before,omitzero"`
	Applied    bool           `json:"applied"`
	Purged     int            `json:"purged"`
	Kept       int            `json:"kept"`
	Unreadable int            `json:"unreadable"`
	Mailboxes  int            `json:"mailboxes"`
	Began      time.Time      `json:"began"`
	Ended      time.Time      `json:"ended"`
	tellList
}

func (r *purgeReport) take(result admin.PurgeResult) {
	r.Purged = result.Tells
	r.Kept = result.Kept
	r.Unreadable = result.Unreadable
	r.Mailboxes = result.Mailboxes
	r.Began = result.Began
	r.Ended = result.Ended
	r.sumUp(result.Digest, result.Tells)
}

func (r *purgeReport) describe(w io.Writer) {
	what := countOf(r.Purged, "Tell") + " from " + placeText(r.Mailbox, r.Mailboxes)
	if !r.Before.IsZero() {
		what += ", published before " + timeFlag(r.Before).String() + ","
	}
	kept := countOf(r.Kept, "Tell") + choose(r.Mailbox == nil, " of that sender", "")
	if r.Applied {
		printRow(w, "Removed %s and kept %s.", what, kept)
	} else {
		printRow(w, "Would remove %s and keep %s.", what, kept)
	}
	if r.Unreadable > 0 {
		printRow(w, "No filter can judge %s among those kept. A purge without filters takes them too.", countOf(r.Unreadable, "damaged Tell"))
	}
	r.tellList.describe(w)
	switch {
	case r.Purged == 0:
	case r.Applied:
		printRow(w, "\nTo undo it, run \"beacon mailbox unpurge\" with the same arguments and\n--purged-since %s --purged-until %s", jsonTime(r.Began), jsonTime(r.Ended))
	default:
		printRow(w, "\nNothing was changed. Add --apply to remove them.")
	}
}
