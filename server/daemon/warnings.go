package daemon

import (
	"encoding/hex"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"

	"github.com/beacon/beacon/server"
)

// settingWarnings lists the settings that work, but probably not as the operator thinks.
func settingWarnings(o *server.Options, listen, admin netip.AddrPort) []string {
	var list []string
	if o.Upstream == "" && !listen.Addr().IsLoopback() {
		list = append(list, "without --upstream there is no fee or blacklist gate: any issued mailbox can send to any other for free")
	}
	if o.Upstream != "" && o.Coins == "" {
		list = append(list, "without --coins the upstream's mailboxes are unknown here, and get status 34: name its Data folder")
	}
	if o.Coins != "" && !hasDenominations(o.Coins) {
		list = append(list, "--coins names a folder without coin pages, so every client gets status 34 until it has some")
	}
	if admin.IsValid() && !admin.Addr().IsLoopback() {
		list = append(list, "whoever can reach the admin port can read the metrics and use up its connections; keep it behind a firewall")
	}
	if o.AdminAllowPlain {
		list = append(list, "with --admin-allow-plain, whoever can see the admin port's traffic can read its tokens")
	}
	if slices.ContainsFunc(o.ProxyFrom, func(p netip.Prefix) bool { return p.Bits() == 0 }) {
		list = append(list, "--proxy-from trusts every address, so whoever can connect directly can claim to be anyone")
	}
	if o.Listener != nil && isElsewhere(o.Listen, listen) {
		list = append(list, fmt.Sprintf("the socket from systemd is on %s, not on %s as --listen or --raida-id would have it; set ListenStream in beacon.socket", listen, o.Listen))
	}
	return list
}

// isElsewhere reports whether the clients who expect the beacon at wanted would miss it.
func isElsewhere(wanted string, bound netip.AddrPort) bool {
	host, port, _ := net.SplitHostPort(wanted)
	otherPort := port != "0" && port != strconv.Itoa(int(bound.Port()))
	wantsLoopback := host == "localhost" || net.ParseIP(host).IsLoopback()
	boundTooNarrowly := bound.Addr().IsLoopback() && !wantsLoopback
	return otherPort || boundTooNarrowly
}

// hasDenominations reports whether a coin folder has a subfolder that is named by two hexadecimal digits.
func hasDenominations(coins string) bool {
	entries, _ := os.ReadDir(coins) // The server has checked that it can be read.
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		b, err := hex.DecodeString(e.Name())
		return err == nil && len(b) == 1
	})
}
