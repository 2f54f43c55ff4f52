package main

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/internal/duration"
	"github.com/beacon/beacon/server/admin"
)

const retentionVariable = "BEACON_RETENTION"

type retentionVerbs struct {
	Show retentionShowVerb `cmd:"" default:"withargs" help:"Say for how long Tells are kept, as beacon retention alone does."`
	Set  retentionSetVerb  `cmd:"" help:"Change for how long Tells are kept."`
}

type retentionShowVerb struct{ adminFlags }

func (*retentionShowVerb) Help() string {
	return `The retention is a setting in the store's log, and a cluster has one for all its nodes. It counts the time that the beacon has run since a Tell's latest publication.

Examples:

    beacon retention
    beacon retention --json`
}

func (v *retentionShowVerb) Run(ctx context.Context) error {
	var current admin.Retention
	err := v.withStore(ctx, engine.Options{ReadOnly: true}, func(store admin.Store) (err error) {
		current, err = store.Retention(ctx)
		return err
	})
	if err != nil {
		return interrupted(ctx, err, nothingChanged)
	}
	inForce := time.Duration(current.InForce)
	return printReport(retentionReport{wholeSeconds(inForce), inForce}, v.JSON)
}

type retentionReport struct {
	Seconds int64 `json:"retention_seconds"`
	exact   time.Duration
}

func (r retentionReport) describe(w io.Writer) {
	printRow(w, "Tells are kept for %s.", duration.Text(r.exact))
}

type retentionSetVerb struct {
	adminFlags
	Duration ageFlag `arg:"" help:"The new retention, like 12h, 90d, 8w or 1y."`
	Apply    bool    `help:"Change it. Without this nothing is changed."`
}

func (*retentionSetVerb) Help() string {
	return `Without --apply it only says how many Tells would expire. The new retention applies to the Tells that are held too, and only a backup brings back those that it expires. It works on a running or a stopped beacon, and on any running node of a cluster. Do the same on the second beacon.

Examples:

    beacon retention set 7d
    beacon retention set 7d --apply
    beacon retention set 1y --apply --json`
}

func (v *retentionSetVerb) Validate() error {
	if v.Duration <= 0 {
		return errors.New("the retention must be more than 0, like 30d")
	}
	return nil
}

func (v *retentionSetVerb) Run(ctx context.Context, choice *storeChoice) error {
	to := time.Duration(v.Duration)
	var before admin.Retention
	var effect engine.RetentionPreview
	err := v.withStore(ctx, engine.Options{ReadOnly: !v.Apply}, func(store admin.Store) (err error) {
		before, err = store.Retention(ctx)
		if err != nil {
			return err
		}
		effect, err = store.SetRetention(ctx, to, !v.Apply)
		return err
	})
	if err != nil {
		return interrupted(ctx, err, choose(v.Apply, "beacon retention shows whether it was changed", nothingChanged))
	}
	flag := time.Duration(before.Flag)
	if !v.isRemote() {
		flag = max(flag, configuredRetention(choice))
	}
	if flag > to {
		warn("the beacon is started with a retention of %s, which would hold again from its next start: take --retention or %s out of its settings",
			duration.Text(flag), retentionVariable)
	}
	from := time.Duration(before.InForce)
	return printReport(retentionChangeReport{
		Seconds: wholeSeconds(to), BeforeSeconds: wholeSeconds(from), Applied: v.Apply, RetentionPreview: effect,
		to: to, before: from,
	}, v.JSON)
}

// configuredRetention is the one that the next start would be given, as far as that shows here, or zero.
func configuredRetention(choice *storeChoice) time.Duration {
	text := os.Getenv(retentionVariable)
	if text == "" && choice.service != nil {
		text = choice.service.Settings[retentionVariable]
	}
	configured, _ := duration.ParseUnambiguous(text) // A start refuses one that is malformed.
	return configured
}

type retentionChangeReport struct {
	Seconds       int64 `json:"retention_seconds"`
	BeforeSeconds int64 `json:"before_seconds"`
	Applied       bool  `json:"applied"`
	engine.RetentionPreview
	to, before time.Duration
}

func (r retentionChangeReport) describe(w io.Writer) {
	change := "the retention from " + duration.Text(r.before) + " to " + duration.Text(r.to)
	expiring := "no Tell"
	if r.Expiring > 0 {
		expiring = countOf(r.Expiring, "Tell") + " in " + countOf(r.Mailboxes, "mailbox")
	}
	if r.Applied {
		printRow(w, "Changed %s. That expires %s, and keeps %s.", change, expiring, countOf(r.Kept, "Tell"))
		return
	}
	printRow(w, "Would change %s. That would expire %s, and keep %s.", change, expiring, countOf(r.Kept, "Tell"))
	printRow(w, "Nothing was changed. Add --apply to change it.")
}
