package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/client"
)

// sentLine is the result of tell. To, CC and BCC list those who got the Tell.
type sentLine struct {
	GUID   qmail.GUID      `json:"guid"`
	Sender qmail.Mailbox   `json:"sender"`
	To     []qmail.Mailbox `json:"to"`
	CC     []qmail.Mailbox `json:"cc,omitempty"`
	BCC    []qmail.Mailbox `json:"bcc,omitempty"`
	// Beacon is set if one beacon took the Tell for all who got it.
	Beacon     *qmail.RAIDA    `json:"beacon,omitempty"`
	Timestamp  qmail.Timestamp `json:"timestamp"`
	Sample     bool            `json:"sample,omitempty"`
	Recipients []fateLine      `json:"recipients"`
}

// fateLine is what became of the Tell for one recipient.
type fateLine struct {
	Address   qmail.Mailbox `json:"address"`
	Kind      string        `json:"kind"`
	Delivered bool          `json:"delivered"`
	Beacon    *qmail.RAIDA  `json:"beacon,omitempty"`
	Retryable *bool         `json:"retryable,omitempty"`
	Error     string        `json:"error,omitempty"`
}

var kindNames = [...]string{qmail.To: "to", qmail.CC: "cc", qmail.BCC: "bcc"}

func newFateLine(fate client.Fate) fateLine {
	line := fateLine{Address: fate.Recipient.Mailbox, Kind: kindNames[fate.Recipient.Kind], Delivered: fate.Delivered}
	if fate.Delivered {
		line.Beacon = new(fate.Server.RAIDA)
	} else {
		line.Retryable = new(fate.Retryable())
		line.Error = fate.Err().Error()
	}
	return line
}

func newSentLine(record qmail.Record, receipt client.Receipt, sample bool) sentLine {
	line := sentLine{GUID: record.GUID(), Sender: record.Sender(), Timestamp: record.Timestamp(), Sample: sample}
	byKind := map[qmail.RecipientKind][]qmail.Mailbox{qmail.To: {}}
	for _, fate := range receipt.Fates {
		line.Recipients = append(line.Recipients, newFateLine(fate))
		if fate.Delivered {
			byKind[fate.Recipient.Kind] = append(byKind[fate.Recipient.Kind], fate.Recipient.Mailbox)
		}
	}
	line.To = byKind[qmail.To]
	line.CC = byKind[qmail.CC]
	line.BCC = byKind[qmail.BCC]
	if beacons := line.beacons(); len(beacons) == 1 {
		line.Beacon = &beacons[0]
	}
	return line
}

// beacons lists those that took the Tell for somebody.
func (s sentLine) beacons() []qmail.RAIDA {
	var beacons []qmail.RAIDA
	for _, r := range s.Recipients {
		if r.Delivered && !slices.Contains(beacons, *r.Beacon) {
			beacons = append(beacons, *r.Beacon)
		}
	}
	return beacons
}

// String has a line for each beacon that took the Tell.
func (s sentLine) String() string {
	var lines []string
	for _, beacon := range s.beacons() {
		to := s.addresses(func(r fateLine) bool { return r.Delivered && *r.Beacon == beacon })
		lines = append(lines, fmt.Sprintf("%s  sent to %s  beacon %d", s.GUID, to, beacon))
	}
	return strings.Join(lines, "\n")
}

func (s sentLine) addresses(matches func(fateLine) bool) string {
	var addresses []string
	for _, r := range s.Recipients {
		if matches(r) {
			addresses = append(addresses, r.Address.String())
		}
	}
	return strings.Join(addresses, ", ")
}

// printReceipt prints the result, and a note for each cause of failure with those whom it befell.
func printReceipt(out *clientOutput, line sentLine, receipt client.Receipt) error {
	for _, failure := range receipt.Failures {
		out.note("failed_over", "%v. The next beacon was tried", failure)
	}
	var causes []string
	for _, r := range line.Recipients {
		if !r.Delivered && !slices.Contains(causes, r.Error) {
			causes = append(causes, r.Error)
			missed := line.addresses(func(other fateLine) bool { return other.Error == r.Error })
			out.note("not_delivered", "not delivered to %s: %s", missed, r.Error)
		}
	}
	if !out.json && len(line.beacons()) == 0 {
		return nil
	}
	return out.result(line)
}
