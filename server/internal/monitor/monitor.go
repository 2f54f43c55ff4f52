// Package monitor serves a beacon's HTTP endpoints, which only read.
package monitor

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"time"
)

// maxConnections keeps the endpoints within the descriptors that are reserved for them.
const maxConnections = 4

// Server serves the endpoints until Close.
type Server struct {
	http http.Server
	addr netip.AddrPort

	connections     chan struct{}
	closing, served chan struct{}
}

// Listen binds address and serves at once. ready returns why the beacon is not, or nil.
func Listen(address string, writeMetrics func(io.Writer), ready func() error) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &Server{addr: listener.Addr().(*net.TCPAddr).AddrPort(), connections: make(chan struct{}, maxConnections)}
	s.closing, s.served = make(chan struct{}), make(chan struct{})
	s.http.Handler = routes(writeMetrics, ready)
	s.http.ReadTimeout, s.http.WriteTimeout, s.http.MaxHeaderBytes = 5*time.Second, 30*time.Second, 16<<10
	s.http.SetKeepAlivesEnabled(false) // An idle scraper must not hold one of the few connections.
	s.http.ConnState = s.limitConnections
	go func() {
		defer close(s.served)
		_ = s.http.Serve(listener)
	}()
	return s, nil
}

// limitConnections holds up the accept loop, on which it is called for a new connection.
func (s *Server) limitConnections(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		select {
		case s.connections <- struct{}{}:
		case <-s.closing:
		}
	case http.StateClosed:
		select {
		case <-s.connections:
		case <-s.closing:
		}
	}
}

func routes(writeMetrics func(io.Writer), ready func() error) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "/metrics\n/healthz\n/readyz\n/debug/pprof/\n")
	})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		writeMetrics(w)
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := ready(); err != nil {
			http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	mux.HandleFunc("GET /debug/pprof/", localOnly(pprof.Index))
	mux.HandleFunc("GET /debug/pprof/profile", localOnly(pprof.Profile))
	mux.HandleFunc("GET /debug/pprof/symbol", localOnly(pprof.Symbol))
	mux.HandleFunc("GET /debug/pprof/trace", localOnly(pprof.Trace))
	return mux
}

// localOnly guards the profiles. The port must be open to a balancer and a scraper, but a profile
// slows the beacon, and a few long ones hold every connection, so that health checks fail.
func localOnly(handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !isLocal(r) {
			http.Error(w, "profiles are served only to the beacon's own machine; ask there, or through ssh -L", http.StatusForbidden)
			return
		}
		handle(w, r)
	}
}

// isLocal holds on loopback, and for a client with the very address that it has connected to.
func isLocal(r *http.Request) bool {
	client, err := netip.ParseAddrPort(r.RemoteAddr)
	own, known := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if err != nil || !known {
		return false
	}
	return client.Addr().IsLoopback() || client.Addr() == own.AddrPort().Addr().Unmap()
}

// Addr is the address that was bound.
func (s *Server) Addr() netip.AddrPort { return s.addr }

// Close frees the port. A scrape in progress may finish; a long profile is cut off.
func (s *Server) Close() {
	close(s.closing)
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
	<-s.served
}
