package daemon

import (
	"net/netip"

	"github.com/beacon/beacon/server/admin"
)

// startAPI comes once the store is open.
func (p *process) startAPI() {
	var node *admin.Node
	if p.Node != nil {
		node = &admin.Node{Cluster: p.Node.cluster, Keys: p.Node.keys}
	}
	beacon := admin.NewBeacon(p.server, &p.Options, node)
	p.api.Start(beacon, p.server.AdminConnections(), consoleURL(p.server.AdminAddr(), p.Options.AdminCert != ""))
	if err := p.api.ListenOnSocket(p.Options.Data); err != nil {
		p.log.Error("there is no control socket, so backup and the other verbs cannot reach this beacon", "error", err)
	}
}

// consoleURL is the admin port as this machine reaches it, or empty if it is off. Loopback needs no TLS, and a
// certificate would rarely name it.
func consoleURL(bound netip.AddrPort, hasTLS bool) string {
	switch {
	case !bound.IsValid():
		return ""
	case bound.Addr().IsUnspecified():
		return "http://" + netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), bound.Port()).String()
	case hasTLS && !bound.Addr().IsLoopback():
		return "https://" + bound.String()
	default:
		return "http://" + bound.String()
	}
}

func (p *process) offerConsoleLink() {
	if p.OnConsoleLink == nil {
		return
	}
	login, err := p.api.NewLogin()
	if err != nil {
		p.log.Warn("there is no link to the console", "error", err)
		return
	}
	p.OnConsoleLink(login.Link)
}
