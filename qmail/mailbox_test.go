package qmail_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/beacon/beacon/qmail"
)

func TestAddressesAreReadInEitherNotationAndAnyCase(t *testing.T) {
	for address, want := range map[string]qmail.Mailbox{
		"51.254@bit":           {Serial: 13310},
		" 51.254@BIT\r\n":      {Serial: 13310},
		"0.0.51.254@Bit":       {Serial: 13310},
		"0:13310":              {Serial: 13310},
		"0@byte":               {Denomination: 1},
		"1.0.0@kilo":           {Denomination: 2, Serial: 65536},
		"255.255.255.255@giga": {Denomination: 4, Serial: 1<<32 - 1},
		"-8:7":                 {Denomination: -8, Serial: 7},
		"6:7":                  {Denomination: 6, Serial: 7},
	} {
		if got, err := qmail.ParseMailbox(address); err != nil || got != want {
			t.Errorf("%q is %v, %v; want %v", address, got, err, want)
		}
	}
}

func TestBadAddressGetsItsCause(t *testing.T) {
	for address, want := range map[string]string{
		"":              "write it as",
		"13310":         "write it as",
		"1@tera":        "after @",
		"256@bit":       "before @",
		"@bit":          "before @",
		"1..2@bit":      "before @",
		"1.2.3.4.5@bit": "before @",
		"7:1":           "denomination",
		"-9:1":          "denomination",
		"0:4294967296":  "serial",
		"0:-1":          "serial",
	} {
		if _, err := qmail.ParseMailbox(address); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v; want an error with %q", address, err, want)
		}
	}
}

func TestAddressIsWrittenWithoutLeadingZeroBytes(t *testing.T) {
	for want, mailbox := range map[string]qmail.Mailbox{
		"51.254@bit": {Serial: 13310},
		"1.0.0@mega": {Denomination: 3, Serial: 65536},
		"0@bit":      {},
		"-2:13310":   {Denomination: -2, Serial: 13310},
		"5:1":        {Denomination: 5, Serial: 1},
	} {
		if got := mailbox.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestEveryMailboxSurvivesTextAndBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		want := qmail.Mailbox{Denomination: qmail.Denomination(random.IntN(15) - 8), Serial: qmail.Serial(random.Uint32() >> random.IntN(32))}
		var got qmail.Mailbox
		text, _ := want.MarshalText()
		if err := got.UnmarshalText(text); err != nil || got != want {
			t.Fatalf("%s came back as %v, %v", text, got, err)
		}
		if got := qmail.DecodeMailbox(want.Append(nil)); got != want {
			t.Fatalf("the bytes of %v came back as %v", want, got)
		}
	}
}
