package monitor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/beacon/beacon/internal/testcert"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type securePort struct {
	*Server
	certFile, keyFile string
	first             *x509.Certificate
}

// listenWithTLS has a handler that every client seems to reach from another machine.
func listenWithTLS(t *testing.T) securePort {
	dir := t.TempDir()
	p := securePort{certFile: filepath.Join(dir, "cert"), keyFile: filepath.Join(dir, "key")}
	var err error
	p.first, err = testcert.Write(p.certFile, p.keyFile)
	must(t, err)
	certificate, err := LoadCertificate(p.certFile, p.keyFile, slog.New(slog.DiscardHandler))
	must(t, err)
	fromAfar := func(w http.ResponseWriter, r *http.Request) {
		r.RemoteAddr = "192.0.2.1:4000"
		guardTokens(http.NotFoundHandler())(w, r)
	}
	p.Server, err = Listen(Config{
		Address: "127.0.0.1:0", MaxConnections: 4, WriteMetrics: func(io.Writer) {},
		Handler: http.HandlerFunc(fromAfar), Certificate: certificate,
	})
	must(t, err)
	t.Cleanup(p.Close)
	return p
}

// get returns 0 if there is no reply.
func (p securePort) get(ctx context.Context, scheme, path string, trusted *x509.Certificate) int {
	roots := x509.NewCertPool()
	roots.AddCert(trusted)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, scheme+"://"+p.Addr().String()+path, nil)
	response, err := client.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestOnePortServesTokensUnderTLSAndMetricsAlsoWithout(t *testing.T) {
	p := listenWithTLS(t)
	for _, c := range []struct {
		scheme, path string
		want         int
	}{
		{"http", "/metrics", http.StatusOK},
		{"http", "/healthz", http.StatusOK},
		{"https", "/metrics", http.StatusOK},
		{"http", "/api/v1/status", http.StatusForbidden},
		{"https", "/api/v1/status", http.StatusNotFound},
	} {
		if got := p.get(t.Context(), c.scheme, c.path, p.first); got != c.want {
			t.Errorf("%s by %s: status %d, want %d", c.path, c.scheme, got, c.want)
		}
	}
}

func TestRenewedCertificateIsTakenUpAndAHalfWrittenOneIsNot(t *testing.T) {
	p := listenWithTLS(t)
	must(t, os.WriteFile(p.keyFile, []byte("-----BEGIN"), 0o600))
	if got := p.get(t.Context(), "https", "/healthz", p.first); got != http.StatusOK {
		t.Fatalf("with a half-written key: status %d", got)
	}
	renewed, err := testcert.Write(p.certFile, p.keyFile)
	must(t, err)
	for start := time.Now(); p.get(t.Context(), "https", "/healthz", renewed) != http.StatusOK; time.Sleep(50 * time.Millisecond) {
		if time.Since(start) > 10*time.Second {
			t.Fatal("the renewed certificate is not served")
		}
	}
}
