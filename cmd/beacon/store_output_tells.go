package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/beacon/beacon/cmd/beacon/internal/spool"
	"github.com/beacon/beacon/server/admin"
)

// shownSenders is how many a person is shown without --all.
const shownSenders = 10

// tellList is the part of a report that lists Tells, however many, and sums them up by sender.
type tellList struct {
	Senders []admin.Sender `json:"senders"`
	Tells   [0]admin.Tell  `json:"tells"` // Marks where print puts them.

	all, asJSON    bool
	spansMailboxes bool
	digest         admin.Digest
	total          int

	listed  int
	whole   spool.Buffer // With all or asJSON, the list as it will be printed.
	copyErr error
}

func newTellList(all, asJSON, spansMailboxes bool) tellList {
	return tellList{all: all, asJSON: asJSON, spansMailboxes: spansMailboxes}
}

// visitor is nil unless every Tell is wanted.
func (r *tellList) visitor() func(admin.Tell) error {
	switch {
	case r.asJSON:
		return r.addJSON
	case r.all:
		return r.addRow
	default:
		return nil
	}
}

func (r *tellList) addRow(t admin.Tell) error {
	r.listed++
	_, err := io.WriteString(&r.whole, rowOf(t)+rowEnd(r.listed))
	return err
}

func (r *tellList) addJSON(t admin.Tell) error {
	r.listed++
	text, err := json.Marshal(t)
	if err != nil {
		return err
	}
	if r.listed > 1 {
		text = append([]byte(","), text...)
	}
	_, err = r.whole.Write(text)
	return err
}

// sumUp comes after the last Tell.
func (r *tellList) sumUp(digest admin.Digest, total int) {
	r.Senders = digest.Senders
	r.digest = digest
	r.total = total
}

func (r *tellList) close() { r.whole.Close() }

// print prints the report of which the list is a part.
func (r *tellList) print(outer report) error {
	if !r.asJSON {
		if err := printReport(outer, false); err != nil {
			return err
		}
		return r.copyErr // Set by describeTells, which printReport has called.
	}
	frame, err := json.Marshal(outer)
	if err != nil {
		return err
	}
	const opening = `"tells":[`
	split := bytes.Index(frame, []byte(opening)) + len(opening)
	_, err = io.Copy(os.Stdout, io.MultiReader(bytes.NewReader(frame[:split]), r.whole.Reader(), bytes.NewReader(frame[split:]), strings.NewReader("\n")))
	return err
}

func rowOf(t admin.Tell) string {
	place := ""
	if t.Mailbox != nil {
		place = t.Mailbox.String() + "\t"
	}
	ackedBy := cmp.Or(strings.Trim(fmt.Sprint(t.AckedBy), "[]"), "-")
	if t.RecordFacts == nil {
		return fmt.Sprintf("%sdamaged, at log offset %d\t%d\t\t\t\t\t%s", place, t.Offset, t.Version, ackedBy)
	}
	sent := timeText(time.Unix(int64(t.Timestamp), 0))
	return fmt.Sprintf("%s%s\t%d\t%s\t%s\t%s\t%s\t%s", place, t.GUID, t.Version, t.Sender, sent, timeText(t.Published), spanText(t.AgeSeconds), ackedBy)
}

func (r *tellList) describe(w io.Writer) {
	r.describeSenders(w)
	r.describeTells(w)
}

func (r *tellList) describeSenders(w io.Writer) {
	if len(r.Senders) > 0 {
		printRow(w, "\nSENDER\tTELLS\tFIRST\tLAST")
	}
	for i, s := range r.Senders {
		if i == shownSenders && !r.all {
			printRow(w, "These sent the most; --all lists %s.", countOf(r.digest.SenderCount, "sender"))
			return
		}
		printRow(w, "%s\t%s\t%s\t%s", s.Sender, humanize.Comma(int64(s.Tells)), timeText(s.First), timeText(s.Last))
	}
}

// describeTells shows none of many mailboxes unless all are wanted, since the last few would say nothing.
func (r *tellList) describeTells(w io.Writer) {
	if len(r.digest.Latest) == 0 || r.spansMailboxes && !r.all {
		return
	}
	printRow(w, "\n%sGUID\tVERSION\tSENDER\tSENDER'S CLOCK\tPUBLISHED\tAGE\tACKED BY", choose(r.spansMailboxes, "MAILBOX\t", ""))
	if r.all {
		_, r.copyErr = io.Copy(w, r.whole.Reader())
		return
	}
	for _, t := range r.digest.Latest {
		printRow(w, "%s", rowOf(t))
	}
	if r.total > len(r.digest.Latest) {
		printRow(w, "These are the latest %d; --all lists %s.", len(r.digest.Latest), countOf(r.total, "Tell"))
	}
}
