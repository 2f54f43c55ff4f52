package peer

// A cluster has one key and one certificate, which signs itself. Each end of a connection shows it
// and trusts nothing else, so whoever has the cluster file gets in, and nobody else does. It names
// no machine and holds from 1970 to 9999, so neither a move nor a wrong clock can make it fail.

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"time"
)

// certifiedName takes the place of a host's name in every handshake.
const certifiedName = "peer.beacon.invalid"

// newCredentials returns a certificate that vouches for a file's fingerprint, and its key's seed.
func newCredentials(fingerprint string) (certificate, seed []byte, err error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: fingerprint},
		DNSNames:    []string{certifiedName},
		NotBefore:   time.Unix(0, 0),
		NotAfter:    time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC), // RFC 5280's "never".
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	certificate, err = x509.CreateCertificate(rand.Reader, template, template, public, private)
	return certificate, private.Seed(), err
}

// tlsConfig is for both ends of a connection.
func tlsConfig(der, seed []byte, fingerprint string) (*tls.Config, error) {
	certificate, err := x509.ParseCertificate(der)
	if err == nil {
		err = certificate.CheckSignature(certificate.SignatureAlgorithm, certificate.RawTBSCertificate, certificate.Signature)
	}
	if err != nil {
		return nil, errors.New("its certificate is missing or damaged")
	}
	if len(seed) != ed25519.SeedSize {
		return nil, errors.New("its secret key is missing or damaged")
	}
	key := ed25519.NewKeyFromSeed(seed)
	public, isEd25519 := certificate.PublicKey.(ed25519.PublicKey)
	if !isEd25519 || !public.Equal(key.Public()) {
		return nil, errors.New("its secret key is not that of its certificate")
	}
	if certificate.Subject.CommonName != fingerprint {
		return nil, errors.New("its name, its ids or its peers' number or names were edited, and only a peer's address can change")
	}

	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key, Leaf: certificate}},
		ServerName:   certifiedName,
		RootCAs:      trusted,
		ClientCAs:    trusted,
		ClientAuth:   tls.RequireAndVerifyClientCert,

		SessionTicketsDisabled: true,
	}, nil
}
