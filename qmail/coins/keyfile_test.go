package coins_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/beacon/beacon/qmail"
	"github.com/beacon/beacon/qmail/coins"
)

const sampleKeyName = "000600000033FE.key"

func sampleKey() coins.Key {
	key := coins.Key{Mailbox: qmail.Mailbox{Serial: 13310}}
	for i := range key.ANs {
		key.ANs[i] = qmail.AN{0xAB, 0xCD, 0xEF, 15: byte(i)}
	}
	return key
}

// sampleBin is the sample key in format 9, with some bytes changed.
func sampleBin(changes map[int]byte) string {
	b := make([]byte, 34)
	b[0], b[3], b[7] = 9, 6, 1
	b = append(b, 0, 0, 0, 0x33, 0xFE)
	for _, an := range sampleKey().ANs {
		b = append(b, an[:]...)
	}
	for at, value := range changes {
		b[at] = value
	}
	return string(b)
}

func TestKeyFileIsReadAsPeopleSaveIt(t *testing.T) {
	text := string(sampleKey().FileContents())
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	utf16 := strings.Join(strings.Split(crlf, ""), "\x00")
	for what, contents := range map[string]string{
		"as written":        text,
		"CRLF":              crlf,
		"CR":                strings.ReplaceAll(text, "\n", "\r"),
		"byte-order mark":   "\ufeff" + crlf,
		"UTF-16LE":          "\xff\xfe" + utf16 + "\x00",
		"UTF-16BE":          "\xfe\xff\x00" + utf16,
		"UTF-16 and Ctrl-Z": "\xff\xfe" + utf16 + "\x00\x1a",
		"upper case":        strings.ToUpper(text),
		"no last newline":   strings.TrimSpace(text),
		"blank lines":       "\n\n" + strings.ReplaceAll(text, "\n", "\n \n"),
		"stray spaces":      strings.ReplaceAll(text, "\n", " \t\u00a0\n  "),
		"tab first, like 9": "\t" + text,
		"Ctrl-Z":            crlf + "\x1a",
		"format 9":          sampleBin(nil),
		"two coins":         sampleBin(map[int]byte{7: 2}) + strings.Repeat("\x01", 407),
	} {
		if got, err := coins.ParseKey(sampleKeyName, []byte(contents)); err != nil || got != sampleKey() {
			t.Errorf("%s: %v, %v", what, got, err)
		}
	}
}

func TestKeyFileMayHaveTheNamesThatCopiesGet(t *testing.T) {
	for _, name := range []string{"000600000033fe.KEY", "keys/000600000033FE.key.txt", "000600000033FE (1).key"} {
		if got, err := coins.ParseKey(name, sampleKey().FileContents()); err != nil || got != sampleKey() {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
	if got, err := coins.ParseKey("any name.bin", []byte(sampleBin(nil))); err != nil || got != sampleKey() {
		t.Errorf("a .bin file under any name: %v, %v", got, err)
	}
}

func TestBinFileMayHoldAllTheCoinsThatItCanCount(t *testing.T) {
	const coinSize = 407
	wallet := sampleBin(map[int]byte{6: 0xFF, 7: 0xFF}) + strings.Repeat("\x00", 65534*coinSize)
	if got, err := coins.ParseKey("wallet.bin", []byte(wallet)); err != nil || got != sampleKey() {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestBadKeyFileGetsItsCauseAndLeaksNothing(t *testing.T) {
	text := string(sampleKey().FileContents())
	for _, c := range []struct{ name, contents, want string }{
		{sampleKeyName, "", "empty"},
		{sampleKeyName, text[:33*24], "short, with 24 of 25 lines"},
		{sampleKeyName, text[:33*24+10], "line 25 is short, with 10 hex digits"},
		{sampleKeyName, "0" + text, "line 1 is long"},
		{sampleKeyName, text + text, "50 lines"},
		{sampleKeyName, "\n\nx" + text[1:], "line 3 holds something other than hex"},
		{sampleKeyName, "PK\x03\x04\x00", "encrypted or packed"},
		{sampleKeyName, text + strings.Repeat("\n", 64<<10), "too large"},
		{"a.bin", sampleBin(nil) + strings.Repeat("\x00", 32<<20), "too large"},
		{"alice.key", text, "renamed"},
		{"000600000033FE0.key", text, "renamed"},
		{"000700000033FE.key", text, "coin id 7"},
		{"000607000033FE.key", text, "denomination 7"},
		{"a.bin", sampleBin(map[int]byte{5: 1}), "it is encrypted"},
		{"a.bin", sampleBin(map[int]byte{7: 0}), "no coin"},
		{"a.bin", sampleBin(map[int]byte{3: 1}), "coin id 1"},
		{"a.bin", sampleBin(map[int]byte{0: 8}), "format 9"},
		{"a.bin", sampleBin(nil)[:438], "short, with 438 of the 439 bytes"},
		{"a.bin", sampleBin(nil)[:4], "short"},
	} {
		_, err := coins.ParseKey(c.name, []byte(c.contents))
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), c.name) || strings.Contains(err.Error(), "cdef") {
			t.Errorf("%s gave %v; want its name and %q", c.name, err, c.want)
		}
	}
}

func TestWrittenKeyFileReadsBack(t *testing.T) {
	for name, denomination := range map[string]qmail.Denomination{sampleKeyName: 0, "0006F8000033FE.key": -8} {
		want := sampleKey()
		want.Mailbox.Denomination = denomination
		path := filepath.Join(t.TempDir(), want.FileName())
		if err := os.WriteFile(path, want.FileContents(), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := coins.ReadKey(path); err != nil || got != want || want.FileName() != name {
			t.Errorf("%s came back as %v, %v", path, got, err)
		}
	}
}

func TestKeyPrintsWithoutItsANs(t *testing.T) {
	got := strings.Split(fmt.Sprintf("%v|%+[1]v|%#[1]v|%[1]x", sampleKey()), "|")
	if !slices.Equal(slices.Compact(got), []string{"key of 51.254@bit"}) {
		t.Errorf("it prints as %q", got)
	}
}
