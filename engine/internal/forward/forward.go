// Package forward is the form in which a standby sends writes to the active node, and gets their results.
//
//	publication: | 1 | preview (1) | imported (1) | file time (8, 4) | recipients (1) | mailboxes | length (2) | record |
//	acks:        | 2 | mailbox | device (1) | count (2) | for each: GUID (16), version (4) |
//	retention:   | 3 | by option (1) | nanoseconds (8) |
//	result:      | code (1) | count (2) | an outcome or an ack's result (1) for each |
//
// Acks with a count of zero ask for nothing but a commit.
package forward

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/beacon/beacon/qmail"
)

const (
	publicationKind = 1
	acksKind        = 2
	retentionKind   = 3
)

var (
	be           = binary.BigEndian
	errMalformed = errors.New("a forwarded write or its result is malformed")
)

// Write is a publication, if it has a record, or else acks.
type Write struct {
	Record   qmail.Record
	To       []qmail.Mailbox
	Preview  bool
	FileTime time.Time

	Mailbox qmail.Mailbox
	Device  qmail.Device
	Acks    []qmail.Ack
}

// Append encodes a write that the engine has checked.
func (w Write) Append(b []byte) []byte {
	if w.Record == nil {
		b = be.AppendUint16(append(w.Mailbox.Append(append(b, acksKind)), byte(w.Device)), uint16(len(w.Acks)))
		for _, a := range w.Acks {
			b = be.AppendUint32(append(b, a.GUID[:]...), uint32(a.Version))
		}
		return b
	}
	b = append(b, publicationKind, flag(w.Preview), flag(!w.FileTime.IsZero()))
	b = be.AppendUint32(be.AppendUint64(b, uint64(w.FileTime.Unix())), uint32(w.FileTime.Nanosecond()))
	b = append(b, byte(len(w.To)))
	for _, m := range w.To {
		b = m.Append(b)
	}
	return append(be.AppendUint16(b, uint16(len(w.Record))), w.Record...)
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// reader yields zeros past the end, and remembers that it failed.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) take(n int) []byte {
	if len(r.rest) < n {
		r.rest, r.failed = nil, true
		return make([]byte, n)
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) byte() byte             { return r.take(1)[0] }
func (r *reader) count() int             { return int(be.Uint16(r.take(2))) }
func (r *reader) mailbox() qmail.Mailbox { return qmail.DecodeMailbox(r.take(qmail.MailboxSize)) }

// ParseWrites decodes one write or more. Their records share b's memory.
func ParseWrites(b []byte) (writes []Write, err error) {
	for r := (reader{rest: b}); len(writes) == 0 || len(r.rest) > 0; {
		var w Write
		switch r.byte() {
		case publicationKind:
			w = r.publication()
		case acksKind:
			w.Mailbox, w.Device = r.mailbox(), qmail.Device(r.byte())
			for n := r.count(); n > 0 && !r.failed; n-- {
				w.Acks = append(w.Acks, qmail.Ack{GUID: qmail.GUID(r.take(len(qmail.GUID{}))), Version: qmail.Version(be.Uint32(r.take(4)))})
			}
		default:
			r.failed = true
		}
		if r.failed {
			return nil, errMalformed
		}
		writes = append(writes, w)
	}
	return writes, nil
}

func (r *reader) publication() (w Write) {
	w.Preview = r.byte() != 0
	imported, seconds, nanoseconds := r.byte() != 0, be.Uint64(r.take(8)), be.Uint32(r.take(4))
	if imported {
		w.FileTime = time.Unix(int64(seconds), int64(nanoseconds))
	}
	for range r.byte() {
		w.To = append(w.To, r.mailbox())
	}
	w.Record = r.take(r.count())
	return w
}

// Code says how a write ended.
type Code uint8

// The codes. After NotDecided alone it is certain that the write will never take effect.
const (
	Done Code = iota
	NotDecided
	Busy
	Disk
	Failed
	// OverShare is Done with that outcome among the values. A standby that lacks the outcome would take
	// it for a permanent skip. It takes this code for a failure, so the sender tries again.
	OverShare
)

// Result is what the active node made of a write.
type Result struct {
	Code   Code
	Values []byte
}

// Append encodes the result.
func (r Result) Append(b []byte) []byte {
	return append(be.AppendUint16(append(b, byte(r.Code)), uint16(len(r.Values))), r.Values...)
}

// ParseResults decodes exactly n results, which share b's memory.
func ParseResults(b []byte, n int) ([]Result, error) {
	r, results := reader{rest: b}, make([]Result, n)
	for i := range results {
		results[i].Code = Code(r.byte())
		results[i].Values = r.take(r.count())
	}
	if r.failed || len(r.rest) > 0 {
		return nil, errMalformed
	}
	return results, nil
}
