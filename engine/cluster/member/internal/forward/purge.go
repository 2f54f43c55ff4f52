package forward

// This file has the codec of the changes that purge and unpurge. operator.go draws their forms.

import (
	"encoding/binary"
	"time"

	"github.com/beacon/beacon/engine/event"
	"github.com/beacon/beacon/engine/internal/commit"
	"github.com/beacon/beacon/internal/binread"
	"github.com/beacon/beacon/qmail"
)

func appendPurge(b []byte, p commit.Purge) []byte {
	b = p.Mailbox.Append(b)
	b = binread.AppendBool(b, p.Continues)
	b = binary.BigEndian.AppendUint64(b, uint64(p.UpTo))
	for _, tell := range p.Tells {
		b = append(b, tell.GUID[:]...)
		b = binary.BigEndian.AppendUint64(b, uint64(tell.Publication))
	}
	return b
}

func parsePurge(r *binread.Reader) commit.Purge {
	var p commit.Purge
	p.Mailbox = r.Mailbox()
	p.Continues = r.Bool()
	p.UpTo = event.Offset(r.Uint64())
	for r.Len() > 0 {
		var tell event.PurgedTell
		tell.GUID = r.GUID()
		tell.Publication = event.Offset(r.Uint64())
		p.Tells = append(p.Tells, tell)
	}
	return p
}

func appendPurges(b []byte, purges commit.Purges) []byte {
	var encoded []byte
	for _, p := range purges {
		encoded = appendPurge(encoded[:0], p)
		b = binary.BigEndian.AppendUint32(b, uint32(len(encoded)))
		b = append(b, encoded...)
	}
	return b
}

func parsePurges(r *binread.Reader) commit.Purges {
	var purges commit.Purges
	for r.Len() > 0 {
		length := r.Uint32()
		if uint64(length) > uint64(r.Len()) {
			r.Fail()
			return nil
		}
		one := binread.New(r.Take(int(length)))
		purges = append(purges, parsePurge(&one))
		if one.Failed() {
			r.Fail()
		}
	}
	return purges
}

func appendUnpurge(b []byte, u commit.Unpurge) []byte {
	b = binread.AppendBool(b, u.DespiteBlocks)
	for _, tell := range u.Tells {
		imported := !tell.FileTime.IsZero()
		b = binread.AppendBool(b, imported)
		if imported {
			b = binary.BigEndian.AppendUint64(b, uint64(tell.FileTime.Unix()))
			b = binary.BigEndian.AppendUint32(b, uint32(tell.FileTime.Nanosecond()))
		}
		b = append(b, byte(len(tell.To)))
		for _, to := range tell.To {
			b = to.Mailbox.Append(b)
			b = binary.BigEndian.AppendUint32(b, uint32(to.Version))
		}
		b = binary.BigEndian.AppendUint16(b, uint16(len(tell.Record)))
		b = append(b, tell.Record...)
	}
	return b
}

func parseUnpurge(r *binread.Reader) commit.Unpurge {
	u := commit.Unpurge{DespiteBlocks: r.Bool()}
	for r.Len() > 0 {
		u.Tells = append(u.Tells, parseReturningTell(r))
	}
	return u
}

func parseReturningTell(r *binread.Reader) commit.ReturningTell {
	var tell commit.ReturningTell
	if imported := r.Bool(); imported {
		seconds := int64(r.Uint64())
		nanoseconds := int64(r.Uint32())
		tell.FileTime = time.Unix(seconds, nanoseconds)
		if tell.FileTime.IsZero() {
			r.Fail()
		}
	}
	for range r.Byte() {
		var to commit.Recipient
		to.Mailbox = r.Mailbox()
		to.Version = qmail.Version(r.Uint32())
		tell.To = append(tell.To, to)
	}
	tell.Record = r.Take(int(r.Uint16()))
	if len(tell.Record) < qmail.RecordHeaderSize {
		r.Fail()
	}
	return tell
}
