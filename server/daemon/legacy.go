package daemon

import (
	"net/netip"

	"github.com/beacon/beacon/server"
)

func legacyInForce(o *server.Options) server.Legacy {
	if o.RelaysLegacy() {
		return server.LegacyUpstream
	}
	return o.Legacy
}

// logLegacy says who gets an answer to Ping and Peek, and what to set to change that.
func logLegacy(o *server.Options, listen netip.AddrPort) {
	const loopbackOnly = "Ping and Peek are answered on loopback only, since they give the mailbox's AN to anybody on the path; " +
		"other clients get status 6 unless you set --legacy=serve"
	hasDistantClients := !listen.Addr().IsLoopback() || len(o.ProxyFrom) > 0
	switch legacyInForce(o) {
	case server.LegacyOff:
	case server.LegacyUpstream:
		o.Logger.Info("Ping and Peek are left to the upstream; set --legacy=serve to answer them here")
	case server.LegacyServe:
		if hasDistantClients && !o.ContinueLegacyCounter {
			o.Logger.Warn("--legacy=serve answers Ping and Peek across the network, which gives the mailbox's AN to anybody on the path")
		}
	default:
		if hasDistantClients {
			o.Logger.Warn(loopbackOnly)
		} else {
			o.Logger.Info(loopbackOnly)
		}
	}
}
