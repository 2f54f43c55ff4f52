package monitor

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
)

// connKey finds a request's net.Conn in its context.
type connKey struct{}

// guardProfiles keeps them to this machine. The port must be open to a balancer and a scraper, but a profile
// slows the beacon. A dump of the stacks shows the arguments of each call, which may be part of an AN.
func guardProfiles(handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		debug := r.FormValue("debug")
		switch {
		case !isLocal(r):
			http.Error(w, "profiles are served only to the beacon's own machine; ask there, or through ssh -L", http.StatusForbidden)
		case debug != "" && debug != "0" && debug != "1":
			http.Error(w, "a dump of the stacks may hold secrets; ask for debug=1", http.StatusForbidden)
		default:
			handle(w, r)
		}
	}
}

const plainRefusal = "a token must not cross a network unencrypted: use https://, with --admin-cert and --admin-key on the beacon, or ssh -L, " +
	"or start the beacon with --admin-allow-plain"

// guardTokens refuses the console too, so that nobody is invited to type a token into it.
func guardTokens(handler http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case isLocal(r) || isEncrypted(r):
			handler.ServeHTTP(w, r)
		case strings.HasPrefix(r.URL.Path, "/api/"):
			w.Header().Set("Content-Type", "application/problem+json")
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprintf(w, `{"status":%d,"title":"Forbidden","detail":%q}`+"\n", http.StatusForbidden, plainRefusal)
		default:
			http.Error(w, plainRefusal, http.StatusForbidden)
		}
	}
}

func isEncrypted(r *http.Request) bool {
	conn, isDual := r.Context().Value(connKey{}).(*dualConn)
	return isDual && conn.secure.Load() != nil
}

// isLocal reports whether the client is on loopback, or has the very address that it has connected to.
func isLocal(r *http.Request) bool {
	client, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil {
		return false
	}
	own, known := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if !known {
		return false
	}
	return client.Addr().IsLoopback() || client.Addr() == own.AddrPort().Addr().Unmap()
}
