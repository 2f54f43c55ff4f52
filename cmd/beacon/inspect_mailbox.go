package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/beacon/beacon/cmd/beacon/internal/control"
	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

type mailboxReport struct {
	Mailbox   qmail.Mailbox `json:"mailbox"`
	Issued    *bool         `json:"issued,omitempty"`
	CoinError string        `json:"coin_error,omitempty"`
	Parked    int           `json:"parked_polls"`
	Tells     []heldLine    `json:"tells"`
	Devices   []deviceLine  `json:"devices"`
	beaconReport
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

type deviceLine struct {
	Device  qmail.Device `json:"device"`
	Acked   int          `json:"acked"`
	Unacked int          `json:"unacked"`
}

func newMailboxReport(m qmail.Mailbox, box control.Mailbox) mailboxReport {
	r := mailboxReport{m, box.Issued, box.CoinError, box.Parked, []heldLine{}, []deviceLine{}, newBeaconReport(box.Beacon)}
	var acked [256]int
	readable := 0
	for _, t := range box.Tells {
		r.Tells = append(r.Tells, heldLine{
			factsOf(t.Record), t.Record == nil, t.Version, t.Published.UTC(), wholeSeconds(t.Age), deviceNumbers(t.AckedBy), t.Offset, t.Cursor,
		})
		if t.Record != nil {
			readable++
			for _, d := range t.AckedBy {
				acked[d]++
			}
		}
	}
	for d, n := range acked {
		if n > 0 {
			r.Devices = append(r.Devices, deviceLine{qmail.Device(d), n, readable - n})
		}
	}
	return r
}

func (r mailboxReport) describe(w io.Writer) {
	printRow(w, "Mailbox\t%s (%d:%d)", r.Mailbox, r.Mailbox.Denomination, r.Mailbox.Serial)
	printRow(w, "Coin\t%s", r.coinText())
	if holds := countOf(len(r.Tells), "Tell"); r.Running && len(r.Tells) >= r.Quota {
		printRow(w, "Holds\t%s: it is full, and refuses new ones", holds)
	} else {
		printRow(w, "Holds\t%s", holds)
	}
	if r.Running {
		printRow(w, "Listening\t%s", countOf(r.Parked, "parked poll"))
	}
	for _, d := range r.Devices {
		printRow(w, "Device %d\t%d acked, %d unacked", d.Device, d.Acked, d.Unacked)
	}
	if len(r.Tells) > 0 {
		printRow(w, "\nGUID\tVERSION\tSENDER\tSENDER'S CLOCK\tPUBLISHED\tAGE\tACKED BY")
	}
	for _, t := range r.Tells {
		ackedBy := cmp.Or(strings.Trim(fmt.Sprint(t.AckedBy), "[]"), "-")
		if t.Damaged {
			printRow(w, "damaged, at log offset %d\t%d\t\t\t\t\t%s", t.Offset, t.Version, ackedBy)
			continue
		}
		sent := timeText(time.Unix(int64(t.Timestamp), 0))
		printRow(w, "%s\t%d\t%s\t%s\t%s\t%s\t%s", t.GUID, t.Version, t.Sender, sent, timeText(t.Published), spanText(t.Age), ackedBy)
	}
	r.beaconReport.describe(w)
}

func (r mailboxReport) coinText() string {
	switch {
	case r.CoinError != "":
		return "cannot be read: " + r.CoinError
	case r.Issued == nil:
		return "unknown: the store has no key store of its own"
	case *r.Issued:
		return "issued"
	case r.Running:
		return "not issued here, so it can neither receive nor fetch"
	}
	return "not issued in the embedded key store"
}
