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

	"github.com/beacon/beacon/cmd/beacon/internal/holdings"
	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// Without --all, a person is shown this many.
const (
	shownTells   = 20
	shownSenders = 10
)

// tellList is the part of a report that lists Tells, however many, and sums them up by sender.
type tellList struct {
	Senders []holdings.Sender `json:"senders"`
	Tells   [0]heldLine       `json:"tells"` // Marks where print puts them.

	all, asJSON bool
	tally       holdings.Tally
	latest      []heldLine     // For a shortened list.
	whole       holdings.Spool // Otherwise the list, as it will be printed.
	copyErr     error
}

// heldLine leaves out the record, whose locker code is a secret.
type heldLine struct {
	*recordFacts
	Damaged   bool          `json:"damaged,omitempty"`
	Version   qmail.Version `json:"version"`
	Published time.Time     `json:"published,omitzero"`
	Age       int64         `json:"age_seconds"`
	AckedBy   []int         `json:"acked_by"`
	Offset    engine.Offset `json:"offset"`
	Cursor    qmail.Cursor  `json:"cursor"`
}

// recordFacts is what can be shown of a record.
type recordFacts struct {
	GUID      qmail.GUID      `json:"guid"`
	Sender    qmail.Mailbox   `json:"sender"`
	Timestamp qmail.Timestamp `json:"timestamp"`
	Files     int             `json:"files"`
	FileSize  uint32          `json:"file_size"`
}

func factsOf(r qmail.Record) *recordFacts {
	if r == nil {
		return nil
	}
	return &recordFacts{r.GUID(), r.Sender(), r.Timestamp(), r.Files(), r.FileSize()}
}

// deviceNumbers keeps JSON from taking a list of devices for bytes.
func deviceNumbers(devices []qmail.Device) []int {
	numbers := make([]int, len(devices))
	for i, d := range devices {
		numbers[i] = int(d)
	}
	return numbers
}

func (r *tellList) add(t *engine.HeldTell) error {
	r.tally.Add(t)
	line := heldLine{
		recordFacts: factsOf(t.Record),
		Damaged:     t.Record == nil,
		Version:     t.Version,
		Published:   t.Published.UTC(),
		Age:         wholeSeconds(t.Age),
		AckedBy:     deviceNumbers(t.AckedBy),
		Offset:      t.Offset,
		Cursor:      t.Cursor,
	}
	switch {
	case r.asJSON:
		return r.addJSON(line)
	case r.all:
		_, err := io.WriteString(&r.whole, line.row()+rowEnd(r.tally.Tells))
		return err
	}
	if len(r.latest) == shownTells {
		r.latest = r.latest[1:]
	}
	r.latest = append(r.latest, line)
	return nil
}

func (r *tellList) addJSON(line heldLine) error {
	text, err := json.Marshal(line)
	if err != nil {
		return err
	}
	if r.tally.Tells > 1 {
		text = append([]byte(","), text...)
	}
	_, err = r.whole.Write(text)
	return err
}

// print prints the report of which the list is a part.
func (r *tellList) print(outer report) error {
	r.Senders = r.tally.Senders()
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

func (t heldLine) row() string {
	ackedBy := cmp.Or(strings.Trim(fmt.Sprint(t.AckedBy), "[]"), "-")
	if t.Damaged {
		return fmt.Sprintf("damaged, at log offset %d\t%d\t\t\t\t\t%s", t.Offset, t.Version, ackedBy)
	}
	sent := timeText(time.Unix(int64(t.Timestamp), 0))
	return fmt.Sprintf("%s\t%d\t%s\t%s\t%s\t%s\t%s", t.GUID, t.Version, t.Sender, sent, timeText(t.Published), spanText(t.Age), ackedBy)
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
			printRow(w, "These sent the most; --all lists %s.", countOf(len(r.Senders), "sender"))
			return
		}
		printRow(w, "%s\t%s\t%s\t%s", s.Sender, humanize.Comma(int64(s.Tells)), timeText(s.First), timeText(s.Last))
	}
}

func (r *tellList) describeTells(w io.Writer) {
	if r.tally.Tells > 0 {
		printRow(w, "\nGUID\tVERSION\tSENDER\tSENDER'S CLOCK\tPUBLISHED\tAGE\tACKED BY")
	}
	_, r.copyErr = io.Copy(w, r.whole.Reader())
	for _, t := range r.latest {
		printRow(w, "%s", t.row())
	}
	if !r.all && r.tally.Tells > shownTells {
		printRow(w, "These are the latest %d; --all lists %s.", shownTells, countOf(r.tally.Tells, "Tell"))
	}
}
