package cluster

import (
	"crypto/tls"
	"fmt"
	"os"

	"github.com/nats-io/nats.go"
)

// maxLoginFileBytes is several times the bundle of all public authorities.
const maxLoginFileBytes = 1 << 20

// checkLoginFile comes before the library reads a file, which it does whole.
func checkLoginFile(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", path)
	case info.Size() > maxLoginFileBytes:
		return fmt.Errorf("%s is larger than 1 MiB, so it is the wrong file", path)
	}
	return nil
}

// loginOptions has the library log in with the secrets and the files that o names.
func loginOptions(o Options) ([]nats.Option, error) {
	for _, path := range []string{o.CredentialsFile, o.NKeyFile, o.CAFile, o.CertFile, o.KeyFile} {
		if path == "" {
			continue
		}
		if err := checkLoginFile(path); err != nil {
			return nil, fmt.Errorf("a file for the login to NATS: %w", err)
		}
	}
	if o.Secrets != nil {
		var err error
		o.Password, o.Token, err = o.Secrets()
		if err != nil {
			return nil, err
		}
	}
	options := []nats.Option{nats.UserInfo(o.User, o.Password), nats.Token(o.Token)}
	if o.CredentialsFile != "" {
		// The library would take an empty file for no login. A whole one holds a user's seed.
		if _, err := nats.NkeyOptionFromSeed(o.CredentialsFile); err != nil {
			return nil, fmt.Errorf("the NATS credentials in %s: %w", o.CredentialsFile, err)
		}
		options = append(options, nats.UserCredentials(o.CredentialsFile))
	}
	if o.CAFile != "" {
		options = append(options, nats.RootCAs(o.CAFile))
	}
	if o.CertFile != "" {
		// The library's own error would name neither file.
		if _, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile); err != nil {
			return nil, fmt.Errorf("the NATS client certificate in %s, with its key in %s: %w", o.CertFile, o.KeyFile, err)
		}
		options = append(options, nats.ClientCert(o.CertFile, o.KeyFile))
	}
	if o.NKeyFile != "" {
		option, err := nats.NkeyOptionFromSeed(o.NKeyFile)
		if err != nil {
			return nil, fmt.Errorf("the NKey seed in %s: %w", o.NKeyFile, err)
		}
		options = append(options, option)
	}
	return options, nil
}
