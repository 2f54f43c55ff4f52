package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// selfSigned writes a certificate for loopback that is its own authority.
func selfSigned(t *testing.T) (certFile, keyFile string, config *tls.Config) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	must(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}), 0o600))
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
