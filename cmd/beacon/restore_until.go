package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/beacon/beacon/cmd/beacon/internal/when"
	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/backup"
	"github.com/beacon/beacon/qmail"
)

// momentFlag is a log offset if it is a bare number, and otherwise a time.
type momentFlag backup.Moment

func (f *momentFlag) UnmarshalText(text []byte) error {
	if offset, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 63); err == nil {
		*f = momentFlag{Offset: engine.Offset(offset)}
		return nil
	}
	var t cutoffFlag
	err := t.UnmarshalText(text)
	*f = momentFlag{Time: t.time()}
	return err
}

func (f momentFlag) String() string {
	if f.Time.IsZero() {
		return backup.Moment(f).String()
	}
	return when.Text(f.Time)
}

type rewindReport struct {
	Time             string        `json:"time,omitempty"`
	End              engine.Offset `json:"end"`
	LastEvent        string        `json:"last_event"`
	RetentionSeconds int64         `json:"retention_seconds"`
	Undone           []undoneLine  `json:"undone"`
	UndoneDeliveries int64         `json:"undone_deliveries"`
	Partial          bool          `json:"partial"`
	LeavesCluster    string        `json:"leaves_cluster,omitempty"`

	plan *backup.Rewind
	zone *time.Location
}

type undoneLine struct {
	Kind             string         `json:"kind"`
	Offset           engine.Offset  `json:"offset"`
	Time             string         `json:"time"`
	Mailbox          *qmail.Mailbox `json:"mailbox,omitempty"`
	Tells            int            `json:"tells,omitempty"`
	Blocks           []engine.Block `json:"blocks,omitempty"`
	RetentionSeconds int64          `json:"retention_seconds,omitempty"`
}

// rewindReport is nil without --until.
func (v *restoreVerb) rewindReport(plan *backup.Rewind) *rewindReport {
	if plan == nil {
		return nil
	}
	r := &rewindReport{
		End: plan.End, LastEvent: jsonTime(plan.LastEvent), RetentionSeconds: wholeSeconds(cmp.Or(plan.Retention, engine.DefaultRetention)),
		Undone: []undoneLine{}, UndoneDeliveries: plan.Deliveries, Partial: plan.Partial, LeavesCluster: plan.Cluster,
		plan: plan, zone: time.Local,
	}
	if until := v.Until.Time; !until.IsZero() {
		r.Time = until.Format(time.RFC3339Nano)
		r.zone = until.Location()
	}
	for _, u := range plan.Undone {
		line := undoneLine{u.Kind.String(), u.Offset, jsonTime(u.Time), nil, u.Tells, u.Blocks, wholeSeconds(u.Retention)}
		if u.Kind == engine.PurgeEvent {
			line.Mailbox = &u.Mailbox
		}
		r.Undone = append(r.Undone, line)
	}
	return r
}

func (r *rewindReport) describe(w io.Writer, undoes string) {
	printRow(w, "The log ends at offset %d, with an event of %s.", r.End, when.Text(r.plan.LastEvent.In(r.zone)))
	if len(r.Undone) == 0 {
		printRow(w, "That %s %s, and no purge or block.", undoes, countOf(r.UndoneDeliveries, "later delivery"))
	} else {
		printRow(w, "That %s %s, and:", undoes, countOf(r.UndoneDeliveries, "later delivery"))
	}
	for _, u := range r.plan.Undone {
		for _, what := range undoneTexts(u) {
			printRow(w, "  %s\toffset %d\t%s", when.Text(u.Time.In(r.zone)), u.Offset, what)
		}
	}
	if r.Partial {
		printRow(w, "The backup lacks some later events, so the list may not be all.")
	}
	if r.undoes(engine.RetentionEvent) {
		printRow(w, "The retention goes back to %s.", spanText(r.RetentionSeconds))
	}
	if r.undoes(engine.PurgeEvent) {
		printRow(w, "Purged Tells come back. Purge again those that must stay gone, before you start the beacon.")
	}
	if r.LeavesCluster != "" {
		printRow(w, "The restored store cannot rejoin the cluster %s, which would repeat all that. Stop every node, and found a new cluster from it with beacon cluster init.", r.LeavesCluster)
	}
}

func (r *rewindReport) undoes(kind engine.EventKind) bool {
	return slices.ContainsFunc(r.plan.Undone, func(u backup.Undone) bool { return u.Kind == kind })
}

func undoneTexts(u backup.Undone) (texts []string) {
	switch u.Kind {
	case engine.PurgeEvent:
		return []string{fmt.Sprintf("the purge of %s from %s", countOf(u.Tells, "Tell"), u.Mailbox)}
	case engine.RetentionEvent:
		return []string{"the retention of " + spanText(wholeSeconds(u.Retention))}
	default:
		for _, b := range u.Blocks {
			texts = append(texts, fmt.Sprintf("the %s of %s", u.Kind, b))
		}
		return texts
	}
}
