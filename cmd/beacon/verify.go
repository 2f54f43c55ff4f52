package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/server/admin"
)

type verifyVerb struct{ adminFlags }

func (*verifyVerb) Help() string {
	return `Reads every record that has not expired, replays them into a temporary index and compares the real one with it. It changes nothing, works on a running beacon, and exits 1 if anything is wrong.

Examples:

    beacon verify --data /var/lib/beacon
    beacon verify --json | jq .damage`
}

func (v *verifyVerb) Run(ctx context.Context) error {
	found, err := verify(ctx, v.withStore)
	if err != nil {
		return err
	}
	if err := printReport(verifyReport(found), v.JSON); err != nil || found.Sound {
		return err
	}
	if v.isRemote() {
		return errors.New(`the store is not sound. Nothing was changed. On the beacon's machine, run "beacon repair" to see what a repair would drop`)
	}
	if len(found.Damage) == 0 {
		return fmt.Errorf("the index of %s does not match its log. Nothing was changed. With the beacon stopped, run \"beacon rebuild --data %[1]s\"", v.Data)
	}
	return fmt.Errorf("%w. Nothing was changed. Run \"beacon repair --data %s\" to see what a repair would drop", found.Damage[0].Span(), v.Data)
}

func verify(ctx context.Context, withStore func(context.Context, engine.Options, func(admin.Store) error) error) (found admin.Verification, err error) {
	err = withStore(ctx, engine.Options{ReadOnly: true}, func(store admin.Store) (err error) {
		bar := newByteBar("verifying")
		defer bar.clear()
		found, err = store.Verify(ctx, bar.set)
		return err
	})
	return found, interrupted(ctx, err, nothingChanged)
}

type verifyReport admin.Verification

func (r verifyReport) describe(w io.Writer) {
	for _, d := range r.Damage {
		printRow(w, "%s", d.Span())
		describePlaces(w, "it held a Tell for", d.Tells)
	}
	if r.IndexFault != "" {
		printRow(w, "The index cannot be used: %s", r.IndexFault)
	}
	if len(r.Mismatches) > 0 {
		printRow(w, "The index differs from a replay of the log:")
		describePlaces(w, "a Tell or its acks for", r.Mismatches)
	}
	if r.Torn != nil {
		printRow(w, "%s ends in an unfinished batch at byte %d, as a crash leaves. The next start cuts it.", r.Torn.File, r.Torn.Byte)
	}
	if r.IndexMissing {
		printRow(w, "There is no index. The next start builds one.")
	}
	if r.Sound {
		printRow(w, "Checked %s: the store is sound.", countOf(r.Events, "event"))
	} else {
		printRow(w, "Found %s in the log.", countOf(r.Events, "good event"))
	}
}

func describePlaces(w io.Writer, what string, places []admin.TellPlace) {
	const shown = 10
	for _, p := range places[:min(len(places), shown)] {
		printRow(w, "  %s %s, at log offset %d", what, p.Mailbox, p.Offset)
	}
	if len(places) > shown {
		printRow(w, "  and more, of which --json lists up to a thousand")
	}
}
