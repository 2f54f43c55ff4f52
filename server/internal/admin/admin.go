// Package admin serves a beacon's HTTP endpoints, which only read.
package admin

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
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	return mux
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
