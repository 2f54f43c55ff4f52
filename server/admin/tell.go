package admin

import (
	"time"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/qmail"
)

// Tell is one that a mailbox holds. It leaves out the record, whose locker code is a secret.
type Tell struct {
	Mailbox      *qmail.Mailbox `json:"mailbox,omitempty" jsonschema:"Only in a list that spans all mailboxes."`
	*RecordFacts                // Nil if it is damaged.
	Damaged      bool           `json:"damaged,omitempty"`
	Version      qmail.Version  `json:"version"`
	Published    time.Time      `json:"published,omitzero"`
	AgeSeconds   int64          `json:"age_seconds"`
	AckedBy      []int          `json:"acked_by"`
	Offset       engine.Offset  `json:"offset"`
	Cursor       qmail.Cursor   `json:"cursor,omitzero"`
}

// RecordFacts is what can be shown of a record.
type RecordFacts struct {
	GUID      qmail.GUID      `json:"guid"`
	Sender    qmail.Mailbox   `json:"sender"`
	Timestamp qmail.Timestamp `json:"timestamp"`
	Files     int             `json:"files"`
	FileSize  uint32          `json:"file_size"`
}

func newTell(t *engine.HeldTell) Tell {
	return Tell{
		RecordFacts: factsOf(t.Record),
		Damaged:     t.Record == nil,
		Version:     t.Version,
		Published:   t.Published.UTC(),
		AgeSeconds:  wholeSeconds(t.Age),
		AckedBy:     deviceNumbers(t.AckedBy),
		Offset:      t.Offset,
		Cursor:      t.Cursor,
	}
}

func factsOf(r qmail.Record) *RecordFacts {
	if r == nil {
		return nil
	}
	return &RecordFacts{GUID: r.GUID(), Sender: r.Sender(), Timestamp: r.Timestamp(), Files: r.Files(), FileSize: r.FileSize()}
}

// deviceNumbers keeps JSON from taking a list of devices for bytes.
func deviceNumbers(devices []qmail.Device) []int {
	numbers := make([]int, len(devices))
	for i, d := range devices {
		numbers[i] = int(d)
	}
	return numbers
}
