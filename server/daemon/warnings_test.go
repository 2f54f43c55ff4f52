package daemon

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/beacon/beacon/server"
)

func TestServeWarnsOfSettingsThatMislead(t *testing.T) {
	root := t.TempDir()
	data := filepath.Join(root, "Data")
	if err := os.MkdirAll(filepath.Join(data, "00"), 0o700); err != nil {
		t.Fatal(err)
	}
	near, far, off := netip.MustParseAddrPort("127.0.0.1:1"), netip.MustParseAddrPort("[::]:1"), netip.AddrPort{}
	activated := new(net.TCPListener)
	for _, c := range []struct {
		flags         server.Options
		listen, admin netip.AddrPort
		want          string
	}{
		{server.Options{}, near, near, ""},
		{server.Options{Upstream: "raidax", Coins: data}, far, off, ""},
		{server.Options{}, far, off, "no fee or blacklist gate"},
		{server.Options{Upstream: "raidax"}, far, near, "without --coins"},
		{server.Options{Upstream: "raidax", Coins: root}, far, near, "without coin pages"},
		{server.Options{}, near, far, "behind a firewall"},
		{server.Options{AdminAllowPlain: true}, near, near, "can read its tokens"},
		{server.Options{Listener: activated, Listen: "127.0.0.1:1"}, near, off, ""},
		{server.Options{Listener: activated, Listen: "127.0.0.1:2"}, near, off, "ListenStream"},
		{server.Options{ProxyFrom: []netip.Prefix{netip.MustParsePrefix("::/0")}}, near, off, "trusts every address"},
		{server.Options{Listener: activated, Listen: ":1"}, near, off, "ListenStream"},
	} {
		got := settingWarnings(&c.flags, c.listen, c.admin)
		if len(got) != min(len(c.want), 1) || !strings.Contains(strings.Join(got, ""), c.want) {
			t.Errorf("listening on %s and %s with %+v: warnings %q, want %q", c.listen, c.admin, c.flags, got, c.want)
		}
	}
}
