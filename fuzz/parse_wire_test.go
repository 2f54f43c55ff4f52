package fuzz

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/wire"
)

var (
	caller = wire.Caller{RAIDA: raida, Mailbox: alice, Device: 7, AN: qmail.AN{1, 2, 3}}
	sample = qmail.SampleRecord(guid(1), alice, 5)
)

// requests builds one of each command.
var requests = []func() ([]byte, wire.Call){
	func() ([]byte, wire.Call) { return caller.AppendEcho(nil) },
	func() ([]byte, wire.Call) {
		return caller.AppendTellEnvelope(nil, sample, qmail.EnvelopeTo(bob, carol))
	},
	func() ([]byte, wire.Call) { return caller.AppendPing(nil, 5) },
	func() ([]byte, wire.Call) { return caller.AppendPeek(nil, 5) },
	func() ([]byte, wire.Call) { return caller.AppendBeaconStatus(nil) },
	func() ([]byte, wire.Call) { return caller.AppendWait(nil, wire.Wait{MaxRecords: 9}) },
	func() ([]byte, wire.Call) { return caller.AppendAck(nil, qmail.Ack{GUID: guid(1), Version: 1}) },
}

// crypt encrypts or decrypts a copy of a request, so that the fuzzer works on the plain text.
func crypt(request []byte) []byte {
	request = slices.Clone(request)
	if len(request) > wire.HeaderSize+2 && request[16] != 0 {
		block, _ := aes.NewCipher(caller.AN[:])
		body := request[wire.HeaderSize : len(request)-2]
		cipher.NewCTR(block, slices.Concat(request[24:32], make([]byte, 8))).XORKeyStream(body, body)
	}
	return request
}

// answer does what a server does with a request whose body is as long as its header says.
func answer(t testing.TB, request []byte) []byte {
	r, status := wire.Server{RAIDA: raida}.ParseHeader(request[:wire.HeaderSize])
	if status == wire.StatusOK {
		status = r.Open(request[wire.HeaderSize:], caller.AN)
	}
	var who wire.Preamble
	if status == wire.StatusOK && r.Command != wire.CommandEcho {
		who, status = r.Preamble()
	}
	if status != wire.StatusOK {
		return r.AppendStatus(nil, status, 0)
	}
	reply, status := answerCommand(t, &r, who)
	if status != wire.StatusOK || reply == nil {
		return r.AppendStatus(nil, status, 0)
	}
	return reply
}

func answerCommand(t testing.TB, r *wire.Request, who wire.Preamble) ([]byte, wire.Status) {
	switch r.Command {
	case wire.CommandTell:
		tell, status := r.Tell()
		if status == wire.StatusOK {
			checkTell(t, &tell, who)
		}
		return nil, status
	case wire.CommandPing, wire.CommandPeek:
		_, status := r.Since()
		return r.AppendList(nil, wire.List{Records: []qmail.Record{sample, withFiles(slices.Clone(sample), 0)}}, 0), status
	case wire.CommandBeaconStatus:
		return r.AppendInfo(nil, &wire.Info{Commands: wire.AllCommands}, 0), r.BeaconStatus()
	case wire.CommandWait:
		w, status := r.Wait()
		if status == wire.StatusOK && (w.MaxRecords < 1 || w.MaxRecords > wire.MaxPageEntries) {
			t.Fatalf("a wait for %d records was taken", w.MaxRecords)
		}
		entries := []wire.Entry{{Cursor: qmail.Cursor{1}, Version: 1, Record: sample}, {Cursor: qmail.Cursor{2}, Version: 2, Record: sample}}
		return r.AppendPage(nil, &wire.Page{Entries: entries, Total: 3}, 0), status
	case wire.CommandAck:
		acks, status := r.Acks(nil)
		if status == wire.StatusOK && (len(acks) < 1 || len(acks) > wire.MaxAcks) {
			t.Fatalf("an ack of %d entries was taken", len(acks))
		}
		return r.AppendAckResults(nil, make([]qmail.AckResult, len(acks)), 0), status
	}
	return nil, wire.StatusOK
}

