package cluster

import (
	"crypto/tls"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/beacon/beacon/internal/testcert"
)

// selfSigned writes a certificate for loopback that is its own authority.
func selfSigned(t *testing.T) (certFile, keyFile string, config *tls.Config) {
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	_, err := testcert.Write(certFile, keyFile)
	must(t, err)
	config, err = server.GenTLSConfig(&server.TLSConfigOpts{CertFile: certFile, KeyFile: keyFile, CaFile: certFile, Verify: true})
	must(t, err)
	return certFile, keyFile, config
}

func TestCredentialsAndTLSWorkAndNoErrorShowsASecret(t *testing.T) {
	const password = "hunter2"
	cert, key, config := selfSigned(t)
	servers := ownServers(t, func(o *server.Options) {
		o.Username, o.Password, o.TLSConfig, o.TLS, o.TLSVerify, o.TLSTimeout = "beacon", password, config, true, true, 30
		o.AuthTimeout = 30
	})
	good := Options{URLs: servers.URLs(), Name: "secure", User: "beacon", Password: password, CAFile: cert, CertFile: cert, KeyFile: key}
	dir := t.TempDir()
	_, err := found(t, good, dir)
	must(t, err)
	inURL := good
	inURL.User, inURL.Password, inURL.URLs = "", "", strings.ReplaceAll(good.URLs, "nats://", " tls://beacon:"+password+"@")
	send(t, join(t, inURL, dir).Engine)

	host, _, _ := strings.Cut(strings.TrimPrefix(good.URLs, "nats://"), ",")
	for words, spoil := range map[string]func(*Options){
		"Authorization":     func(o *Options) { o.URLs = "nats://beacon:" + password + "x@" + host },
		"certificate":       func(o *Options) { o.CAFile, _, _ = selfSigned(t) },
		"URL 1 is not like": func(o *Options) { o.URLs = "nats://beacon:" + password + "%@" + host },
		"URL 2 is not like": func(o *Options) { o.URLs = host + ",beacon:" + password + "/@" + host },
	} {
		bad := good
		spoil(&bad)
		_, err := Connect(t.Context(), bad)
		refused(t, err, words)
		if strings.Contains(err.Error(), password) {
			t.Fatalf("an error shows the password: %v", err)
		}
	}
}
