package cluster

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"regexp"
	"strings"
)

// Options say how to reach a cluster's NATS servers.
type Options struct {
	URLs string // Separated by commas. They may hold a user and a password, or a token.
	Name string // Of the cluster: 1 to 32 letters, digits, "-" and "_".

	User, Password, Token string

	// Each of these is a regular file of at most 1 MiB.
	CredentialsFile   string // A NATS .creds file.
	NKeyFile          string // An NKey seed.
	CAFile            string // The authorities to trust. It makes TLS required.
	CertFile, KeyFile string // This client's certificate.

	// Wait has Connect and Open wait for servers that cannot be reached, for as long as their context lasts.
	Wait   bool
	Logger *slog.Logger // Nil logs nothing. No secret is ever logged.
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,32}$`)

// Check finds what is wrong with the name or the URLs. Its error never shows a secret.
func (o *Options) Check() error {
	if !namePattern.MatchString(o.Name) {
		return fmt.Errorf(`a cluster's name is 1 to 32 letters, digits, "-" and "_", not %q`, o.Name)
	}
	hasCert := o.CertFile != ""
	hasKey := o.KeyFile != ""
	if hasCert != hasKey {
		return errors.New("a client certificate for NATS needs both its file and its key's")
	}
	_, err := o.hosts()
	return err
}

// hosts is the URLs without their secrets.
func (o *Options) hosts() (string, error) {
	var hosts []string
	for i, text := range strings.Split(o.URLs, ",") {
		text = strings.TrimSpace(text)
		if text == "" {
			continue
		}
		host, ok := hostOf(text)
		if !ok {
			return "", fmt.Errorf("NATS URL %d is not like nats://HOST:4222 or tls://HOST:4222; in a password, write , / ? # @ and %% as %%XX", i+1)
		}
		hosts = append(hosts, host)
	}
	if len(hosts) == 0 {
		return "", errors.New("no NATS URL is given")
	}
	return strings.Join(hosts, ", "), nil
}

// hostOf returns a URL's host and port. It returns no error, since the parser's would quote the password.
func hostOf(text string) (string, bool) {
	if !strings.Contains(text, "://") {
		text = "nats://" + text
	}
	u, err := url.Parse(text)
	if err != nil {
		return "", false
	}
	isNATS := u.Scheme == "nats" || u.Scheme == "tls"
	// A password with a comma or a slash in it falls apart into what looks like hosts and paths.
	hasMore := strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != ""
	if !isNATS || u.Hostname() == "" || hasMore {
		return "", false
	}
	return u.Host, true
}