func checkTell(t testing.TB, tell *wire.Tell, who wire.Preamble) {
	if _, err := qmail.ParseRecord(tell.Record); err != nil || !tell.Record.HasManifest() || tell.Record.Sender() != who.Mailbox || tell.Recipients() < 1 {
		t.Fatalf("a bad Tell was taken: %v", err)
	}
	forward, _ := tell.AppendForward(nil, tell.Recipients()-1)
	if !bytes.Contains(crypt(forward), tell.Record) {
		t.Fatal("the forwarded Tell lacks the record")
	}
}

func FuzzRequest(f *testing.F) {
	for _, build := range requests {
		request, _ := build()
		f.Add(crypt(request))
	}
	f.Fuzz(func(t *testing.T, plain []byte) {
		if len(plain) < wire.HeaderSize || len(plain) > wire.HeaderSize+0xffff {
			return
		}
		request := crypt(plain)
		binary.BigEndian.PutUint16(request[22:], uint16(len(request)-wire.HeaderSize))
		reply := answer(t, request)
		size, err := wire.ReplySize(reply)
		if err != nil || size != len(reply)-wire.HeaderSize || size > 0 && wire.Status(reply[2]) != wire.StatusOK {
			t.Fatalf("the reply %x is not well framed: %v", reply, err)
		}
	})
}

// FuzzReply changes a true reply by XOR, since a made-up one would never get past its signature.
func FuzzReply(f *testing.F) {
	for i := range requests {
		f.Add(uint8(i), []byte{}, int16(0))
		f.Add(uint8(i), make([]byte, 200), int16(-1))
	}
	f.Fuzz(func(t *testing.T, which uint8, mask []byte, growth int16) {
		request, call := requests[int(which)%len(requests)]()
		good := answer(t, request)
		reply := append(slices.Clone(good), make([]byte, max(0, growth))...)[:max(wire.HeaderSize, len(good)+int(growth))]
		size := len(reply) - wire.HeaderSize
		reply[10], reply[11] = byte(size>>8), byte(size)
		for i := range min(len(mask), len(reply)) {
			reply[i] ^= mask[i]
		}
		intact, signed := bytes.Equal(reply, good), bytes.Equal(reply[16:wire.HeaderSize], good[16:wire.HeaderSize])
		opened, err := call.Open(reply[:wire.HeaderSize], reply[wire.HeaderSize:])
		switch {
		case err != nil && (intact || !errors.Is(err, wire.ErrReply)):
			t.Fatal(err)
		case err == nil && opened.Status == wire.StatusOK && !signed:
			t.Fatal("status 250 was believed under a wrong signature")
		}
	})
}

func FuzzPayload(f *testing.F) {
	for _, build := range requests {
		request, call := build()
		reply := answer(f, request)
		opened, err := call.Open(reply[:wire.HeaderSize], reply[wire.HeaderSize:])
		must(f, err)
		f.Add(opened.Payload)
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		var list wire.List
		if wire.ParseList(payload, &list) == nil && !bytes.Equal(slices.Concat(list.Records...), payload[8:]) {
			t.Fatal("the list's records are not the payload's")
		}
		var page wire.Page
		if wire.ParsePage(payload, qmail.Cursor{}, &page) == nil {
			size := 24
			for _, e := range page.Entries {
				_, err := qmail.ParseRecord(e.Record)
				must(t, err)
				size += wire.EntryHeaderSize + len(e.Record)
			}
			if size != len(payload) || page.Total < len(page.Entries) {
				t.Fatalf("a page of %d bytes was read from %d, with %d of %d Tells", size, len(payload), len(page.Entries), page.Total)
			}
		}
		if results, err := wire.ParseAckResults(payload, max(0, len(payload)-4), nil); err == nil && len(results) != len(payload)-4 {
			t.Fatalf("%d ack results were read from %d bytes", len(results), len(payload))
		}
		if _, err := wire.ParseInfo(payload); err == nil && len(payload) < 60 {
			t.Fatalf("a status was read from %d bytes", len(payload))
		}
	})
}
