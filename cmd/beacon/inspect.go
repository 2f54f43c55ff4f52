package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/server"
	"github.com/beacon/beacon/server/admin"
)

type inspectVerb struct {
	storeFlags
	Address *qmail.Mailbox `arg:"" optional:"" help:"A mailbox, like 51.254@bit or 0:13310."`
	All     bool           `help:"List every Tell and sender of the mailbox, as --json does."`
}

func (*inspectVerb) Help() string {
	return `With an address it answers "why did this user not get their mail?": it shows whether the mailbox is issued, how far each device has acked, who has sent the most, the latest Tells and, on a running beacon, the Tells to or from it that were not delivered. It changes nothing and prints no secret.

Examples:

    beacon inspect --data /var/lib/beacon
    beacon inspect --data /var/lib/beacon 51.254@bit
    beacon inspect 51.254@bit --all
    beacon inspect --json | jq .non_delivery_counts`
}

func (v *inspectVerb) Run(ctx context.Context) error {
	if v.Address != nil {
		return v.inspectMailbox(ctx)
	}
	var r report
	err := v.withStore(ctx, engine.Options{ReadOnly: true}, func(store admin.Store) error {
		summary, err := store.Summary(ctx)
		r = newStoreReport(summary)
		return err
	})
	if err != nil {
		return interrupted(ctx, err, nothingChanged)
	}
	return printReport(r, v.JSON) // With the store closed, so that a pager cannot hold its lock.
}

// beaconReport is the part of a report that only a running beacon can give.
type beaconReport struct {
	Running       bool                 `json:"running"`
	Retention     int64                `json:"retention_seconds,omitempty"`
	Quota         int                  `json:"max_tells_per_mailbox,omitempty"`
	NonDeliveries []server.NonDelivery `json:"non_deliveries,omitzero"`
	Reasons       map[string]uint64    `json:"non_delivery_counts,omitzero"`
}

func newBeaconReport(b *admin.Beacon) beaconReport {
	if b == nil {
		return beaconReport{}
	}
	return beaconReport{true, wholeSeconds(b.Retention), b.Quota, orEmpty(b.NonDeliveries), b.Reasons}
}

func (r beaconReport) describe(w io.Writer) {
	const shown = 20
	if !r.Running {
		printRow(w, "\nOnly a running beacon knows of non-deliveries.")
		return
	}
	if len(r.NonDeliveries) == 0 {
		printRow(w, "\nNo recent non-deliveries.")
		return
	}
	var counts []string
	for _, reason := range slices.Sorted(maps.Keys(r.Reasons)) {
		counts = append(counts, fmt.Sprintf("%d %s", r.Reasons[reason], reason))
	}
	printRow(w, "\nNot delivered: %s", strings.Join(counts, ", "))
	printRow(w, "TIME\tSENDER\tRECIPIENT\tGUID\tREASON")
	for _, n := range r.NonDeliveries[max(0, len(r.NonDeliveries)-shown):] {
		if n.GateStatus != 0 {
			n.Reason += fmt.Sprintf(" (status %d)", uint8(n.GateStatus))
		}
		printRow(w, "%s\t%s\t%s\t%s\t%s", timeText(n.Time), n.Sender, n.Recipient, n.GUID, n.Reason)
	}
	if len(r.NonDeliveries) > shown {
		printRow(w, "These are the latest %d; --json lists %d.", shown, len(r.NonDeliveries))
	}
}

type storeReport struct {
	RAIDA qmail.RAIDA `json:"raida"`
	storeCounts
	OldestTellAge int64         `json:"oldest_tell_age_seconds"`
	RunningTime   int64         `json:"running_time_seconds"`
	Segments      int           `json:"segments"`
	LogBytes      int64         `json:"log_bytes"`
	IndexBytes    int64         `json:"index_bytes"`
	FreeDiskBytes int64         `json:"free_disk_bytes"`
	Horizon       engine.Offset `json:"horizon"`
	End           engine.Offset `json:"end"`
	LastBackup    time.Time     `json:"last_backup,omitzero"`
	Damage        uint64        `json:"damage_seen"`
	Parked        int           `json:"parked_polls"`
	Refusal       string        `json:"refusal,omitempty"`
	beaconReport
}

func newStoreReport(s admin.Summary) storeReport {
	t := s.Stats
	return storeReport{
		RAIDA: s.RAIDA, storeCounts: storeCounts{s.Mailboxes, s.Tells},
		OldestTellAge: wholeSeconds(t.OldestTellAge), RunningTime: wholeSeconds(t.RunningTime),
		Segments: t.Segments, LogBytes: t.LogBytes, IndexBytes: t.IndexBytes, FreeDiskBytes: t.FreeDiskBytes,
		Horizon: t.Horizon, End: t.End, LastBackup: t.LastBackup, Damage: t.DamagedRecords, Parked: t.Parked,
		Refusal: s.Refusal, beaconReport: newBeaconReport(s.Beacon),
	}
}

func (r storeReport) describe(w io.Writer) {
	if r.Running {
		printRow(w, "Beacon\tRAIDA %d, running, %s", r.RAIDA, countOf(r.Parked, "parked poll"))
		printRow(w, "Keeps\tup to %s a mailbox, for %s", countOf(r.Quota, "Tell"), roundUnits(r.Retention))
	} else {
		printRow(w, "Beacon\tRAIDA %d, stopped", r.RAIDA)
	}
	if r.Refusal != "" {
		printRow(w, "Refusing Tells\t%s", r.Refusal)
	}
	printRow(w, "Holds\t%s", r.storeCounts)
	if r.Tells > 0 {
		printRow(w, "Oldest Tell\t%s of running time", spanText(r.OldestTellAge))
	}
	printRow(w, "Log\t%s in %s, offsets %d to %d", sizeText(r.LogBytes), countOf(r.Segments, "segment"), r.Horizon, r.End)
	printRow(w, "Index\t%s", sizeText(r.IndexBytes))
	printRow(w, "Free disk\t%s", sizeText(r.FreeDiskBytes))
	if r.LastBackup.IsZero() {
		printRow(w, "Last backup\tnever")
	} else {
		printRow(w, "Last backup\t%s, %s ago", timeText(r.LastBackup), spanText(wholeSeconds(time.Since(r.LastBackup))))
	}
	if r.Damage > 0 {
		printRow(w, "Damage\t%s seen; run \"beacon verify\"", countOf(int64(r.Damage), "damaged span"))
	}
	r.beaconReport.describe(w)
}
