package proxy

import (
	"net/netip"
	"strings"
	"testing"
)

const signature = "\r\n\r\n\x00\r\nQUIT\n"

// samples are headers with the clients that they name.
var samples = map[string]string{
	"PROXY TCP4 192.0.2.1 192.0.2.9 4000 50011\r\n":     "192.0.2.1",
	"PROXY TCP6 2001:db8::1 2001:db8::9 4000 50011\r\n": "2001:db8::1",
	"PROXY UNKNOWN\r\n":            "",
	signature + "\x20\x00\x00\x00": "",
	signature + "\x20\x11\x00\x0c\xc0\x00\x02\x01\xc0\x00\x02\x09\x0f\xa0\xc3\x5b":                                        "",
	signature + "\x21\x11\x00\x0c\xc0\x00\x02\x01\xc0\x00\x02\x09\x0f\xa0\xc3\x5b":                                        "192.0.2.1",
	signature + "\x21\x11\x00\x11\xc0\x00\x02\x01\xc0\x00\x02\x09\x0f\xa0\xc3\x5b\x04\x00\x02\n\n":                        "192.0.2.1",
	signature + "\x21\x21\x00\x24" + strings.Repeat("\x00", 10) + "\xff\xff\xc0\x00\x02\x01" + strings.Repeat("\x01", 20): "192.0.2.1",
}

func TestHeaderIsReadHoweverItIsSplit(t *testing.T) {
	for header, client := range samples {
		address, _ := netip.ParseAddr(client)
		input := []byte(header + "\x01\x00\n request")
		for n := range len(input) + 1 {
			got, err := Parse(input[:n])
			if err != nil || n < len(header) && got.Size <= n || n >= len(header) && got != (Header{len(header), address}) {
				t.Errorf("%d bytes of %q give %+v (%v)", n, header, got, err)
			}
		}
	}
}

func TestBadHeaderIsAnErrorAndARequestIsNone(t *testing.T) {
	for _, input := range []string{
		"PROXY TCP4 nowhere 192.0.2.9 4000 50011\r\n", "PROXY TCP4 192.0.2.1\r\n", "PROXY " + strings.Repeat("x", 200),
		signature + "\x31\x11\x00\x00", signature + "\x21\x11\x00\x01x", signature + "\x21\x11\xff\xff",
	} {
		if got, err := Parse([]byte(input)); err == nil {
			t.Errorf("%q gives %+v", input, got)
		}
	}
	for _, input := range []string{"\x01", "POST /", "\r\nx"} {
		if got, err := Parse([]byte(input)); err != nil || got.Size != 0 {
			t.Errorf("%q gives %+v (%v)", input, got, err)
		}
	}
}

func FuzzWhatFollowsAHeaderDoesNotChangeIt(f *testing.F) {
	for header := range samples {
		f.Add([]byte(header + "more"))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		if header, err := Parse(input); err == nil && header.Size > 0 && header.Size <= len(input) {
			if alone, err := Parse(input[:header.Size]); err != nil || alone != header {
				t.Errorf("%+v, but alone %+v (%v)", header, alone, err)
			}
		}
	})
}
