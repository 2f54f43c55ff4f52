package qmail

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
)

func mailDraft() Draft {
	return Draft{
		GUID: GUID{0x11, 15: 0x12}, Sender: Mailbox{-2, 13310}, Device: 7, Timestamp: 1700000000, Type: TellReadReceipt,
		Locker:  Locker{0xcc, 15: 0xcd},
		Servers: []ServerEntry{{RAIDA: 3, Reserved: [11]byte{0xaa, 10: 0xab}}, {Stripe: 1, StripeType: StripeParity, RAIDA: 24}},
		Files:   []FileEntry{{Type: FileMeta, Size: 16, CRC: 0xdeadbeef}, {Type: FileBody, Size: 256}, {Type: FileAttachment + 1, Size: 4096, CRC: 1}},
		HasCRCs: true,
	}
}

func TestDraftIsLaidOutAsTheProtocolSaysAndReadsBack(t *testing.T) {
	zeros := func(n int) string { return strings.Repeat("00", n) }
	want := strings.ReplaceAll("11"+zeros(14)+"12 0006 fe000033fe 07 6553f100 01 02 cc"+zeros(14)+"cd 00001110 02 01 03 10 0030 03"+zeros(7)+
		"00 00 03 aa"+zeros(27)+"ab"+"01 01 18"+zeros(29)+
		"00 04 0000 0000000000000010 deadbeef"+"01 01 0000 0000000000000100 00000000"+"0b 02 0000 0000000000001000 00000001", " ", "")
	d := mailDraft()
	built, err := d.Record()
	if got := hex.EncodeToString(built); err != nil || got != want {
		t.Fatalf("built %s (%v)\nwant  %s", got, err, want)
	}
	r, err := ParseRecord(built)
	d.Files[0].Flags, d.Files[1].Flags, d.Files[2].Flags = FlagMeta, FlagBody, FlagAttachment
	if err != nil || !slices.Equal(r.ServerEntries(), d.Servers) || !slices.Equal(r.FileEntries(), d.Files) || !r.HasCRCs() {
		t.Errorf("read %v and %v (%v)", r.ServerEntries(), r.FileEntries(), err)
	}
}

func TestRecordFromBeforeManifestsHasServersButNoFiles(t *testing.T) {
	r, _ := mailDraft().Record()
	clear(r[atManifestVersion:atFlags])
	r, err := ParseRecord(r[:RecordHeaderSize+2*ServerEntrySize])
	if err != nil || len(r.ServerEntries()) != 2 || len(r.FileEntries()) != 0 || r.HasCRCs() {
		t.Errorf("read %v and %v (%v)", r.ServerEntries(), r.FileEntries(), err)
	}
}

func TestTotalFileSizeIsGivenOrSaturates(t *testing.T) {
	for given, want := range map[uint32]uint32{0: math.MaxUint32, 5: 5} {
		d := mailDraft()
		d.FileSize, d.Files[2].Size = given, math.MaxUint64
		if r, err := d.Record(); err != nil || r.FileSize() != want || r.FileEntries()[2].Size != math.MaxUint64 {
			t.Errorf("a total of %d became %d (%v)", given, r.FileSize(), err)
		}
	}
}

func TestDraftThatNoRecipientCouldUseIsRefused(t *testing.T) {
	for want, spoil := range map[string]func(*Draft){
		"no GUID":               func(d *Draft) { d.GUID = GUID{} },
		"no timestamp":          func(d *Draft) { d.Timestamp = 0 },
		"denomination 7":        func(d *Draft) { d.Sender.Denomination = 7 },
		"26 storage servers":    func(d *Draft) { d.Servers = make([]ServerEntry, 26) },
		"RAIDA id 25":           func(d *Draft) { d.Servers[1].RAIDA = 25 },
		"247 files":             func(d *Draft) { d.Files = make([]FileEntry, 247) },
		"second the body":       func(d *Draft) { d.Files = d.Files[:1] },
		"first file must be":    func(d *Draft) { slices.Reverse(d.Files) },
		"two files have type 1": func(d *Draft) { d.Files[2].Type = FileBody },
		"HasCRCs is not set":    func(d *Draft) { d.HasCRCs = false },
	} {
		d := mailDraft()
		spoil(&d)
		if _, err := d.Record(); !errors.Is(err, ErrRecord) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLockerIsTextOrHexAndNeverShown(t *testing.T) {
	for code, want := range map[string]Locker{
		" AB-c\n":                          {'A', 'B', '-', 'c'},
		"0123456789abcdef":                 Locker([]byte("0123456789abcdef")),
		"FF000000000000000000000000000001": {0xff, 15: 1},
	} {
		if got, err := ParseLocker(code); err != nil || got != want {
			t.Errorf("%q is %x (%v)", code, got[:], err)
		}
	}
	for _, code := range []string{"", "[secret]", "QQQ QQQQ", "QQQ–QQQQ", strings.Repeat("Q", 17), strings.Repeat("Q", 32)} {
		if _, err := ParseLocker(code); err == nil || strings.Contains(err.Error(), "QQQ") {
			t.Errorf("%q gave %v", code, err)
		}
	}
	e := Envelope{[]Recipient{{FeeLocker: Locker{77}}}, Locker{77}}
	marshalled, _ := json.Marshal(e)
	if shown := fmt.Sprintf("%v %+v %#v %s", e, e, e, marshalled); strings.Count(shown, "[secret]") != 8 {
		t.Errorf("a locker shows in %s", shown)
	}
}
