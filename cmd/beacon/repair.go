package main

import (
	"context"
	"fmt"
	"io"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/server/admin/api"
)

type repairVerb struct {
	storeFlags
	Apply bool `help:"Carry the repair out. The beacon must be stopped."`
}

func (*repairVerb) Help() string {
	return `Without --apply it only says what it would drop. With it, it keeps the damaged bytes in the store's "damaged" folder, drops them from the log, rebuilds the index and expires all cursors. No good record is touched, and a sound store is left alone.

A node of a cluster drops nothing. When it next starts, it fetches its log from the journal again.

Examples:

    beacon repair --data /var/lib/beacon
    beacon repair --data /var/lib/beacon --apply`
}

func (v *repairVerb) Run(ctx context.Context) error {
	if _, err := api.Dial(v.dir()); err == nil && v.Apply {
		return fmt.Errorf("%s is in use by a running beacon: stop that beacon first", v.Data)
	}
	found, err := verify(ctx, v.withStore)
	if err != nil {
		return err
	}
	r := repairReport{verifyReport: verifyReport(found), Applied: v.Apply && !found.Sound, dir: v.dir(), isMember: v.isMember()}
	if r.Applied {
		var spans []*engine.Damage
		for _, d := range found.Damage {
			spans = append(spans, d.Span())
		}
		bar := newByteBar("repairing")
		err := engine.Repair(ctx, v.dir(), engine.Options{OnReplay: bar.set}, spans)
		bar.clear()
		if err != nil {
			return interrupted(ctx, err, "the store is usable, and the repair can be run again")
		}
	}
	return printReport(r, v.JSON)
}

type repairReport struct {
	verifyReport
	Applied  bool `json:"applied"`
	dir      string
	isMember bool
}

func (r repairReport) describe(w io.Writer) {
	r.verifyReport.describe(w)
	if r.Sound {
		printRow(w, "There is nothing to repair.")
		return
	}
	printRow(w, "")
	if r.isMember {
		r.describeForMember(w)
	} else {
		r.describeForSingle(w)
	}
	if !r.Applied {
		printRow(w, "Nothing was changed. With the beacon stopped, run \"beacon repair --data %s --apply\".", r.dir)
	}
}

func (r repairReport) describeForMember(w io.Writer) {
	switch {
	case len(r.Damage) == 0 && r.Applied:
		printRow(w, "Rebuilt the index. All cursors of the cluster expire when this node next starts. Nothing was dropped.")
	case len(r.Damage) == 0:
		printRow(w, "A repair would drop nothing. It would rebuild the index and expire all cursors of the cluster.")
	case r.Applied:
		printRow(w, "Kept the damaged bytes in %s. Now start this node: it fetches its log from the journal again. Cursors stay valid.", engine.DamagedDir(r.dir))
	default:
		printRow(w, "A repair would drop nothing. It would have this node fetch its log from the journal again, when it next starts.")
	}
}

func (r repairReport) describeForSingle(w io.Writer) {
	var bytes int64
	for _, d := range r.Damage {
		bytes += d.Bytes
	}
	dropped := fmt.Sprintf("%s (%s)", countOf(len(r.Damage), "damaged span"), sizeText(bytes))
	aside := engine.DamagedDir(r.dir)
	switch {
	case len(r.Damage) == 0 && r.Applied:
		printRow(w, "Rebuilt the index and expired all cursors. Nothing was dropped.")
	case len(r.Damage) == 0:
		printRow(w, "A repair would drop nothing. It would rebuild the index and expire all cursors.")
	case r.Applied:
		printRow(w, "Dropped %s, kept the bytes in %s, rebuilt the index and expired all cursors.", dropped, aside)
	default:
		printRow(w, "A repair would drop %s, keep the bytes in %s, rebuild the index and expire all cursors.", dropped, aside)
	}
	if len(r.Damage) > 0 {
		printRow(w, "Warning: a dropped edit brings back the version before it, and a dropped ack shows its Tell again.")
	}
}
