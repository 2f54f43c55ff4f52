package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/beacon/beacon/qmail"
)

// clientOutput prints results on standard output and notes on standard error, a whole line at a
// time, for a person or as JSON.
type clientOutput struct {
	json bool
	mu   sync.Mutex
}

func (f *clientFlags) output() *clientOutput { return &clientOutput{json: f.JSON} }

func (o *clientOutput) print(to *os.File, line fmt.Stringer) (err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.json {
		return json.NewEncoder(to).Encode(line)
	}
	_, err = fmt.Fprintln(to, line)
	return err
}

func (o *clientOutput) result(line fmt.Stringer) error { return o.print(os.Stdout, line) }

func (o *clientOutput) note(event, format string, args ...any) {
	_ = o.print(os.Stderr, noteLine{event, fmt.Sprintf(format, args...)}) // There is nowhere else to say it.
}

type noteLine struct {
	Event   string `json:"event"`
	Message string `json:"message"`
}

func (n noteLine) String() string { return "beacon: " + n.Message }

// tellLine is a received Tell. It leaves out the record, whose locker code is a secret.
type tellLine struct {
	GUID      qmail.GUID      `json:"guid"`
	Sender    qmail.Mailbox   `json:"sender"`
	Timestamp qmail.Timestamp `json:"timestamp"`
	Files     int             `json:"files"`
	FileSize  uint32          `json:"file_size"`
	Beacon    qmail.RAIDA     `json:"beacon"`
	Version   qmail.Version   `json:"version,omitempty"`
	Published string          `json:"published,omitempty"`
	Cursor    qmail.Cursor    `json:"cursor,omitzero"`
	Acked     *bool           `json:"acked,omitempty"`
	Edit      *bool           `json:"edit,omitempty"`
	Path      string          `json:"path,omitempty"`
}

func newTellLine(beacon qmail.RAIDA, r qmail.Record, version qmail.Version, published time.Time) tellLine {
	line := tellLine{
		GUID: r.GUID(), Sender: r.Sender(), Timestamp: r.Timestamp(), Files: r.Files(), FileSize: r.FileSize(),
		Beacon: beacon, Version: version,
	}
	if !published.IsZero() {
		line.Published = jsonTime(published)
	}
	return line
}

func jsonTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

func (t tellLine) String() string {
	parts := []string{
		t.GUID.String(), "from " + t.Sender.String(),
		"sent " + time.Unix(int64(t.Timestamp), 0).UTC().Format(time.RFC3339),
		english.Plural(t.Files, "file", "") + ", " + humanize.IBytes(uint64(t.FileSize)),
		fmt.Sprintf("beacon %d", t.Beacon),
	}
	if t.Version != 0 {
		parts = append(parts, fmt.Sprintf("version %d", t.Version))
	}
	if t.Acked != nil && *t.Acked {
		parts = append(parts, "acked")
	}
	if t.Edit != nil && *t.Edit {
		parts = append(parts, "edited")
	}
	return strings.Join(parts, "  ")
}
