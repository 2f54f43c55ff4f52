package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/client"
)

type tellVerb struct {
	clientFlags
	Recipients []qmail.Mailbox `arg:"" optional:"" name:"address" help:"Recipients, like 51.254@bit or 0:13310."`
	To         []qmail.Mailbox `placeholder:"ADDRESS" help:"A recipient; repeatable, and the same as an argument."`
	Record     *string         `placeholder:"FILE" xor:"time" help:"Send this record, or - for standard input. Without it a sample record is made."`
	GUID       *qmail.GUID     `name:"guid" placeholder:"GUID" help:"Publish under this GUID. If you sent it before, this is an edit."`
	Timestamp  *timestampFlag  `placeholder:"TIME" xor:"time" help:"Date the sample record: Unix seconds, or a time like 2026-01-31T09:00:00Z."`
}

func (*tellVerb) Help() string {
	return `The Tell goes to the first beacon that takes it, and is on its disk when this ends.

Examples:

  beacon tell --key 00060000000001.key --server 127.0.0.1:50011 --to 2@bit
  beacon tell --key me.bin --server 11=a.example:7000 --server 14=b.example:7000 --record mail.tell 2@bit 0:3
  beacon tell --key me.bin --server 127.0.0.1:50011 --guid 6f1c0e9a4b7d42d8a3f05c2e91b87d10 2@bit`
}

func (v *tellVerb) Validate() error {
	switch err := v.clientFlags.Validate(); {
	case err != nil:
		return err
	case len(v.To)+len(v.Recipients) == 0:
		return errors.New("no recipient was given; add one, like --to 51.254@bit")
	case v.Record != nil && *v.Record == "": // An unset shell variable must not send a sample.
		return errors.New("--record must name a file")
	}
	return nil
}

func (v *tellVerb) Run(ctx context.Context) error {
	var to []qmail.Mailbox
	for _, mailbox := range slices.Concat(v.To, v.Recipients) {
		if !slices.Contains(to, mailbox) {
			to = append(to, mailbox)
		}
	}
	beacons, err := v.connect(client.Options{})
	if err != nil {
		return err
	}
	defer beacons.close()
	record, err := v.record(beacons[0].Mailbox())
	if err != nil {
		return err
	}
	receipt, err := client.Send(ctx, beacons, record, to...)
	if err != nil {
		return explainInterrupt(ctx, err)
	}
	out := v.output()
	for _, failure := range receipt.Failures {
		out.note("failed_over", "%v. The next beacon was tried", failure)
	}
	return out.result(sentLine{record.GUID(), record.Sender(), to, receipt.Server.RAIDA})
}

func (v *tellVerb) record(sender qmail.Mailbox) (record qmail.Record, err error) {
	if v.Record == nil {
		var guid qmail.GUID
		_, _ = rand.Read(guid[:]) // It never fails.
		sent := qmail.Timestamp(time.Now().Unix())
		if v.Timestamp != nil {
			sent = qmail.Timestamp(*v.Timestamp)
		}
		record = qmail.SampleRecord(guid, sender, sent)
	} else if record, err = readRecordFlag(*v.Record); err != nil {
		return nil, fmt.Errorf("--record %s: %w", *v.Record, err)
	}
	if v.GUID != nil {
		copy(record, v.GUID[:])
	}
	return record, nil
}

func readRecordFlag(path string) (record qmail.Record, err error) {
	f := os.Stdin
	if path != "-" {
		if f, err = os.Open(path); err != nil {
			return nil, err
		}
		defer f.Close()
	}
	contents, err := io.ReadAll(io.LimitReader(f, 2*qmail.MaxRecordSize))
	if err != nil {
		return nil, err
	}
	if record, err = qmail.ParseRecord(contents); err != nil {
		return nil, fmt.Errorf("%w; the file must hold one binary record, as a .tell file does, and not the mail itself", err)
	}
	return record, nil
}

type sentLine struct {
	GUID   qmail.GUID      `json:"guid"`
	Sender qmail.Mailbox   `json:"sender"`
	To     []qmail.Mailbox `json:"to"`
	Beacon qmail.RAIDA     `json:"beacon"`
}

func (s sentLine) String() string {
	var to []string
	for _, mailbox := range s.To {
		to = append(to, mailbox.String())
	}
	return fmt.Sprintf("%s  sent to %s  beacon %d", s.GUID, strings.Join(to, ", "), s.Beacon)
}
