package main

import (
	"net/netip"
	"testing"
)

func TestSizesTakeUnits(t *testing.T) {
	for text, want := range map[string]sizeFlag{"64MiB": 64 << 20, "64kib": 64 << 10, "2GB": 2e9, "4096": 4096, "1,024": 1024, "010": 10, "0": 0} {
		var s sizeFlag
		if err := s.UnmarshalText([]byte(text)); err != nil || s != want {
			t.Errorf("%q is %d (%v), want %d", text, s, err, want)
		}
	}
	for _, text := range []string{"", "-1", "big", "9EiB", "1 parsec", "1,5GB", "0x10"} {
		if new(sizeFlag).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q passed for a size", text)
		}
	}
}

func TestNetworkMayBeOneAddress(t *testing.T) {
	for text, want := range map[string]string{
		"10.0.0.5": "10.0.0.5/32", " 10.1.0.0/24": "10.1.0.0/24", "::1": "::1/128", "::ffff:10.0.0.5": "10.0.0.5/32",
		"balancer": "", "10.0.0.5:80": "", "10.0.0.0/33": "",
	} {
		var f networkFlag
		if err := f.UnmarshalText([]byte(text)); (err != nil) != (want == "") || err == nil && netip.Prefix(f).String() != want {
			t.Errorf("%q is %v (%v), want %q", text, netip.Prefix(f), err, want)
		}
	}
}
