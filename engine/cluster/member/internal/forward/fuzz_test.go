package forward

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/beacon/beacon/qmail"
)

func sameWrite(a, b Write) bool {
	return bytes.Equal(a.Record, b.Record) && (a.Record == nil) == (b.Record == nil) && slices.Equal(a.To, b.To) && a.Preview == b.Preview && a.CheckedUnder == b.CheckedUnder &&
		a.FileTime.Equal(b.FileTime) && a.Mailbox == b.Mailbox && a.Device == b.Device && slices.Equal(a.Acks, b.Acks)
}

func encode(writes []Write) (b []byte) {
	for _, w := range writes {
		b = w.Append(b)
	}
	return b
}

func FuzzForwardedWrites(f *testing.F) {
	alice, bob := qmail.Mailbox{Serial: 1}, qmail.Mailbox{Denomination: -8, Serial: 2}
	record := qmail.SampleRecord(qmail.GUID{1}, alice, 0)
	samples := []Write{
		{CheckedUnder: 1, Record: record, To: []qmail.Mailbox{alice, bob}, Preview: true},
		{CheckedUnder: 2, Record: record, To: []qmail.Mailbox{bob}, FileTime: time.Unix(1e9, 5)},
		{CheckedUnder: 1 << 40, Mailbox: bob, Device: 7, Acks: []qmail.Ack{{GUID: qmail.GUID{1}, Version: 2}}},
		{CheckedUnder: 1},
	}
	if parsed, err := ParseWrites(encode(samples)); err != nil || !slices.EqualFunc(parsed, samples, sameWrite) {
		f.Fatalf("%+v arrive as %+v, %v", samples, parsed, err)
	}
	f.Add(encode(samples))
	f.Add(encode(samples[2:]))
	f.Fuzz(func(t *testing.T, data []byte) {
		writes, err := ParseWrites(data)
		if err != nil {
			return
		}
		encoded := encode(writes)
		if again, err := ParseWrites(encoded); err != nil || len(encoded) != len(data) || !slices.EqualFunc(again, writes, sameWrite) {
			t.Fatalf("%x is %+v, and then %+v, %v", data, writes, again, err)
		}
		if _, err := ParseWrites(data[:len(data)-1]); err == nil {
			t.Fatalf("%x is taken without its last byte", data)
		}
	})
}

func FuzzForwardedResults(f *testing.F) {
	f.Add(Result{Code: Busy}.Append(Result{Values: []byte{1, 2}}.Append(nil)), uint8(2))
	f.Fuzz(func(t *testing.T, data []byte, count uint8) {
		results, err := ParseResults(data, int(count))
		var encoded []byte
		for _, r := range results {
			encoded = r.Append(encoded)
		}
		if err == nil && (len(results) != int(count) || !bytes.Equal(encoded, data)) {
			t.Fatalf("%x is %+v, of %d results", data, results, count)
		}
	})
}
