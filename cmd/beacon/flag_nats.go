package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/beacon/beacon/engine/cluster"
)

// natsFlags say how to reach a cluster. Secrets come in files, since others can see a command line.
type natsFlags struct {
	NATS    string `name:"nats" env:"BEACON_NATS" placeholder:"URLS" help:"The cluster's NATS servers, separated by commas."`
	Cluster string `env:"BEACON_CLUSTER" placeholder:"NAME" help:"The cluster's name."`

	User         string `name:"nats-user" env:"BEACON_NATS_USER" placeholder:"NAME" help:"User for NATS."`
	PasswordFile string `name:"nats-password-file" env:"BEACON_NATS_PASSWORD_FILE" placeholder:"FILE" help:"File with that user's password."`
	TokenFile    string `name:"nats-token-file" env:"BEACON_NATS_TOKEN_FILE" placeholder:"FILE" help:"File with a token for NATS."`
	Creds        string `name:"nats-creds" env:"BEACON_NATS_CREDS" placeholder:"FILE" help:"NATS credentials (.creds) file."`
	NKey         string `name:"nats-nkey" env:"BEACON_NATS_NKEY" placeholder:"FILE" help:"File with an NKey seed."`
	CA           string `name:"nats-ca" env:"BEACON_NATS_CA" placeholder:"FILE" help:"Authorities to trust, in PEM. It makes TLS required, as a tls:// URL does."`
	Cert         string `name:"nats-cert" env:"BEACON_NATS_CERT" placeholder:"FILE" help:"Client certificate for NATS, in PEM."`
	Key          string `name:"nats-key" env:"BEACON_NATS_KEY" placeholder:"FILE" help:"That certificate's key, in PEM."`
}

func (f *natsFlags) inCluster() bool { return *f != natsFlags{} }

func (f *natsFlags) checkCluster() error {
	switch {
	case f.NATS == "" || f.Cluster == "":
		return errors.New("a cluster needs both --nats URLS and --cluster NAME")
	case f.PasswordFile != "" && f.User == "":
		return errors.New("--nats-password-file needs --nats-user")
	}
	return new(f.plainOptions()).Check()
}

func (f *natsFlags) plainOptions() cluster.Options {
	return cluster.Options{
		URLs: f.NATS, Name: f.Cluster, User: f.User,
		CredentialsFile: f.Creds, NKeyFile: f.NKey, CAFile: f.CA, CertFile: f.Cert, KeyFile: f.Key,
	}
}

func (f *natsFlags) clusterOptions() (cluster.Options, error) {
	password, err := readSecret("--nats-password-file", f.PasswordFile)
	if err != nil {
		return cluster.Options{}, err
	}
	token, err := readSecret("--nats-token-file", f.TokenFile)
	if err != nil {
		return cluster.Options{}, err
	}
	options := f.plainOptions()
	options.Password = password
	options.Token = token
	return options, nil
}

const maxSecretBytes = 64 << 10

// readSecret leaves out the line ending and the byte order mark that an editor may have added.
func readSecret(flag, path string) (string, error) {
	if path == "" {
		return "", nil
	}
	b, err := readStart(path, maxSecretBytes+1)
	if err != nil {
		// The path is not shown, in case it is the secret itself.
		return "", fmt.Errorf("%s must name a file that this user can read: %w", flag, errors.Unwrap(err))
	}
	if len(b) > maxSecretBytes {
		return "", fmt.Errorf("%s: %s is larger than 64 KiB, so it is the wrong file", flag, path)
	}
	secret := strings.TrimSpace(strings.TrimPrefix(string(b), "\uFEFF"))
	if secret == "" || !utf8.ValidString(secret) || strings.ContainsAny(secret, "\r\n\x00") {
		return "", fmt.Errorf("%s: %s must hold one line of UTF-8 text", flag, path)
	}
	return secret, nil
}

// readStart reads no more than limit bytes. The file may be a pipe, which has no size to ask for.
func readStart(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, limit))
}
