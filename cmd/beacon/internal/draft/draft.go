// Package draft turns what a person says of a Tell, in flags or in JSON, into its envelope and record.
package draft

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

// Tell is a description in which anything may be left out.
type Tell struct {
	To        []Recipient  `json:"to"`
	CC        []Recipient  `json:"cc"`
	BCC       []Recipient  `json:"bcc"`
	FeeLocker qmail.Locker `json:"fee_locker"`
	GUID      *qmail.GUID  `json:"guid"`
	Timestamp *Timestamp   `json:"timestamp"`
	Mail
}

// Mail is what only a record that is built can hold.
type Mail struct {
	Type     *Type         `json:"type"`
	Device   *qmail.Device `json:"device"`
	Locker   qmail.Locker  `json:"locker"`
	Servers  []Server      `json:"servers"`
	Files    []File        `json:"files"`
	FileSize uint32        `json:"file_size"`
}

// IsZero reports whether nothing was said of the mail.
func (m Mail) IsZero() bool { return reflect.ValueOf(m).IsZero() }

// With adds the recipients of other, and takes whatever else it says in place of its own.
func (t Tell) With(other Tell) Tell {
	t.To = slices.Concat(t.To, other.To)
	t.CC = slices.Concat(t.CC, other.CC)
	t.BCC = slices.Concat(t.BCC, other.BCC)
	t.FeeLocker = cmp.Or(other.FeeLocker, t.FeeLocker)
	t.Locker = cmp.Or(other.Locker, t.Locker)
	t.GUID = cmp.Or(other.GUID, t.GUID)
	t.Timestamp = cmp.Or(other.Timestamp, t.Timestamp)
	t.Type = cmp.Or(other.Type, t.Type)
	t.Device = cmp.Or(other.Device, t.Device)
	t.FileSize = cmp.Or(other.FileSize, t.FileSize)
	if other.Servers != nil {
		t.Servers = other.Servers
	}
	if other.Files != nil {
		t.Files = other.Files
	}
	return t
}

// Envelope names each mailbox once, as the first of to, cc and bcc that it is.
func (t Tell) Envelope() (qmail.Envelope, error) {
	e := qmail.Envelope{FeeLocker: t.FeeLocker}
	for kind, list := range [][]Recipient{qmail.To: t.To, qmail.CC: t.CC, qmail.BCC: t.BCC} {
		for _, r := range list {
			i := slices.IndexFunc(e.Recipients, func(earlier qmail.Recipient) bool { return earlier.Mailbox == r.Mailbox })
			switch {
			case i < 0 && len(e.Recipients) == wire.MaxRecipients:
				return e, fmt.Errorf("there are more than %d recipients; send the same record to the rest in another Tell", wire.MaxRecipients)
			case i < 0:
				e.Recipients = append(e.Recipients, qmail.Recipient{Mailbox: r.Mailbox, Kind: qmail.RecipientKind(kind), FeeLocker: r.FeeLocker})
			case e.Recipients[i].FeeLocker.IsZero():
				e.Recipients[i].FeeLocker = r.FeeLocker
			case !r.FeeLocker.IsZero() && r.FeeLocker != e.Recipients[i].FeeLocker:
				return e, fmt.Errorf("%s is given twice, with different fee lockers", r.Mailbox)
			}
		}
	}
	if len(e.Recipients) == 0 {
		return e, errors.New("no recipient was given; add one, like --to 51.254@bit")
	}
	return e, nil
}

// Sample returns a record that points at no mail.
func (t Tell) Sample(sender qmail.Mailbox) qmail.Record {
	return qmail.SampleRecord(t.guid(), sender, t.timestamp())
}

// Record builds the record of the mail.
func (t Tell) Record(sender qmail.Mailbox) (qmail.Record, error) {
	d := qmail.Draft{
		GUID: t.guid(), Sender: sender, Timestamp: t.timestamp(), Device: valueOr(t.Device, 0),
		Type: qmail.TellType(valueOr(t.Type, 0)), Locker: t.Locker, FileSize: t.FileSize,
	}
	for i, s := range t.Servers {
		s.entry.Stripe = valueOr(s.stripe, uint8(i))
		d.Servers = append(d.Servers, s.entry)
	}
	attachment := qmail.FileAttachment
	for i, f := range t.Files {
		if i > 0 && f.hasCRC != d.HasCRCs {
			return nil, errors.New("only some files have a CRC; give it for all or for none")
		}
		if f.nextAttachment {
			f.entry.Type = attachment
		}
		attachment = max(attachment, f.entry.Type+1)
		d.HasCRCs = f.hasCRC
		d.Files = append(d.Files, f.entry)
	}
	switch {
	case len(d.Files) == 0:
		return nil, errors.New(`the mail has no files; give "files", or --file meta:SIZE --file body:SIZE`)
	case d.Type == qmail.TellNewMail && len(d.Servers) == 0:
		return nil, errors.New(`nobody could download the mail without its storage servers; give "servers", or --stripe for each`)
	case d.Type == qmail.TellNewMail && d.Locker.IsZero():
		return nil, errors.New(`nobody could download the mail without its locker code; give "locker", or --locker`)
	}
	return d.Record()
}

func (t Tell) guid() qmail.GUID { return valueOr(t.GUID, qmail.NewGUID()) }

func (t Tell) timestamp() qmail.Timestamp {
	return qmail.Timestamp(valueOr(t.Timestamp, Timestamp(time.Now().Unix())))
}

func valueOr[T any](given *T, otherwise T) T {
	if given == nil {
		return otherwise
	}
	return *given
}
