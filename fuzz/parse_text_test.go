package fuzz

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/client"
	"github.com/beacon/beacon/qmail/coins"
)

func FuzzRecord(f *testing.F) {
	old := withFiles(slices.Clone(sample), 0)
	f.Add([]byte(sample), uint8(1))
	f.Add([]byte(slices.Concat(old, []byte{0x50, 0x10}, make([]byte, 16), old, sample)), uint8(3))
	f.Fuzz(func(t *testing.T, b []byte, count uint8) {
		records, err := qmail.ParseRecords(nil, b, int(count))
		if _, alone := qmail.ParseRecord(b); count == 1 && len(b) <= qmail.MaxRecordSize && (alone == nil) != (err == nil) {
			t.Fatalf("as a record: %v; as a list of one: %v", alone, err)
		}
		if err != nil {
			if !errors.Is(err, qmail.ErrRecord) {
				t.Fatal(err)
			}
			return
		}
		if uint8(len(records)) != count || !bytes.Equal(slices.Concat(records...), b) {
			t.Fatalf("%d bytes and a count of %d were read as %v", len(b), count, records)
		}
		for _, record := range records {
			_, err = qmail.ParseRecord(record)
			must(t, err)
		}
	})
}

func FuzzKeyFile(f *testing.F) {
	key := coins.Key{Mailbox: dave}
	for i := range key.ANs {
		key.ANs[i] = qmail.AN{0xab, 0xcd, 0xef, byte(i), 15: 1}
	}
	f.Add(key.FileName(), key.FileContents())
	f.Add(key.FileName(), []byte("\xff\xfe"+strings.Join(strings.Split(string(key.FileContents()), ""), "\x00")+"\x00"))
	f.Add("coin.bin", slices.Concat([]byte{9, 0, 0, 6, 0, 0, 0, 1}, make([]byte, 24+2), dave.Append(nil), bytes.Repeat([]byte{7}, 400)))
	f.Fuzz(func(t *testing.T, name string, contents []byte) {
		key, err := coins.ParseKey(name, contents)
		if err != nil {
			if strings.Contains(strings.ToLower(err.Error()), "abcdef0") && !strings.Contains(strings.ToLower(name), "bcdef0") {
				t.Fatalf("an error shows part of an AN: %v", err)
			}
			return
		}
		if again, err := coins.ParseKey(key.FileName(), key.FileContents()); err != nil || again != key {
			t.Fatalf("the key of %s does not read back as written: %v", key.Mailbox, err)
		}
	})
}

func FuzzAddress(f *testing.F) {
	for _, address := range []string{"51.254@bit", " 1.2.3.4@GIGA ", "-8:4294967295", "11=127.0.0.1:50011", "[::1]:50003", "example.org:50011"} {
		f.Add(address)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if m, err := qmail.ParseMailbox(text); err == nil {
			if again, err := qmail.ParseMailbox(m.String()); err != nil || again != m || !m.Denomination.Valid() {
				t.Fatalf("%q is mailbox %s, which reads back as %s: %v", text, m, again, err)
			}
		}
		if s, err := client.ParseServer(text); err == nil {
			written, _ := s.MarshalText()
			if again, err := client.ParseServer(string(written)); err != nil || again != s || s.RAIDA >= qmail.RAIDACount {
				t.Fatalf("%q is server %s, which reads back as %s: %v", text, s, again, err)
			}
		}
	})
}
