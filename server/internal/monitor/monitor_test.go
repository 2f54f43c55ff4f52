package monitor

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"
)

func TestOtherMachinesGetOnlyHealthAndMetricsWithoutTLS(t *testing.T) {
	handler := routes(Config{WriteMetrics: func(io.Writer) {}, Readiness: Readiness{ForAll: func() error { return nil }}, Handler: http.NotFoundHandler()})
	ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 9), Port: 51011})
	for _, c := range []struct {
		client, path string
		want         int
	}{
		{"192.0.2.1:4000", "/readyz", http.StatusOK},
		{"192.0.2.1:4000", "/readyz?for=raeds", http.StatusBadRequest},
		{"192.0.2.1:4000", "/metrics", http.StatusOK},
		{"192.0.2.1:4000", "/debug/pprof/heap", http.StatusForbidden},
		{"192.0.2.1:4000", "/debug/pprof/profile?seconds=1", http.StatusForbidden},
		{"192.0.2.1:4000", "/debug/pprof/trace", http.StatusForbidden},
		{"192.0.2.1:4000", "/debug/pprof/symbol", http.StatusForbidden},
		{"192.0.2.9:4000", "/debug/pprof/heap", http.StatusOK},
		{"[::1]:4000", "/debug/pprof/heap", http.StatusOK},
		{"[::1]:4000", "/debug/pprof/goroutine?debug=1", http.StatusOK},
		{"[::1]:4000", "/debug/pprof/goroutine?debug=2", http.StatusForbidden},
		{"192.0.2.1:4000", "/", http.StatusForbidden},
		{"192.0.2.1:4000", "/api/v1/status", http.StatusForbidden},
		{"192.0.2.9:4000", "/api/v1/status", http.StatusNotFound},
		{"[::1]:4000", "/", http.StatusNotFound},
	} {
		request := httptest.NewRequestWithContext(ctx, http.MethodGet, c.path, nil)
		request.RemoteAddr = c.client
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, request)
		if response.Code != c.want {
			t.Errorf("%s from %s: status %d, want %d", c.path, c.client, response.Code, c.want)
		}
	}
}

func TestClientsBeyondTheCapWaitAndAreThenServed(t *testing.T) {
	const maxConnections = 4
	const clients = 2 * maxConnections
	entered := make(chan struct{}, clients)
	proceed := make(chan struct{})
	s, err := Listen(Config{Address: "127.0.0.1:0", MaxConnections: maxConnections, Readiness: Readiness{ForAll: func() error {
		entered <- struct{}{}
		<-proceed
		return nil
	}}})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	var asking sync.WaitGroup
	defer asking.Wait()
	defer close(proceed)
	for range clients {
		asking.Go(func() {
			response, err := http.Get("http://" + s.Addr().String() + "/readyz")
			if err != nil {
				t.Error(err)
				return
			}
			response.Body.Close()
			http.DefaultClient.CloseIdleConnections()
		})
	}
	for range maxConnections {
		<-entered
	}
	select {
	case <-entered:
		t.Errorf("more than %d clients are served at once", maxConnections)
	case <-time.After(200 * time.Millisecond): // A slow machine can only make the test pass.
	}
}

func TestOtherMachinesReachTheHandlerWithoutTLSIfThatIsChosen(t *testing.T) {
	handler := routes(Config{Handler: http.NotFoundHandler(), AllowPlain: true})
	for path, want := range map[string]int{"/api/v1/status": http.StatusNotFound, "/debug/pprof/heap": http.StatusForbidden} {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil)
		request.RemoteAddr = "192.0.2.1:4000"
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, request)
		if response.Code != want {
			t.Errorf("%s: status %d, want %d", path, response.Code, want)
		}
	}
}
