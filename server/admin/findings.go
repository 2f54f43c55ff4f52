package admin

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/beacon/beacon/server"
)

// Finding is one sentence or two on why a mailbox's mail did or did not arrive.
type Finding struct {
	Severity Severity `json:"severity" jsonschema:"critical, warning, info or ok."`
	Text     string   `json:"text"`
}

// Severity says how much a Finding matters.
type Severity string

// The severities, worst first.
const (
	Critical Severity = "critical" // No mail can arrive, or some is lost.
	Warning  Severity = "warning"  // Some mail was refused, or the answer is incomplete.
	Info     Severity = "info"
	OK       Severity = "ok"
)

var severities = []Severity{Critical, Warning, Info, OK}

// causes explains each reason of a non-delivery.
var causes = map[string]string{
	"not_issued":      "the recipient was not issued here",
	"other_sender":    "the recipient holds the same GUID from another sender",
	"blocked":         "the sender was blocked",
	"at_quota":        "the recipient's mailbox was full",
	"over_share":      "the sender had used its share of a mailbox that is half full",
	"rate_limited":    "the sender was over the rate limit",
	"over_allowance":  "the sender had used its daily allowance",
	"busy":            "the beacon was too busy",
	"disk_refused":    "the beacon's disk was full or had failed",
	"coin_page_error": "a recipient's coin page could not be read",
	"gate_refused":    "the upstream refused, as it does for an unpaid fee or a blacklisted sender",
	"gate_down":       "the upstream was down or slow",
	"internal":        "of an error, which the beacon's log names",
}

// examination collects the findings on one mailbox.
type examination struct {
	box      *Mailbox
	findings []Finding
}

func findingsOf(box *Mailbox) []Finding {
	e := examination{box: box}
	e.examineCoin()
	e.examineRoom()
	e.examineBlocks()
	e.examineNonDeliveries()
	e.examineNodes()
	e.examineMail()
	slices.SortStableFunc(e.findings, func(a, b Finding) int {
		return slices.Index(severities, a.Severity) - slices.Index(severities, b.Severity)
	})
	return e.findings
}

func (e *examination) add(severity Severity, format string, args ...any) {
	e.findings = append(e.findings, Finding{Severity: severity, Text: fmt.Sprintf(format, args...)})
}

func (e *examination) examineCoin() {
	box := e.box
	switch {
	case box.CoinError != "":
		e.add(Critical, "Its coin cannot be read, so it can neither receive nor fetch: %s.", box.CoinError)
	case box.Running && box.Issued != nil && !*box.Issued:
		e.add(Critical, "This address is not issued here, so it can neither receive nor fetch. Check the address, or issue it.")
	}
}

func (e *examination) examineRoom() {
	box := e.box
	if box.Running && box.Tells >= box.Quota {
		e.add(Critical, "The mailbox is full, and refuses new Tells until some expire or are purged.")
	}
	if box.Damaged > 0 {
		e.add(Critical, "It holds %s, which no device can fetch. Run \"beacon verify\".", CountOf(box.Damaged, "damaged Tell"))
	}
}

func (e *examination) examineBlocks() {
	var keptOut, shielded []string
	isBlockedForAll := false
	for _, block := range e.box.Blocks {
		switch {
		case block.To == nil:
			isBlockedForAll = true
		case block.Sender == e.box.Mailbox:
			shielded = append(shielded, block.To.String())
		default:
			keptOut = append(keptOut, block.Sender.String())
		}
	}
	if isBlockedForAll {
		e.add(Warning, "This address is blocked as a sender, for every recipient. It can still receive.")
	} else if len(shielded) > 0 {
		e.add(Warning, "This address is blocked as a sender, for %s.", Series(shielded))
	}
	if len(keptOut) > 0 {
		e.add(Info, "It gets no mail from %s, because of a block.", Series(keptOut))
	}
}

func (e *examination) examineNonDeliveries() {
	incoming := map[string][]server.NonDelivery{}
	outgoing := map[string][]server.NonDelivery{}
	for _, n := range e.box.NonDeliveries {
		if n.Recipient == e.box.Mailbox {
			incoming[n.Reason] = append(incoming[n.Reason], n)
		} else {
			outgoing[n.Reason] = append(outgoing[n.Reason], n)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(incoming)) {
		missed := incoming[reason]
		last := missed[len(missed)-1]
		e.add(Warning, "%s to it did not arrive, because %s. The last was from %s, %s.",
			CountOf(len(missed), "recent Tell"), causeOf(reason), last.Sender, ago(last.Time))
	}
	for _, reason := range slices.Sorted(maps.Keys(outgoing)) {
		missed := outgoing[reason]
		last := missed[len(missed)-1]
		e.add(Warning, "%s from it did not arrive, because %s. The last was to %s, %s.",
			CountOf(len(missed), "recent Tell"), causeOf(reason), last.Recipient, ago(last.Time))
	}
}

// causeOf also copes with a reason that only a newer node knows.
func causeOf(reason string) string {
	if cause, known := causes[reason]; known {
		return cause
	}
	return "of " + reason
}

func (e *examination) examineNodes() {
	if e.box.Behind != "" {
		e.add(Warning, "The latest Tells may be missing here, so ask another node: %s.", e.box.Behind)
	}
}

func (e *examination) examineMail() {
	box := e.box
	if box.Tells == 0 {
		e.add(Info, "It holds no Tell: none has arrived, or all have expired or were purged.")
	} else {
		e.examineFetching()
	}
	switch {
	case box.ParkedPolls > 0:
		e.add(OK, "It is listening with %s, so a new Tell reaches it at once.", CountOf(box.ParkedPolls, "parked poll"))
	case box.Running && len(box.SilentNodes) == 0:
		e.add(Info, "No device is listening now, so new Tells wait until one asks.")
	}
}

func (e *examination) examineFetching() {
	box := e.box
	if last := box.Latest[len(box.Latest)-1]; !last.Damaged {
		e.add(OK, "It holds %s. The last came from %s, %s.", CountOf(box.Tells, "Tell"), last.Sender, ago(last.Published))
	}
	var lagging []string
	for _, d := range box.Devices {
		if d.Unacked > 0 {
			lagging = append(lagging, fmt.Sprintf("device %d has yet to ack %s", d.Device, CountOf(d.Unacked, "Tell")))
		}
	}
	switch {
	case len(box.Devices) == 0:
		e.add(Info, "No device has acked any of its Tells. They have not been fetched, or its client sends no acks.")
	case len(lagging) > 0:
		e.add(Info, "Its mail is here, but %s.", Series(lagging))
	default:
		e.add(OK, "Every device that acks has all of its Tells.")
	}
}

func ago(t time.Time) string {
	if time.Since(t) < time.Second {
		return "just now"
	}
	return humanize.Time(t)
}

// CountOf writes "1 Tell" or "1,901 Tells".
func CountOf[N int | int64](n N, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}

// Series writes "a, b and c", and only counts what comes after the first few.
func Series(words []string) string {
	const shown = 5
	if len(words) <= shown {
		return english.WordSeries(words, "and")
	}
	return fmt.Sprintf("%s and %s more", strings.Join(words[:shown], ", "), humanize.Comma(int64(len(words)-shown)))
}
