package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/beacon/beacon/server"
	"github.com/beacon/beacon/server/admin"
)

type topVerb struct {
	adminFlags
	Last  durationFlag `default:"10m" placeholder:"DURATION" help:"How far to look back, from 1m to 24h (default: 10m)."`
	Limit countFlag    `default:"10" placeholder:"N" help:"Mailboxes in each list, at most 1,000 (default: 10)."`
}

func (*topVerb) Help() string {
	return `It needs a running beacon, which counts in memory and forgets when it stops. It speaks for the whole cluster. A Tell to three recipients counts three. Among very many mailboxes a count may be a little too low, and the list then says by how much at most.

Examples:

    beacon top
    beacon top --last 6h --limit 3
    beacon top --url https://beacon.example:51011 --token-file alice.token --json`
}

func (v *topVerb) Validate() error {
	if window := time.Duration(v.Last); window < time.Minute || window > server.MaxTopWindow {
		return errors.New("--last must be from 1m to 24h")
	}
	if v.Limit < 1 || v.Limit > server.MaxTopRanks {
		return fmt.Errorf("--limit must be from 1 to %s", humanize.Comma(server.MaxTopRanks))
	}
	return nil
}

func (v *topVerb) Run(ctx context.Context) error {
	beacon, err := v.runningBeacon()
	if err != nil {
		return err
	}
	top, err := beacon.Top(ctx, time.Duration(v.Last), int(v.Limit))
	if err != nil {
		return interrupted(ctx, err, nothingChanged)
	}
	return printReport(topReport(top), v.JSON)
}

type topReport admin.Top

func (r topReport) describe(w io.Writer) {
	printRow(w, "In the last %s, %s delivered and %s refused.",
		spanText(r.Seconds), countOf(int64(r.Senders.Total), "Tell"), humanize.Comma(int64(r.Refused.Total)))
	describeRanking(w, "SENDER\tSENT", r.Senders)
	describeRanking(w, "RECIPIENT\tRECEIVED", r.Recipients)
	describeRanking(w, "SENDER\tREFUSED", r.Refused)
	describeSilence(w, r.SilentNodes)
}

func describeRanking(w io.Writer, heading string, ranking server.Ranking) {
	if len(ranking.Ranks) == 0 {
		return
	}
	printRow(w, "\n%s\tSHARE", heading)
	for _, rank := range ranking.Ranks {
		printRow(w, "%s\t%s\t%.1f%%", rank.Mailbox, humanize.Comma(int64(rank.Count)), 100*float64(rank.Count)/float64(ranking.Total))
	}
	if ranking.Margin > 0 {
		printRow(w, "A count may be too low by up to %s.", humanize.Comma(int64(ranking.Margin)))
	}
}

func describeSilence(w io.Writer, nodes []string) {
	if len(nodes) > 0 {
		printRow(w, "\nThis lacks the figures of nodes that did not answer: %s.", strings.Join(nodes, ", "))
	}
}
