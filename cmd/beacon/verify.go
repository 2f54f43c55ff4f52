package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server/admin"
)

type verifyVerb struct{ storeFlags }

func (*verifyVerb) Help() string {
	return `Reads every record that has not expired, replays them into a temporary index and compares the real one with it. It changes nothing, works on a running beacon, and exits 1 if anything is wrong.

Examples:

    beacon verify --data /var/lib/beacon
    beacon verify --json | jq .damage`
}

func (v *verifyVerb) Run(ctx context.Context) error {
	found, err := v.verify(ctx)
	if err != nil {
		return err
	}
	if err := printReport(newVerifyReport(found), v.JSON); err != nil || found.Sound() {
		return err
	}
	if len(found.Damage) == 0 {
		return fmt.Errorf("the index of %s does not match its log. Nothing was changed. With the beacon stopped, run \"beacon rebuild --data %[1]s\"", v.Data)
	}
	return fmt.Errorf("%w. Nothing was changed. Run \"beacon repair --data %s\" to see what a repair would drop", found.Damage[0], v.Data)
}

func (f *storeFlags) verify(ctx context.Context) (found admin.Verification, err error) {
	err = f.withStore(ctx, engine.Options{ReadOnly: true}, func(store admin.Store) (err error) {
		bar := newByteBar("verifying")
		defer bar.clear()
		found, err = store.Verify(ctx, bar.set)
		return err
	})
	return found, interrupted(ctx, err, nothingChanged)
}

type verifyReport struct {
	Sound        bool         `json:"sound"`
	Events       int64        `json:"events"`
	Damage       []damageLine `json:"damage"`
	Torn         *damageLine  `json:"torn_tail,omitempty"`
	IndexMissing bool         `json:"index_missing"`
	IndexFault   string       `json:"index_fault,omitempty"`
	Mismatches   []tellPlace  `json:"mismatches"`
}

type damageLine struct {
	File   string        `json:"file"`
	Byte   int64         `json:"byte"`
	Offset engine.Offset `json:"offset"`
	Bytes  int64         `json:"bytes"`
	Cause  string        `json:"cause"`
	// Tells are those that the index still knows to have been there.
	Tells []tellPlace `json:"tells"`
	text  string
}

type tellPlace struct {
	Mailbox qmail.Mailbox `json:"mailbox"`
	Offset  engine.Offset `json:"offset"`
}

func newDamageLine(d *engine.Damage) damageLine {
	return damageLine{d.File, d.Position, d.From, int64(d.To - d.From), d.Cause, []tellPlace{}, d.Error()}
}

func newVerifyReport(v admin.Verification) verifyReport {
	fault, _, _ := strings.Cut(v.IndexFault, "\n") // Pebble adds a line that means nothing to an operator.
	r := verifyReport{
		Sound: v.Sound(), Events: v.Events, IndexMissing: v.IndexMissing, IndexFault: fault,
		Damage: []damageLine{}, Mismatches: []tellPlace{},
	}
	for _, d := range v.Damage {
		r.Damage = append(r.Damage, newDamageLine(d))
	}
	if v.Torn != nil {
		r.Torn = new(newDamageLine(v.Torn))
	}
	for _, m := range v.Mismatches {
		list := &r.Mismatches
		if i := slices.IndexFunc(v.Damage, func(d *engine.Damage) bool { return d.From <= m.Offset && m.Offset < d.To }); i >= 0 {
			list = &r.Damage[i].Tells
		}
		*list = append(*list, tellPlace(m))
	}
	return r
}

func (r verifyReport) describe(w io.Writer) {
	for _, d := range r.Damage {
		printRow(w, "%s", d.text)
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

func describePlaces(w io.Writer, what string, places []tellPlace) {
	const shown = 10
	for _, p := range places[:min(len(places), shown)] {
		printRow(w, "  %s %s, at log offset %d", what, p.Mailbox, p.Offset)
	}
	if len(places) > shown {
		printRow(w, "  and more, of which --json lists up to a thousand")
	}
}
