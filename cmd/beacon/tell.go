package main

import (
	"cmp"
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
	Only       []qmail.Mailbox   `placeholder:"ADDRESS" help:"Send to just these of the recipients, as to repeat a Tell for those who got nothing."`
	FeeLocker  qmail.Locker      `placeholder:"CODE" help:"The locker that holds the recipients' inbox fees."`
	Draft      *string           `placeholder:"FILE" help:"Take any of these from JSON, or - for standard input. Other users cannot see its locker codes."`
	Record     *string           `placeholder:"FILE" xor:"time" help:"Send this finished record, or - for standard input."`
	GUID       *qmail.GUID       `name:"guid" placeholder:"GUID" help:"Publish under this GUID. If you sent it before, this is an edit."`
	Timestamp  *draft.Timestamp  `placeholder:"TIME" xor:"time" help:"Date the record: Unix seconds, or a time like 2026-01-31T09:00:00Z."`

	Locker   qmail.Locker   `placeholder:"CODE" help:"The locker code that downloads the mail."`
	Stripe   []draft.Server `placeholder:"RAIDA[:TYPE][@IP:PORT]" help:"A storage server, like 20:parity@192.0.2.20:50020; repeat it in the order of the stripes. RAIDA:TYPE:HEX gives the rest of its entry as bytes."`
	File     []draft.File   `placeholder:"TYPE:SIZE[:CRC]" help:"A file of the mail: meta, then body, then each attachment."`
	FileSize uint32         `placeholder:"BYTES" help:"The record's total file size (default: the sum of the files)."`
	Type     *draft.Type    `placeholder:"TYPE" help:"new_mail (the default), read_receipt or deleted."`
	Device   *deviceFlag    `placeholder:"N" help:"The sender's device (default 0)."`
}

func (*tellVerb) Help() string {
	return `For each recipient, the Tell goes to the first beacon that takes it, and is on its disk when this ends. This fails if any recipient got nothing, and says how to repeat the Tell for those alone. If nothing describes a mail, a sample record is sent, and no fee is offered.

Examples:

  beacon tell --key 00060000000001.key --server 127.0.0.1:50011 --to 2@bit
  beacon tell --key me.bin --server 127.0.0.1:50011 --draft mail.json
  beacon tell --key me.bin --server 127.0.0.1:50011 --to 2@bit --bcc 3@bit --fee-locker F4R-8WNB --guid 6f1c0e9a4b7d42d8a3f05c2e91b87d10 --locker K7M-Q2XD --stripe 3,8,20:1 --file meta:120 --file body:2048
  beacon tell --key me.bin --server 11=a.example:7000 --server 14=b.example:7000 --record mail.tell 2@bit 0:3`
}

