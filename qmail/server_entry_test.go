package qmail

import (
	"encoding/hex"
	"net/netip"
	"strings"
	"testing"
)

func TestServerEntryIsLaidOutAsTheProtocolSays(t *testing.T) {
	for layout, entry := range map[string]ServerEntry{
		"02 01 14 00000000000000 00000000000000000000ffffc0000214 c364 00000000": {
			Stripe: 2, StripeType: StripeParity, RAIDA: 20, Address: netip.MustParseAddrPort("192.0.2.20:50020"),
		},
		"00 00 03 00000000000000 20010db8000000000000000000000001 0001 00000000": {
			RAIDA: 3, Address: netip.MustParseAddrPort("[2001:db8::1]:1"),
		},
		"00 00 03 01020304050607 00000000000000000000000000000000 0000 08090a0b": {
			RAIDA: 3, Reserved: [11]byte{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11},
		},
	} {
		want := strings.ReplaceAll(layout, " ", "")
		built := entry.Bytes()
		if got := hex.EncodeToString(built[:]); got != want {
			t.Errorf("%v became %s, want %s", entry, got, want)
		}
		if got := ParseServerEntry(built); got != entry {
			t.Errorf("%s was read as %v, want %v", layout, got, entry)
		}
	}
}

func TestAnyServerEntryIsWrittenBackAsItCame(t *testing.T) {
	withIPv4 := ServerEntry{Address: netip.MustParseAddrPort("0.0.0.0:0")}.Bytes()
	for _, base := range [][ServerEntrySize]byte{{}, withIPv4} {
		for i := range base {
			sent := base
			sent[i] ^= 0xa5
			if got := ParseServerEntry(sent).Bytes(); got != sent {
				t.Errorf("%x came back as %x", sent, got)
			}
		}
	}
}
