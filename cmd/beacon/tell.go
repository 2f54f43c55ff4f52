package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/beacon/beacon/cmd/beacon/internal/draft"
	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/client"
)

type tellVerb struct {
	clientFlags
	Recipients []draft.Recipient `arg:"" optional:"" name:"address" help:"Recipients, like 51.254@bit or 0:13310. Add =CODE to pay one from a fee locker of their own."`
	To         []draft.Recipient `placeholder:"ADDRESS" help:"A recipient; repeatable, and the same as an argument."`
	CC         []draft.Recipient `name:"cc" placeholder:"ADDRESS" help:"A recipient of a copy; repeatable."`
	BCC        []draft.Recipient `name:"bcc" placeholder:"ADDRESS" help:"A recipient of a blind copy; repeatable."`
	FeeLocker  qmail.Locker      `placeholder:"CODE" help:"The locker that holds the recipients' inbox fees."`
	Draft      *string           `placeholder:"FILE" help:"Take any of these from JSON, or - for standard input. Other users cannot see its locker codes."`
	Record     *string           `placeholder:"FILE" xor:"time" help:"Send this finished record, or - for standard input."`
	GUID       *qmail.GUID       `name:"guid" placeholder:"GUID" help:"Publish under this GUID. If you sent it before, this is an edit."`
	Timestamp  *draft.Timestamp  `placeholder:"TIME" xor:"time" help:"Date the record: Unix seconds, or a time like 2026-01-31T09:00:00Z."`

	Locker   qmail.Locker   `placeholder:"CODE" help:"The locker code that downloads the mail."`
	Stripe   []draft.Server `placeholder:"RAIDA[:TYPE[:HEX]]" help:"A storage server; repeat it in the order of the stripes."`
	File     []draft.File   `placeholder:"TYPE:SIZE[:CRC]" help:"A file of the mail: meta, then body, then each attachment."`
	FileSize uint32         `placeholder:"BYTES" help:"The record's total file size (default: the sum of the files)."`
	Type     *draft.Type    `placeholder:"TYPE" help:"new_mail (the default), read_receipt or deleted."`
	Device   *deviceFlag    `placeholder:"N" help:"The sender's device (default 0)."`
}

func (*tellVerb) Help() string {
	return `The Tell goes to the first beacon that takes it, and is on its disk when this ends. A beacon skips the addresses that it does not know or its gate refuses, and does not say which. If nothing describes a mail, a sample record is sent.

Examples:

  beacon tell --key 00060000000001.key --server 127.0.0.1:50011 --to 2@bit
  beacon tell --key me.bin --server 127.0.0.1:50011 --draft mail.json
  beacon tell --key me.bin --server 127.0.0.1:50011 --to 2@bit --bcc 3@bit --fee-locker F4R-8WNB --guid 6f1c0e9a4b7d42d8a3f05c2e91b87d10 --locker K7M-Q2XD --stripe 3,8,20:1 --file meta:120 --file body:2048
  beacon tell --key me.bin --server 11=a.example:7000 --server 14=b.example:7000 --record mail.tell 2@bit 0:3`
}

func (v *tellVerb) Validate() error {
	switch err := v.clientFlags.Validate(); {
	case err != nil:
		return err
	case v.Record != nil && *v.Record == "": // An unset shell variable must not send a sample.
		return errors.New("--record must name a file")
	case v.Draft != nil && *v.Draft == "":
		return errors.New("--draft must name a file")
	case v.Draft == nil:
		_, err = v.flags().Envelope()
		return err
	case v.Record != nil && *v.Record == "-" && *v.Draft == "-":
		return errors.New("--record and --draft cannot both read standard input")
	}
	return nil
}

func (v *tellVerb) flags() draft.Tell {
	return draft.Tell{
		To: slices.Concat(v.To, v.Recipients), CC: v.CC, BCC: v.BCC, FeeLocker: v.FeeLocker, GUID: v.GUID, Timestamp: v.Timestamp,
		Mail: draft.Mail{Type: v.Type, Device: (*qmail.Device)(v.Device), Locker: v.Locker, Servers: v.Stripe, Files: v.File, FileSize: v.FileSize},
	}
}

