package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/backup"
)

type restoreVerb struct {
	storeFlags
	From          dirFlag `required:"" placeholder:"DIR" help:"The backup."`
	DryRun        bool    `xor:"mode" help:"Only verify the backup."`
	DespiteDamage bool    `xor:"mode" help:"Restore what is left of a damaged backup."`
}

func (*restoreVerb) Help() string {
	return `Verifies the whole backup first, and overwrites nothing: --data must be a new or empty directory. Cursors from before the backup stay valid, and newer ones get cursor_expired. If it is interrupted, run it again.

Examples:

    beacon restore --from /var/backups/beacon --data /var/lib/beacon
    beacon restore --from /var/backups/beacon --dry-run`
}

func (v *restoreVerb) Run(ctx context.Context) error {
	done, err := v.copy(ctx)
	printWarnings(done)
	switch {
	case errors.Is(err, backup.ErrDamaged):
		return fmt.Errorf("%w. Nothing was changed. If the store still exists, back it up again; otherwise --despite-damage restores what is left", err)
	case err != nil && v.DryRun:
		return interrupted(ctx, err, nothingChanged)
	case err != nil:
		return interrupted(ctx, err, "run it again")
	case v.DryRun:
		return printReport(restoreReport{Report: done, verb: v}, v.JSON)
	}
	counts, err := v.index(ctx)
	if err != nil {
		return fmt.Errorf("%s is restored, and the next start builds its index: %w", v.Data, err)
	}
	return printReport(restoreReport{done, &counts, v}, v.JSON)
}

func (v *restoreVerb) copy(ctx context.Context) (backup.Report, error) {
	if v.DryRun {
		bar := newByteBar("verifying")
		defer bar.clear()
		return backup.Check(ctx, string(v.From), backup.Options{OnProgress: bar.set})
	}
	if isWithin(v.dir(), string(v.From)) {
		return backup.Report{}, checkApart(v.Data, v.From)
	}
	bar := newByteBar("verifying and restoring")
	defer bar.clear()
	return backup.Restore(ctx, string(v.From), v.dir(), backup.Options{DespiteDamage: v.DespiteDamage, OnProgress: bar.set})
}

// index makes the first start quick, and shows any damage that the store had when it was copied.
func (v *restoreVerb) index(ctx context.Context) (storeCounts, error) {
	bar := newByteBar("building the index")
	err := engine.Rebuild(ctx, v.dir(), engine.Options{OnReplay: bar.set, Logger: warningLogger()}, true)
	if bar.clear(); err != nil {
		return storeCounts{}, err
	}
	return v.count(ctx)
}

type restoreReport struct {
	backup.Report
	*storeCounts // Nil in a dry run.
	verb         *restoreVerb
}

func (r restoreReport) describe(w io.Writer) {
	if r.storeCounts == nil {
		printRow(w, "%s is a sound backup of RAIDA %d as of %s: %s in %s.", r.verb.From, r.RAIDA, timeText(r.Began), sizeText(r.Bytes), countOf(r.Files, "file"))
		return
	}
	printRow(w, "Restored RAIDA %d as of %s into %s: %s.", r.RAIDA, timeText(r.Began), r.verb.Data, r.storeCounts)
}
