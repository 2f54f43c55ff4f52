// Package monitor is a beacon's admin port: its metrics, health and profiles, which need no token, and the
// way in to a handler that asks for one.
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

// Config describes the port.
type Config struct {
	Address string
	// MaxConnections keeps it within the descriptors that are reserved for it. Further clients wait in the kernel's queue.
	MaxConnections int
	WriteMetrics   func(io.Writer)
	Readiness      Readiness

	// Handler, unless it is nil, gets all other paths. Other machines reach it only under TLS, or with AllowPlain.
	Handler     http.Handler
	Certificate *Certificate // Nil without TLS.
	AllowPlain  bool
}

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

// Listen binds the port and serves at once.
func Listen(c Config) (*Server, error) {
	listener, err := net.Listen("tcp", c.Address)
	if err != nil {
		return nil, err
	}
	s := &Server{
		addr: listener.Addr().(*net.TCPAddr).AddrPort(),
		http: &http.Server{
			Handler:        routes(c),
			ReadTimeout:    5 * time.Second,
			WriteTimeout:   30 * time.Second,
			IdleTimeout:    3 * time.Second, // An open console keeps its connection, and a scraper does not.
			MaxHeaderBytes: 16 << 10,
			ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
				return context.WithValue(ctx, connKey{}, conn)
			},
		},
	}
	listener = netutil.LimitListener(listener, c.MaxConnections)
	if c.Certificate != nil {
		listener = newDualListener(listener, c.Certificate)
	}
	s.serving.Go(func() { _ = s.http.Serve(listener) })
	return s, nil
}

func routes(c Config) http.Handler {
	mux := http.NewServeMux()
	switch {
	case c.Handler == nil:
	case c.AllowPlain:
		mux.Handle("/", c.Handler)
	default:
		mux.Handle("/", guardTokens(c.Handler))
	}
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		c.WriteMetrics(w)
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", c.Readiness.answer)
	mux.HandleFunc("GET /debug/pprof/", guardProfiles(pprof.Index))
	mux.HandleFunc("GET /debug/pprof/profile", guardProfiles(pprof.Profile))
	mux.HandleFunc("GET /debug/pprof/symbol", guardProfiles(pprof.Symbol))
	mux.HandleFunc("GET /debug/pprof/trace", guardProfiles(pprof.Trace))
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