func (v *tellVerb) Run(ctx context.Context) error {
	tell := v.flags()
	if v.Draft != nil {
		saved, err := readFileFlag(*v.Draft, draft.Read)
		if err != nil {
			return fmt.Errorf("--draft %s: %w", *v.Draft, err)
		}
		tell = saved.With(tell)
	}
	envelope, err := tell.Envelope()
	if err != nil {
		return err
	}
	beacons, err := v.connect(client.Options{})
	if err != nil {
		return err
	}
	defer beacons.close()
	record, err := v.record(tell, beacons[0].Mailbox())
	if err != nil {
		return err
	}
	receipt, err := client.SendEnvelope(ctx, beacons, record, envelope)
	if err != nil {
		return explainInterrupt(ctx, err)
	}
	out := v.output()
	for _, failure := range receipt.Failures {
		out.note("failed_over", "%v. The next beacon was tried", failure)
	}
	return out.result(newSentLine(record, envelope, receipt.Server.RAIDA))
}

func (v *tellVerb) record(tell draft.Tell, sender qmail.Mailbox) (qmail.Record, error) {
	switch {
	case v.Record == nil && v.Draft == nil && tell.IsZero():
		return tell.Sample(sender), nil
	case v.Record == nil:
		return tell.Record(sender)
	case !tell.IsZero() || tell.Timestamp != nil:
		return nil, errors.New("--record is sent as it is, so give only recipients, fee lockers and a GUID with it")
	}
	record, err := readFileFlag(*v.Record, readRecord)
	if err != nil {
		return nil, fmt.Errorf("--record %s: %w", *v.Record, err)
	}
	if tell.GUID != nil {
		copy(record, tell.GUID[:])
	}
	return record, nil
}

// readFileFlag reads a file, or standard input for "-".
func readFileFlag[T any](path string, read func(io.Reader) (T, error)) (value T, err error) {
	f := os.Stdin
	if path != "-" {
		if f, err = os.Open(path); err != nil {
			return value, err
		}
		defer f.Close()
	}
	return read(f)
}

func readRecord(r io.Reader) (qmail.Record, error) {
	contents, err := io.ReadAll(io.LimitReader(r, 2*qmail.MaxRecordSize))
	if err != nil {
		return nil, err
	}
	record, err := qmail.ParseRecord(contents)
	if err != nil {
		return nil, fmt.Errorf("%w; the file must hold one binary record, as a .tell file does, and not the mail itself. JSON goes with --draft", err)
	}
	return record, nil
}

type sentLine struct {
	GUID   qmail.GUID      `json:"guid"`
	Sender qmail.Mailbox   `json:"sender"`
	To     []qmail.Mailbox `json:"to"`
	CC     []qmail.Mailbox `json:"cc,omitempty"`
	BCC    []qmail.Mailbox `json:"bcc,omitempty"`
	Beacon qmail.RAIDA     `json:"beacon"`
	// Unconfirmed is set for several addresses, as success then proves only that one of them got it.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
}

func newSentLine(record qmail.Record, e qmail.Envelope, beacon qmail.RAIDA) sentLine {
	byKind := map[qmail.RecipientKind][]qmail.Mailbox{qmail.To: {}}
	for _, r := range e.Recipients {
		byKind[r.Kind] = append(byKind[r.Kind], r.Mailbox)
	}
	return sentLine{record.GUID(), record.Sender(), byKind[qmail.To], byKind[qmail.CC], byKind[qmail.BCC], beacon, len(e.Recipients) > 1}
}

func (s sentLine) String() string {
	var to []string
	for _, mailbox := range slices.Concat(s.To, s.CC, s.BCC) {
		to = append(to, mailbox.String())
	}
	if s.Unconfirmed {
		to[0] = "at least one of " + to[0]
	}
	return fmt.Sprintf("%s  sent to %s  beacon %d", s.GUID, strings.Join(to, ", "), s.Beacon)
}
