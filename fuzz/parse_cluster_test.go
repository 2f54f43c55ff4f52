package fuzz

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	replicated "github.com/beacon/beacon/engine/cluster/journal"
	"github.com/beacon/beacon/fuzz/internal/disk"
	"github.com/beacon/beacon/log"
)

// FuzzEntry takes any bytes for an entry of the journal. With signed, the hash is made to hold.
func FuzzEntry(f *testing.F) {
	facts := replicated.Facts{Format: replicated.CurrentFormat, Keys: replicated.KeyState{Revision: 300, Mailboxes: 2}, MembersAt: 3}
	for _, e := range []replicated.Entry{
		{Facts: replicated.Facts{Format: replicated.FirstFormat}, Kind: replicated.Written, Seq: 7, Writer: 1, Piece: log.Piece{Start: 100, End: 103, Data: []byte("\x00abc")}},
		{Facts: facts, Kind: replicated.Resigned, Seq: 9, Piece: log.Piece{Start: 5, End: 5}},
		{Facts: facts, Kind: replicated.Written, Seq: 9, Piece: log.Piece{Start: 5, End: 205, Data: make([]byte, 200)}},
		{Facts: facts, Kind: replicated.Written, Seq: facts.MembersAt, Members: []string{"one", "two"}},
	} {
		f.Add(uint64(e.Seq), e.Encode(), true)
		f.Add(uint64(e.Seq), e.Encode()[:40], false)
	}
	f.Fuzz(func(t *testing.T, seq uint64, data []byte, signed bool) {
		data = slices.Clone(data)
		if end := len(data) - len(replicated.Hash{}); signed && end >= 0 {
			sum := sha256.Sum256(data[:end])
			copy(data[end:], sum[:])
		}
		e, err := replicated.Decode(replicated.Message{Seq: replicated.Seq(seq), Data: data})
		if err != nil {
			return
		}
		// A piece can be compressed in many ways, so the bytes may differ.
		again, err := replicated.Decode(replicated.Message{Seq: e.Seq, Data: e.Encode()})
		if err != nil || uint64(e.Seq) != seq || e.End < e.Start || fmt.Sprint(again) != fmt.Sprint(e) {
			t.Fatalf("%x at sequence %d decodes to %+v", data, seq, e)
		}
		data[seq%uint64(len(data))] ^= 1
		if _, err := replicated.Decode(replicated.Message{Seq: e.Seq, Data: data}); err == nil {
			t.Fatalf("%x is taken with a flipped bit", data)
		}
	})
}

func openMirror(t testing.TB, d *disk.Disk) (*log.Log, *log.Mirror) {
	must(t, d.Start().MkdirAll(logDir, 0o700))
	l, err := log.Open(logDir, log.Options{FS: d.Start(), SegmentSize: 1 << 16})
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	m, err := l.Mirror()
	must(t, err)
	return l, m
}

// FuzzPiece takes any bytes for the body of an entry, and gives them to a log that has one piece.
func FuzzPiece(f *testing.F) {
	_, source := openMirror(f, disk.New(1))
	makePiece := func() log.Piece {
		var b log.Batch
		b.Reset(source.Next())
		b.Add([]byte("one record"))
		b.Add([]byte("another"))
		p, err := source.MakePiece(&b, []byte("state"))
		must(f, err)
		return p
	}
	source.NewEpoch()
	first := makePiece()
	must(f, source.Append(first))
	next := makePiece()
	source.Seal()
	for _, p := range []log.Piece{first, next, makePiece()} {
		f.Add(uint64(p.Start), uint32(p.End-p.Start), p.Data)
	}
	f.Fuzz(func(t *testing.T, start uint64, length uint32, data []byte) {
		p := log.Piece{Start: log.Offset(start), End: log.Offset(start) + log.Offset(length), Data: data}
		after := p.Start
		_ = p.Records(func(at log.Offset, record []byte) error {
			if at < after || at+log.Offset(len(record)) > p.End {
				t.Fatalf("a piece from %d to %d has %d bytes at %d", p.Start, p.End, len(record), at)
			}
			after = at + log.Offset(len(record))
			return nil
		})
		l, m := openMirror(t, disk.New(1))
		must(t, m.Append(first))
		_, _ = m.Matches(p)
		if err := m.Append(p); err == nil && l.End() != max(first.End, p.End) {
			t.Fatalf("after a piece from %d to %d the log ends at %d", p.Start, p.End, l.End())
		}
		kept := 0
		must(t, l.Scan(first.Start, first.End, func(_, _ log.Offset, _ []byte) error { kept++; return nil }, func(*log.Damage) {}))
		if kept != 2 {
			t.Fatalf("after a piece from %d to %d the log has %d of its 2 records", p.Start, p.End, kept)
		}
	})
}

func FuzzNote(f *testing.F) {
	f.Add([]byte(`{"id":3,"name":"node1","active":true,"place":9,"end":8192,"retention":3600000000000}`))
	f.Add([]byte(`{"id":0}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		note, ok := replicated.ParseNote(data)
		if !ok {
			return
		}
		encoded, err := json.Marshal(note)
		must(t, err)
		if again, ok := replicated.ParseNote(encoded); !ok || fmt.Sprint(again) != fmt.Sprint(note) || note.ID == 0 {
			t.Fatalf("%q is %+v, and then %+v", data, note, again)
		}
	})
}
