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
	"sync"
	"time"

	"golang.org/x/net/netutil"
)

// maxConnections keeps the endpoints within the descriptors that are reserved for them. Further
// clients wait in the kernel's queue.
const maxConnections = 4

// Server serves the endpoints until Close.
type Server struct {
	http    *http.Server
	addr    netip.AddrPort
	serving sync.WaitGroup
}

// Readiness has the checks behind /readyz. Each returns why the beacon is not ready, or nil.
type Readiness struct {
	ForAll   func() error
	ForReads func() error
}

// Listen binds address and serves at once.
func Listen(address string, writeMetrics func(io.Writer), ready Readiness) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &Server{
		addr: listener.Addr().(*net.TCPAddr).AddrPort(),
		http: &http.Server{
			Handler:        routes(writeMetrics, ready),
			ReadTimeout:    5 * time.Second,
			WriteTimeout:   30 * time.Second,
			MaxHeaderBytes: 16 << 10,
		},
	}
	s.http.SetKeepAlivesEnabled(false) // An idle scraper must not keep one of the few connections.
	s.serving.Go(func() { _ = s.http.Serve(netutil.LimitListener(listener, maxConnections)) })
	return s, nil
}

func routes(writeMetrics func(io.Writer), ready Readiness) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "/metrics\n/healthz\n/readyz\n/debug/pprof/\n")
	})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		writeMetrics(w)
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", ready.answer)
	mux.HandleFunc("GET /debug/pprof/", localOnly(pprof.Index))
	mux.HandleFunc("GET /debug/pprof/profile", localOnly(pprof.Profile))
	mux.HandleFunc("GET /debug/pprof/symbol", localOnly(pprof.Symbol))
	mux.HandleFunc("GET /debug/pprof/trace", localOnly(pprof.Trace))
	return mux
}

func (ready Readiness) answer(w http.ResponseWriter, r *http.Request) {
	var err error
	switch r.URL.Query().Get("for") {
	case "":
		err = ready.ForAll()
	case "reads":
		err = ready.ForReads()
	default:
		http.Error(w, "ask for /readyz or /readyz?for=reads", http.StatusBadRequest)
		return
	}
	if err != nil {
		http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

// localOnly guards the profiles. The port must be open to a balancer and a scraper, but a profile
// slows the beacon, and a few long ones use up every connection, so that health checks fail.
func localOnly(handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !isLocal(r) {
			http.Error(w, "profiles are served only to the beacon's own machine; ask there, or through ssh -L", http.StatusForbidden)
			return
		}
		handle(w, r)
	}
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

// Addr is the address that was bound.
func (s *Server) Addr() netip.AddrPort { return s.addr }

// Close frees the port. A scrape in progress may finish; a long profile is cut off.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if err := s.http.Shutdown(ctx); err != nil {
		_ = s.http.Close()
	}
	s.serving.Wait()
}
