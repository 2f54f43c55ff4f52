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

	Monitors   urlList `name:"nats-monitor" env:"BEACON_NATS_MONITOR" placeholder:"URLS" help:"The NATS servers' monitoring addresses, to ask whether they sync every write."`
	AssumeSync bool    `name:"nats-assume-sync" env:"BEACON_NATS_ASSUME_SYNC" help:"Vouch that the NATS servers sync every write. Without it, one that is not known to is refused."`
}

// urlList is URLs that are separated by commas, or given by repeating the flag. Unlike a slice, it lets natsFlags be compared.
type urlList string

func (l *urlList) UnmarshalText(more []byte) error { //nolint:unparam // It implements encoding.TextUnmarshaler.
	*l = urlList(strings.Join(append(l.all(), string(more)), ","))
	return nil
}

func (l *urlList) all() []string {
	return strings.FieldsFunc(string(*l), func(r rune) bool { return r == ',' || r == ' ' })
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
		Monitors: f.Monitors.all(), AssumeSync: f.AssumeSync,
	}
}

func (f *natsFlags) clusterOptions() (cluster.Options, error) {
	readPassword, err := secretReader("--nats-password-file", f.PasswordFile)
	if err != nil {
		return cluster.Options{}, err
	}
	readToken, err := secretReader("--nats-token-file", f.TokenFile)
	if err != nil {
		return cluster.Options{}, err
	}
	options := f.plainOptions()
	options.Secrets = func() (password, token string, err error) {
		password, err = readPassword()
		if err != nil {
			return "", "", err
		}
		token, err = readToken()
		return password, token, err
	}
	return options, nil
}

// secretReader checks a file, and returns what reads it again. A pipe is read only once.
func secretReader(flag, path string) (func() (string, error), error) {
	first, err := readSecret(flag, path)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err == nil && info.Mode().IsRegular() {
		return func() (string, error) { return readSecret(flag, path) }, nil
	}
	return func() (string, error) { return first, nil }, nil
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
