package qmail_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/beacon/beacon/qmail"
)

var sender = qmail.Mailbox{Denomination: -1, Serial: 13310}

func sample(guid ...byte) qmail.Record {
	var id qmail.GUID
	copy(id[:], guid)
	return qmail.SampleRecord(id, sender, 1700000000)
}

// oldRecord is one from before manifests, with two servers.
func oldRecord(guid ...byte) qmail.Record {
	r := sample(guid...)[:64+2*32]
	r[29] = 2
	clear(r[51:56])
	return r
}

func TestSampleRecordHasTheUsualShape(t *testing.T) {
	r, err := qmail.ParseRecord(sample(7))
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(len(r), r.GUID()[0], r.Sender(), r.Timestamp(), r.Servers(), r.Files(), r.ManifestLength(), r.HasManifest())
	if want := "352 7 -1:13310 1700000000 8 2 32 true"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if r.Locker() == sample(7).Locker() {
		t.Error("two samples share a locker code, so one would not be an edit of the other")
	}
}

func TestRecordFieldsAreAtTheirOffsets(t *testing.T) {
	r := sample()
	r[23], r[28], r[30], r[45] = 9, 3, 0xAA, 0xBB
	copy(r[46:], []byte{0, 1, 0, 2})
	if r.SenderDevice() != 9 || r.Type() != 3 || r.Locker()[0] != 0xAA || r.Locker()[15] != 0xBB || r.FileSize() != 65538 {
		t.Errorf("device %d, type %d, size %d", r.SenderDevice(), r.Type(), r.FileSize())
	}
}

func TestMalformedRecordIsRejected(t *testing.T) {
	for name, change := range map[string][2]byte{
		"26 servers": {29, 26}, "manifest version": {51, 2}, "no files": {52, 0}, "247 files": {52, 247},
		"entry size": {53, 15}, "manifest length": {55, 48},
	} {
		r := append(sample(), make([]byte, qmail.MaxRecordSize)...)
		r[change[0]] = change[1]
		r = r[:64+32*r.Servers()+r.ManifestLength()] // So that length is not the reason.
		if _, err := qmail.ParseRecord(r); !errors.Is(err, qmail.ErrRecord) {
			t.Errorf("%s: %v", name, err)
		}
	}
	padded := append(sample(), 0)
	for size := range len(padded) + 1 {
		if _, err := qmail.ParseRecord(padded[:size]); (err == nil) != (size == 352) {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}

func TestFooterBelongsOnlyToARecordFromBeforeManifests(t *testing.T) {
	footer := append([]byte{0x50, 0x10}, make([]byte, 16)...)
	withFooter := append(oldRecord(1), footer...)
	hollow := sample(0x50, 0x10) // From its 18th byte on, it reads as a record from before manifests.
	clear(hollow[64:])
	for name, list := range map[string][]qmail.Record{
		"footer at the end":             {withFooter},
		"footer and then a record":      {withFooter, sample(2)},
		"no footer":                     {oldRecord(1), sample(2)},
		"GUID like a footer after new":  {sample(1), sample(0x50, 0x10)},
		"footer and then one like that": {withFooter, sample(0x50, 0x10)},
		"GUID like a footer after old":  {oldRecord(1), sample(0x50, 0x10)},
		"and a record inside it":        {oldRecord(1), hollow, sample(2)},
	} {
		got, err := qmail.ParseRecords(nil, slices.Concat(list...), len(list))
		if err != nil || !slices.EqualFunc(got, list, func(a, b qmail.Record) bool { return bytes.Equal(a, b) }) {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, list)
		}
	}
	if _, err := qmail.ParseRecord(append(sample(), footer...)); err == nil {
		t.Error("a record with a manifest took a footer")
	}
}

func TestListCountMayHaveWrappedButNotBeOtherwiseWrong(t *testing.T) {
	for _, held := range []int{0, 1, 255, 256, 300, 600} {
		list := bytes.Repeat(sample(), held)
		for count := range 256 {
			got, err := qmail.ParseRecords(nil, list, count)
			if fits := count == held%256; (err == nil) != fits || fits && len(got) != held {
				t.Fatalf("%d records under a count of %d came back as %d, %v", held, count, len(got), err)
			}
		}
	}
}

func TestRecordPrintsWithoutItsLockerCode(t *testing.T) {
	for _, verb := range []string{"%v", "%#v", "%s", "%x"} {
		if got := fmt.Sprintf(verb, sample(1)); got != "record 01000000000000000000000000000000 (352 bytes)" {
			t.Errorf("%s prints %s", verb, got)
		}
	}
}
