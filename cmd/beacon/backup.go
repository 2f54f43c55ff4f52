package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/beacon/beacon/cmd/beacon/internal/slip"
	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/backup"
)

// defaultKeep leaves time to undo a mistake. With none, the next backup would prune whatever a
// mistaken retention has erased.
const defaultKeep = 7 * 24 * time.Hour

type backupVerb struct {
	storeFlags
	To      dirFlag  `required:"" placeholder:"DIR" help:"The backup: a new or empty directory, or the one from last time."`
	Recheck sizeFlag `placeholder:"SIZE" help:"Read back only about this much of the older copies, each in its turn (default: all)."`
	Keep    *ageFlag `placeholder:"DURATION" help:"Keep expired segments this much longer, for restore --until. The backup remembers it (at first: 7d)."`
}

func (*backupVerb) Help() string {
	return `Works on a running beacon. The backup holds all that was accepted before it began, and the embedded key store, so keep it as private as the store. Repeated, it copies what is new, prunes what expired longer ago than --keep, and renews any copy that has rotted. If it is interrupted, the last complete backup is still there.

A node of a cluster first catches up. One that is stopped or out of touch can only add to the backup, and says up to when that reaches.

Examples:

    beacon backup --data /var/lib/beacon --to /var/backups/beacon
    beacon backup --data /var/lib/beacon --to /var/backups/beacon --keep 7d
    beacon backup --data /var/lib/beacon --to /var/backups/beacon --recheck 1GiB --json`
}

func (v *backupVerb) Run(ctx context.Context) error {
	const consequence = "the last complete backup, if any, is as it was"
	if err := slip.CheckApart(v.dir(), string(v.To)); err != nil {
		return err
	}
	source, release, err := v.hold(ctx)
	if err != nil {
		return interrupted(ctx, err, consequence)
	}
	defer release()
	bar := newByteBar("backing up")
	opts := backup.Options{Recheck: int64(v.Recheck), Keep: (*time.Duration)(v.Keep), OnProgress: bar.set}
	if opts.Keep == nil && !backup.Exists(string(v.To)) {
		opts.Keep = new(defaultKeep)
	}
	done, err := backup.Update(ctx, v.dir(), source, string(v.To), opts)
	bar.clear()
	if err != nil {
		return interrupted(ctx, err, consequence)
	}
	if err := backup.Record(v.dir(), done.Began); err != nil {
		done.Warnings = append(done.Warnings, fmt.Sprintf("the backup is complete, but the store cannot note that for its metric: %v", err))
	}
	printWarnings(done)
	return printReport(backupReport{Report: done, Current: source.Behind == "", dir: v.To}, v.JSON)
}

// hold lets go of a stopped store at once, so that a beacon can start during the backup.
func (v *backupVerb) hold(ctx context.Context) (backup.Source, func(), error) {
	store, err := v.open(ctx, engine.Options{ReadOnly: true})
	if err != nil {
		return backup.Source{}, nil, err
	}
	defer store.Close()
	return store.Pin(ctx)
}

func printWarnings(r backup.Report) {
	for _, warning := range r.Warnings {
		warn("%s", warning)
	}
}

type backupReport struct {
	backup.Report
	Current bool `json:"current"` // False if it is from a member that could not catch up.
	dir     dirFlag
}

func (r backupReport) describe(w io.Writer) {
	printRow(w, "%s holds all that was accepted before %s: %s in %s.", r.dir, timeText(r.Began), sizeText(r.Bytes), countOf(r.Files, "file"))
	printRow(w, "Copied %s and pruned %s.", sizeText(r.CopiedBytes), countOf(r.PrunedFiles, "file"))
	describeKeep(w, r.Report)
}

func describeKeep(w io.Writer, r backup.Report) {
	if r.KeepSeconds > 0 || r.ExpiredBytes > 0 {
		printRow(w, "It keeps expired segments for %s more, which takes %s now.", spanText(r.KeepSeconds), sizeText(r.ExpiredBytes))
	}
}
