// Package forward is the form in which a standby sends writes to the active node, and gets their results.
//
//	publication: | 1 | preview (1) | imported (1) | file time (8, 4) | recipients (1) | mailboxes | length (2) | record |
//	acks:        | 2 | mailbox | device (1) | count (2) | for each: GUID (16), version (4) |
//	keys:        | 4 | generation (8) |
//	result:      | code (1) | count (2) | an outcome or an ack's result (1) for each |
//
// A request is one of the operator's changes (operator.go), or one write or more.
// Acks with a count of zero ask for nothing but a commit.
// A write follows the generation of keys under which it was checked, unless that is the first. No journal
// has a later one while a member runs that does not know the kind.
package forward

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/beacon/beacon/internal/binread"
	"github.com/beacon/beacon/qmail"
)

const (
	publicationKind = 1
	acksKind        = 2
	keysKind        = 4
)

var errMalformed = errors.New("a forwarded write or its result is malformed")

// Generation numbers the states of the cluster's keys.
type Generation uint64

const firstGeneration Generation = 1

// Write is a publication, if it has a record, or else acks.
type Write struct {
	CheckedUnder Generation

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
	if w.CheckedUnder > firstGeneration {
		b = append(b, keysKind)
		b = binary.BigEndian.AppendUint64(b, uint64(w.CheckedUnder))
	}
	if w.Record == nil {
		return w.appendAcks(b)
	}
	return w.appendPublication(b)
}

func (w Write) appendPublication(b []byte) []byte {
	b = append(b, publicationKind)
	b = binread.AppendBool(b, w.Preview)
	b = binread.AppendBool(b, !w.FileTime.IsZero())
	b = binary.BigEndian.AppendUint64(b, uint64(w.FileTime.Unix()))
	b = binary.BigEndian.AppendUint32(b, uint32(w.FileTime.Nanosecond()))
	b = append(b, byte(len(w.To)))
	for _, m := range w.To {
		b = m.Append(b)
	}
	b = binary.BigEndian.AppendUint16(b, uint16(len(w.Record)))
	return append(b, w.Record...)
}

func (w Write) appendAcks(b []byte) []byte {
	b = append(b, acksKind)
	b = w.Mailbox.Append(b)
	b = append(b, byte(w.Device))
	b = binary.BigEndian.AppendUint16(b, uint16(len(w.Acks)))
	for _, ack := range w.Acks {
		b = append(b, ack.GUID[:]...)
		b = binary.BigEndian.AppendUint32(b, uint32(ack.Version))
	}
	return b
}

// ParseWrites decodes one write or more. Their records share b's memory.
func ParseWrites(b []byte) ([]Write, error) {
	var writes []Write
	r := binread.New(b)
	for {
		writes = append(writes, parseWrite(&r))
		if r.Failed() {
			return nil, errMalformed
		}
		if r.Done() {
			return writes, nil
		}
	}
}

func parseWrite(r *binread.Reader) Write {
	keys := firstGeneration
	kind := r.Byte()
	if kind == keysKind {
		keys = Generation(r.Uint64())
		if keys <= firstGeneration {
			r.Fail()
		}
		kind = r.Byte()
	}
	var w Write
	switch kind {
	case publicationKind:
		w = parsePublication(r)
	case acksKind:
		w = parseAcks(r)
	default:
		r.Fail()
	}
	w.CheckedUnder = keys
	return w
}

func parsePublication(r *binread.Reader) Write {
	var w Write
	w.Preview = r.Bool()
	imported := r.Bool()
	seconds := r.Uint64()
	nanoseconds := r.Uint32()
	if imported {
		w.FileTime = time.Unix(int64(seconds), int64(nanoseconds))
	}
	for range r.Byte() {
		w.To = append(w.To, r.Mailbox())
	}
	w.Record = r.Take(int(r.Uint16()))
	return w
}

func parseAcks(r *binread.Reader) Write {
	var w Write
	w.Mailbox = r.Mailbox()
	w.Device = qmail.Device(r.Byte())
	count := int(r.Uint16())
	for len(w.Acks) < count && !r.Failed() {
		var ack qmail.Ack
		ack.GUID = r.GUID()
		ack.Version = qmail.Version(r.Uint32())
		w.Acks = append(w.Acks, ack)
	}
	return w
}

// Code says how a write ended.
type Code uint8

// The codes. After NotDecided and KeysChanged alone it is certain that the write will never take effect.
const (
	Done Code = iota
	NotDecided
	Busy
	Disk
	Failed
	// OverShare is Done with that outcome among the values. A standby of a version from before that
	// outcome would report it as a permanent skip. It takes this unknown code for a failure instead, so the
	// Tell's sender tries again.
	OverShare
	// TooManyBlocks and Refused end only the operator's changes.
	TooManyBlocks
	Refused
	// KeysChanged refuses a write that was checked under an earlier generation.
	KeysChanged
)

// Result is what the active node made of a write.
type Result struct {
	Code   Code
	Values []byte
}

// Append encodes the result.
func (r Result) Append(b []byte) []byte {
	b = append(b, byte(r.Code))
	b = binary.BigEndian.AppendUint16(b, uint16(len(r.Values)))
	return append(b, r.Values...)
}

// ParseResults decodes exactly n results, which share b's memory.
func ParseResults(b []byte, n int) ([]Result, error) {
	r := binread.New(b)
	results := make([]Result, n)
	for i := range results {
		results[i].Code = Code(r.Byte())
		results[i].Values = r.Take(int(r.Uint16()))
	}
	if !r.Done() {
		return nil, errMalformed
	}
	return results, nil
}
