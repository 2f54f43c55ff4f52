package daemon

import (
	"log/slog"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"github.com/beacon/beacon/server"
)

func TestStartSaysWhoGetsPingAndPeekAndWhatToSet(t *testing.T) {
	near, far := netip.MustParseAddrPort("127.0.0.1:1"), netip.MustParseAddrPort("[::]:1")
	proxies := []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}
	for _, c := range []struct {
		flags  server.Options
		listen netip.AddrPort
		want   string
	}{
		{server.Options{}, near, "INFO.*loopback only.*--legacy=serve"},
		{server.Options{}, far, "WARN.*loopback only.*--legacy=serve"},
		{server.Options{Legacy: server.LegacyAuto, ProxyFrom: proxies}, near, "WARN.*loopback only.*--legacy=serve"},
		{server.Options{Upstream: "raidax"}, far, "INFO.*left to the upstream.*--legacy=serve"},
		{server.Options{Legacy: server.LegacyServe}, far, "WARN.*gives the mailbox's AN"},
		{server.Options{Legacy: server.LegacyServe}, near, "^$"},
		{server.Options{Legacy: server.LegacyOff}, far, "^$"},
	} {
		var said strings.Builder
		c.flags.Logger = slog.New(slog.NewTextHandler(&said, nil))
		logLegacy(&c.flags, c.listen)
		if !regexp.MustCompile(c.want).MatchString(said.String()) {
			t.Errorf("listening on %s with --legacy=%s: the log has %q, want %s", c.listen, c.flags.Legacy, &said, c.want)
		}
	}
}
