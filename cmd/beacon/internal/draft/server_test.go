package draft

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/beacon/beacon/qmail"
)

func TestStorageServerIsTheSameInEveryNotation(t *testing.T) {
	want := qmail.ServerEntry{StripeType: qmail.StripeParity, RAIDA: 20, Address: netip.MustParseAddrPort("192.0.2.20:50020")}
	for _, text := range []string{
		`"20:parity@192.0.2.20:50020"`,
		`"20:1@192.0.2.20:50020"`,
		`"20:1:0000000000000000000000000000000000ffffc0000214c364"`,
		`{"raida": 20, "stripe_type": "parity", "address": "192.0.2.20:50020"}`,
		`{"raida": 20, "stripe_type": 1, "rest": "0000000000000000000000000000000000ffffc0000214c364"}`,
	} {
		var s Server
		if err := s.UnmarshalJSON([]byte(text)); err != nil || s.entry != want {
			t.Errorf("%s gave %v (%v), want %v", text, s.entry, err, want)
		}
	}
}

func TestStorageServerThatARecordCannotHoldIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"3@":                     "address is missing",
		"3@raida3.example:50003": "write IP:PORT",
		"3@192.0.2.3":            "write IP:PORT",
		"3@[fe80::1%eth0]:50003": "write IP:PORT",
		"3:0:ab@192.0.2.3:50003": "not both",
		"3:spare":                "not a stripe type",
	} {
		if err := new(Server).UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", text, err, want)
		}
	}
}