func (v *tellVerb) Validate() error {
	if err := v.clientFlags.Validate(); err != nil {
		return err
	}
	switch {
	case v.Record != nil && *v.Record == "": // An unset shell variable must not send a sample.
		return errors.New("--record must name a file")
	case v.Draft != nil && *v.Draft == "":
		return errors.New("--draft must name a file")
	case v.Only != nil && len(v.Only) == 0:
		return errors.New("--only must name a recipient")
	case v.Draft == nil:
		_, err := v.envelope(v.flags())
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
	envelope, err := v.envelope(tell)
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
	out := v.output()
	if v.Only != nil { // After "--only A B", B is one of the others.
		out.note("only", "sending only to %s; several addresses for --only take commas between them", joinAddresses(envelope.Recipients, ", "))
	}
	if v.sendsSample() {
		envelope = withoutFees(envelope)
		out.note("sample", "%s", v.sampleNote())
	} else if v.Record == nil && tell.GUID == nil {
		out.note("random_guid", "no GUID was given, so the Tell gets the new one %s; its recipients will look for the mail's files under that", record.GUID())
	}
	receipt, err := client.SendEnvelope(ctx, beacons, record, envelope)
	if len(receipt.Fates) == 0 {
		return err
	}
	if err := printReceipt(out, newSentLine(record, receipt, v.sendsSample()), receipt); err != nil {
		return err
	}
	return cmp.Or(v.explainMissed(tell, record, receipt), err)
}

// envelope is that of the Tell, narrowed by --only.
func (v *tellVerb) envelope(tell draft.Tell) (qmail.Envelope, error) {
	envelope, err := tell.Envelope()
	if err != nil || v.Only == nil {
		return envelope, err
	}
	for _, mailbox := range v.Only {
		if !slices.ContainsFunc(envelope.Recipients, func(r qmail.Recipient) bool { return r.Mailbox == mailbox }) {
			return envelope, fmt.Errorf("--only names %s, which is not among the recipients; check it, or add it with --to", mailbox)
		}
	}
	envelope.Recipients = slices.DeleteFunc(envelope.Recipients, func(r qmail.Recipient) bool { return !slices.Contains(v.Only, r.Mailbox) })
	return envelope, nil
}

func (v *tellVerb) sendsSample() bool {
	return v.Record == nil && v.Draft == nil && v.flags().IsZero()
}

func (v *tellVerb) sampleNote() string {
	note := "sending a sample record, which points at no mail, and offering no fee for it; describe a real mail with --draft, --record or --file"
	if v.GUID != nil {
		note += ". It replaces any Tell that you sent to these recipients under this GUID"
	}
	return note
}

func withoutFees(envelope qmail.Envelope) qmail.Envelope {
	var free qmail.Envelope
	for _, r := range envelope.Recipients {
		free.Recipients = append(free.Recipients, qmail.Recipient{Mailbox: r.Mailbox, Kind: r.Kind})
	}
	return free
}

func joinAddresses(recipients []qmail.Recipient, separator string) string {
	var addresses []string
	for _, recipient := range recipients {
		addresses = append(addresses, recipient.Mailbox.String())
	}
	return strings.Join(addresses, separator)
}

// explainMissed returns an error if any recipient got nothing, with the flags that send the same
// record to those alone.
func (v *tellVerb) explainMissed(tell draft.Tell, record qmail.Record, receipt client.Receipt) error {
	missed := receipt.Missed().Recipients
	if len(missed) == 0 {
		return nil
	}
	var flags []string
	if v.Record == nil && tell.GUID == nil {
		flags = append(flags, fmt.Sprintf("--guid=%s", record.GUID()))
	}
	if v.Record == nil && tell.Timestamp == nil {
		flags = append(flags, fmt.Sprintf("--timestamp=%d", record.Timestamp()))
	}
	outcome := "no recipient is known to have got the Tell"
	advice := "To repeat it, run the same command"
	if len(missed) < len(receipt.Fates) {
		outcome = fmt.Sprintf("%d of %d recipients got nothing", len(missed), len(receipt.Fates))
		advice = "To repeat it for them alone, run the same command"
		if v.Only != nil {
			advice += " without its --only, and"
		}
		flags = append(flags, "--only="+joinAddresses(missed, ","))
	}
	if len(flags) > 0 {
		advice += " with " + strings.Join(flags, " ")
	}
	return fmt.Errorf("%s. %s", outcome, advice)
}

func (v *tellVerb) record(tell draft.Tell, sender qmail.Mailbox) (qmail.Record, error) {
	switch {
	case v.sendsSample():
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
func readFileFlag[T any](path string, read func(io.Reader) (T, error)) (T, error) {
	if path == "-" {
		return read(os.Stdin)
	}
	f, err := os.Open(path)
	if err != nil {
		var nothing T
		return nothing, err
	}
	defer f.Close()
	return read(f)
}

func readRecord(r io.Reader) (qmail.Record, error) {
	const advice = "the file must hold one binary record, as a .tell file does, and not the mail itself. JSON goes with --draft"
	contents, err := io.ReadAll(io.LimitReader(r, qmail.MaxRecordSize+1))
	if err != nil {
		return nil, err
	}
	if len(contents) > qmail.MaxRecordSize {
		return nil, fmt.Errorf("it is over %d bytes; %s", qmail.MaxRecordSize, advice)
	}
	record, err := qmail.ParseRecord(contents)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, advice)
	}
	return record, nil
}
