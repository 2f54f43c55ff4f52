package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/beacon/beacon/cmd/beacon/internal/importer"
	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/internal/duration"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/admin"
	"github.com/beacon/beacon/server/admin/api"
)

type importVerb struct {
	storeFlags
	From  dirFlag    `required:"" placeholder:"ROOT" help:"The folder that holds DENOMINATION/SERIAL/inbox/*.tell."`
	Apply bool       `help:"Publish the Tells. Without it nothing is changed."`
	RAIDA *raidaFlag `name:"raida-id" env:"BEACON_RAIDA_ID" placeholder:"ID" help:"The beacon's RAIDA id; required if there is no store yet."`

	NewerThan          ageFlag   `placeholder:"DURATION" help:"Only files modified within this time (default: all, or the retention once the store has run for that long)."`
	MaxTellsPerMailbox countFlag `default:"100000" env:"BEACON_MAX_TELLS_PER_MAILBOX" help:"The quota while the beacon is stopped; a running one applies its own."`
}

func (*importVerb) Help() string {
	return `Without --apply it reports what it would do, and each file that it would skip. With it, it publishes each mailbox's files in order of modification time, with a full retention window. It works on a running beacon, can be interrupted and repeated, and never changes a source file. A file replaces a held Tell only if its bytes differ and it is newer. Tells that were purged or have expired here are not brought back.

Examples:

    beacon import --data /var/lib/beacon --from /srv/raidax/mailboxes
    beacon import --data /var/lib/beacon --from /srv/raidax/mailboxes --raida-id 11 --apply
    beacon import --data /var/lib/beacon --from /srv/raidax/mailboxes --newer-than 1d --apply`
}

func (v *importVerb) Validate() error {
	if v.MaxTellsPerMailbox < 1 {
		return errors.New("--max-tells-per-mailbox must be at least 1")
	}
	return nil
}

func (v *importVerb) Run(ctx context.Context) error {
	options, storeExists, err := v.storeOptions()
	if err != nil {
		return err
	}
	tree, err := importer.Scan(string(v.From))
	if err != nil {
		return fmt.Errorf("%w; check --from", err)
	}
	if storeExists {
		tree.Purges, err = v.readPurges(ctx)
	}
	if err != nil {
		return interrupted(ctx, err, nothingChanged)
	}
	r := importReport{Applied: v.Apply, needsID: !storeExists && v.RAIDA == nil}
	publish := func(target importer.Target) (err error) {
		if maxAge := cmp.Or(time.Duration(v.NewerThan), r.expiresAfter); maxAge > 0 {
			tree.Since = time.Now().Add(-maxAge)
		}
		bar := newBar("mailboxes")
		defer bar.clear()
		r.Report, err = tree.Import(ctx, target, !v.Apply, bar.set)
		return err
	}
	if storeExists || v.Apply {
		err = v.withStore(ctx, options, func(store admin.Store) (err error) {
			if v.NewerThan == 0 {
				r.expiresAfter, err = expiryAge(ctx, store)
			}
			if err != nil {
				return err
			}
			return publish(store)
		})
	} else {
		err = publish(importer.EmptyStore{Quota: int(v.MaxTellsPerMailbox)})
	}
	if err != nil {
		return v.explain(ctx, err, r.New+r.Replaced)
	}
	if err := printReport(r, v.JSON); err != nil || !v.Apply {
		return err
	}
	if left := r.Recoverable(); left > 0 {
		return fmt.Errorf("%s could not be read or had no room: mend that, and run it again", countOf(left, "path"))
	}
	return nil
}

// readPurges goes through the log. That keeps a purge until the Tells which it took would have expired.
func (v *importVerb) readPurges(ctx context.Context) (importer.Purges, error) {
	purges := importer.Purges{}
	feed := api.Feed{
		Query:   admin.EventQuery{Filter: admin.Filter{Kinds: []admin.Kind{admin.Kind(engine.PurgeEvent)}}},
		Damaged: func(d *engine.Damage) { warn("%v; Tells that were purged there are imported again", d) },
		Warn:    func(err error) { warn("%v", err) },
		Visit: func(ev *admin.Event) error {
			purges.Note(ev)
			return nil
		},
	}
	return purges, feed.Read(ctx, v.dir())
}

// expiryAge is the age from which a file may be that of a Tell which has expired. It is zero while
// the store is too young for any to have, so that a migration takes mail of every age.
func expiryAge(ctx context.Context, store admin.Store) (time.Duration, error) {
	summary, err := store.Summary(ctx)
	if err != nil {
		return 0, err
	}
	retention, err := store.Retention(ctx)
	age := time.Duration(retention.InForce)
	if err != nil || summary.RunningTimeSeconds < wholeSeconds(age) {
		return 0, err
	}
	return age, nil
}

func (v *importVerb) storeOptions() (options engine.Options, storeExists bool, err error) {
	options = engine.Options{ReadOnly: !v.Apply, MaxTellsPerMailbox: int(v.MaxTellsPerMailbox)}
	if v.RAIDA != nil {
		options.RAIDA = new(qmail.RAIDA(*v.RAIDA))
	}
	id, err := engine.ReadRAIDA(v.dir())
	switch {
	case errors.Is(err, engine.ErrNoStore) && v.Apply && v.RAIDA == nil:
		return options, false, fmt.Errorf("%w: check --data, or give --raida-id to create one", err)
	case errors.Is(err, engine.ErrNoStore):
		return options, false, nil
	case err == nil && v.RAIDA != nil && id != *options.RAIDA:
		return options, true, fmt.Errorf("%s belongs to RAIDA %d, not %d; check --data and --raida-id", v.Data, id, *v.RAIDA)
	}
	return options, true, v.checkStore()
}

func (v *importVerb) explain(ctx context.Context, err error, published int) error {
	consequence := nothingChanged
	if v.Apply {
		consequence = "what was imported stays, and running it again does the rest"
	}
	if ctx.Err() == nil && v.Apply && published > 0 {
		return fmt.Errorf("%w; %s", err, consequence)
	}
	return interrupted(ctx, err, consequence)
}

type importReport struct {
	Applied bool `json:"applied"`
	importer.Report
	needsID      bool
	expiresAfter time.Duration // Zero unless the retention stands in for --newer-than.
}

func (r importReport) describe(w io.Writer) {
	skip := "would skip"
	publish := "Would import"
	if r.Applied {
		skip = "skipped"
		publish = "Imported"
	}
	for _, s := range r.Skipped {
		printRow(w, "%s %s: %s", skip, s.Path, s.Detail)
	}
	if r.Older > 0 && r.expiresAfter > 0 {
		printRow(w, "Left out %s older than the retention of %s, which may have expired here. To take them too, give a longer --newer-than.",
			countOf(r.Older, "file"), duration.Text(r.expiresAfter))
	} else if r.Older > 0 {
		printRow(w, "Left out %s by --newer-than.", countOf(r.Older, "file"))
	}
	printRow(w, "Found %s in %s.", countOf(r.Tells, "Tell"), countOf(r.Mailboxes, "mailbox"))
	n := func(count int) string { return humanize.Comma(int64(count)) }
	printRow(w, "%s %s new and %s edited; %s already held, %s skipped.", publish, n(r.New), n(r.Replaced), n(r.Held), n(len(r.Skipped)))
	if r.needsID {
		printRow(w, "Nothing was changed. There is no store yet: add --apply and --raida-id to import.")
	} else if !r.Applied {
		printRow(w, "Nothing was changed. Add --apply to import.")
	}
}
