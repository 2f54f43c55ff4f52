package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/server/admin"
)

type mailboxListVerb struct {
	adminFlags
	Top *countFlag `placeholder:"N" help:"Only the N that hold the most Tells, fullest first. At most 100,000."`
}

func (*mailboxListVerb) Help() string {
	return `Lists each mailbox that holds a Tell or is issued in the embedded key store, by address. It works on a running beacon. The empty mailboxes of a folder given with --coins are left out.

Examples:

    beacon mailbox list --data /var/lib/beacon --top 10
    beacon mailbox list --json | jq -r '.mailboxes[] | select(.tells == 0).mailbox'`
}

func (v *mailboxListVerb) Validate() error {
	if v.Top != nil && (*v.Top < 1 || *v.Top > engine.MaxFullest) {
		return fmt.Errorf("--top must be from 1 to %s; without it, all are listed", humanize.Comma(engine.MaxFullest))
	}
	return nil
}

func (v *mailboxListVerb) Run(ctx context.Context) error {
	list := []admin.ListedMailbox{}
	var top int
	if v.Top != nil {
		top = int(*v.Top)
	}
	err := v.withStore(ctx, engine.Options{ReadOnly: true}, func(store admin.Store) error {
		return store.Mailboxes(ctx, top, func(m admin.ListedMailbox) error {
			list = append(list, m)
			return nil
		})
	})
	if err != nil {
		return interrupted(ctx, err, nothingChanged)
	}
	if top == 0 {
		slices.SortFunc(list, func(a, b admin.ListedMailbox) int { return event.CompareMailboxes(a.Mailbox, b.Mailbox) })
	}
	return printReport(mailboxListReport{list}, v.JSON)
}

type mailboxListReport struct {
	Mailboxes []admin.ListedMailbox `json:"mailboxes"`
}

func (r mailboxListReport) describe(w io.Writer) {
	if len(r.Mailboxes) > 0 {
		printRow(w, "MAILBOX\tTELLS")
	}
	total := storeCounts{Mailboxes: int64(len(r.Mailboxes))}
	for i, m := range r.Mailboxes {
		remark := ""
		if m.Issued != nil && !*m.Issued {
			remark = " (not issued in the embedded key store)"
		}
		_, _ = fmt.Fprintf(w, "%s\t%d%s%s", m.Mailbox, m.Tells, remark, rowEnd(i+1)) // A failure shows at the flush.
		total.Tells += int64(m.Tells)
	}
	printRow(w, "%s.", total)
}
