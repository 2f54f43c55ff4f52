package main

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestServeWarnsOfSettingsThatMislead(t *testing.T) {
	root := t.TempDir()
	data := filepath.Join(root, "Data")
	if err := os.MkdirAll(filepath.Join(data, "00"), 0o700); err != nil {
		t.Fatal(err)
	}
	near, far, off := netip.MustParseAddrPort("127.0.0.1:1"), netip.MustParseAddrPort("[::]:1"), netip.AddrPort{}
	for _, c := range []struct {
		flags         serveVerb
		listen, admin netip.AddrPort
		want          string
	}{
		{serveVerb{}, near, near, ""},
		{serveVerb{Upstream: "raidax", Coins: data}, far, off, ""},
		{serveVerb{}, far, off, "no fee or blacklist gate"},
		{serveVerb{Upstream: "raidax"}, far, near, "without --coins"},
		{serveVerb{Upstream: "raidax", Coins: root}, far, near, "without coin pages"},
		{serveVerb{}, near, far, "no authentication"},
	} {
		got := c.flags.warnings(c.listen, c.admin)
		if len(got) != min(len(c.want), 1) || !strings.Contains(strings.Join(got, ""), c.want) {
			t.Errorf("listening on %s and %s with %+v: warnings %q, want %q", c.listen, c.admin, c.flags, got, c.want)
		}
	}
}
