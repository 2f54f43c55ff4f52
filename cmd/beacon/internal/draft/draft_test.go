package draft

import (
	"bytes"
	"errors"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/beacon/beacon/qmail"
)

var sender = qmail.Mailbox{Serial: 1}

func build(text string) (qmail.Envelope, qmail.Record, error) {
	t, err := Read(strings.NewReader(text))
	if err != nil {
		return qmail.Envelope{}, nil, err
	}
	e, envelopeErr := t.Envelope()
	r, err := t.Record(sender)
	return e, r, errors.Join(envelopeErr, err)
}

func locker(code string) qmail.Locker { return qmail.Locker([]byte(code + strings.Repeat("\x00", 16))) }

// shown returns the JSON on the client page.
func shown(t *testing.T) string {
	page, err := os.ReadFile("../../../../docs/client.md")
	if err != nil {
		t.Fatal(err)
	}
	_, text, _ := strings.Cut(string(page), "```json file=mail.json\n")
	text, _, _ = strings.Cut(text, "```")
	return text
}

func TestClientPagesJSONGivesItsTellHoweverItIsSaved(t *testing.T) {
	var guid qmail.GUID
	_ = guid.UnmarshalText([]byte("6f1c0e9a4b7d42d8a3f05c2e91b87d10"))
	wantRecord, _ := qmail.Draft{
		GUID: guid, Sender: sender, Timestamp: 1769850000, Locker: locker("K7M-Q2XD"), HasCRCs: true,
		Servers: []qmail.ServerEntry{
			{RAIDA: 3, Address: netip.MustParseAddrPort("192.0.2.3:50003")},
			{Stripe: 1, RAIDA: 8, Address: netip.MustParseAddrPort("192.0.2.8:50008")},
			{Stripe: 2, StripeType: qmail.StripeParity, RAIDA: 20, Address: netip.MustParseAddrPort("192.0.2.20:50020")},
		},
		Files: []qmail.FileEntry{{Size: 120, CRC: 0x5d2a91c4}, {Type: 1, Size: 2048, CRC: 0x0b77e310}, {Type: 10, Size: 1500000, CRC: 0xc0a41f9e}},
	}.Record()
	wantEnvelope := qmail.Envelope{FeeLocker: locker("F4R-8WNB"), Recipients: []qmail.Recipient{
		{Mailbox: qmail.Mailbox{Serial: 2}},
		{Mailbox: qmail.Mailbox{Serial: 13310}, Kind: qmail.CC, FeeLocker: locker("H9T-3CZP")},
		{Mailbox: qmail.Mailbox{Serial: 3}, Kind: qmail.BCC},
	}}
	clean := shown(t)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean": clean, "UTF-16": utf16, "Notepad": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"from a script":   strings.NewReplacer("T09:00:00Z", " 10:00:00+0100", "2048", "2048.0").Replace(clean),
		"other spellings": strings.NewReplacer(`"fee_locker"`, `"Fee-Locker"`, `"2026-01-31T09:00:00Z"`, "1769850000", "2048", `"02048"`, `"body"`, "1").Replace(clean),
	} {
		if e, r, err := build(text); err != nil || !bytes.Equal(r, wantRecord) || !reflect.DeepEqual(e, wantEnvelope) {
			t.Errorf("%s gave %v, %x (%v)", name, e, []byte(r), err)
		}
	}
}

func TestSlipInTheJSONIsNamed(t *testing.T) {
	clean := shown(t)
	for _, c := range []struct{ old, new, want string }{
		{clean, "", "it is empty"},
		{clean, "[" + clean + "]", "must be a JSON object"},
		{clean, clean + clean, "is not JSON"},
		{`"bcc"`, `'bcc'`, "line 4 is not JSON"},
		{`"bcc"`, `"bbc"`, `no field "bbc"`},
		{`"bcc"`, `"TO"`, `"TO" is given twice`},
		{`["2@bit"]`, `"2@bit"`, `"to": it must be a list`},
		{`["2@bit"]`, `[null]`, "is not a mailbox address"},
		{`"0:3"`, `"51.254@bit=OTHER"`, "different fee lockers"},
		{`"F4R-8WNB"`, `""`, `"fee_locker": the locker code is missing`},
		{`"K7M-Q2XD"`, `null`, "without its locker code"},
		{`"raida": 8`, `"raida": 25`, `"25" is not a storage server's RAIDA id`},
		{`"raida": 8, `, ``, "RAIDA id is missing"},
		{`"raida": 8`, `"raida": 8, "stripe": 256`, "a whole number from 0 to 255"},
		{`"size": 120, `, ``, "size in bytes is missing"},
		{`2048`, `"2 KB"`, "is not a file's size"},
		{`"0b77e310"`, `12345678`, `"crc32": it must be a string`},
		{`, "crc32": "0b77e310"`, ``, "for all or for none"},
		{`"meta"`, `"attachment"`, "first file must be the meta file"},
		{`"2026-01-31T09:00:00Z"`, `1769850000000`, "is not a time"},
	} {
		if _, _, err := build(strings.Replace(clean, c.old, c.new, 1)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.30q for %.30q gave %v, want %q", c.new, c.old, err, c.want)
		}
	}
}

func TestAttachmentsAreNumberedOnAndStripesMayBeGiven(t *testing.T) {
	_, r, err := build(`{"to": ["2@bit"], "type": "deleted", "device": 9, "file_size": 5, "servers": [{"raida": 1, "stripe": 7, "rest": "ab"}, "010:2:cd"],
		"files": ["meta:1", "body:2", "attachment:3", "20:4", "attachment:5"]}`)
	if err != nil {
		t.Fatal(err)
	}
	servers, files := r.ServerEntries(), r.FileEntries()
	if want := []qmail.ServerEntry{{Stripe: 7, RAIDA: 1, Reserved: [11]byte{0xab}}, {Stripe: 1, StripeType: 2, RAIDA: 10, Reserved: [11]byte{0xcd}}}; !reflect.DeepEqual(servers, want) {
		t.Errorf("servers %v", servers)
	}
	if files[2].Type != 10 || files[4].Type != 21 || r.HasCRCs() || r.Type() != 2 || r.SenderDevice() != 9 || r.FileSize() != 5 {
		t.Errorf("built %x", []byte(r))
	}
}

func TestEnvelopeIsRefusedAtItsFirstRecipientTooMany(t *testing.T) {
	var tell Tell
	for serial := range qmail.Serial(255) {
		tell.To = append(tell.To, Recipient{Mailbox: qmail.Mailbox{Serial: serial}})
	}
	tell.CC = tell.To
	if _, err := tell.Envelope(); err != nil {
		t.Errorf("255 recipients, each given twice: %v", err)
	}
	tell.BCC = []Recipient{{Mailbox: qmail.Mailbox{Serial: 255}}}
	if _, err := tell.Envelope(); err == nil || !strings.Contains(err.Error(), "more than 255") {
		t.Errorf("256 recipients: %v", err)
	}
}
