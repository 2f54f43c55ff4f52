package cluster

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
)

// Options say how to reach a cluster's NATS servers.
type Options struct {
	URLs string // Separated by commas. They may hold a user and a password, or a token.
	Name string // Of the cluster: 1 to 32 letters, digits, "-" and "_".

	// InProcess connects to a server in this process, and takes the place of URLs. That server is never left.
	InProcess func() (net.Conn, error)

	User, Password, Token string
	// Secrets, unless it is nil, gives the password and the token anew for each connection.
	Secrets func() (password, token string, err error)

	// Each of these is a regular file of at most 1 MiB, and is read anew for each connection.
	CredentialsFile   string // A NATS .creds file.
	NKeyFile          string // An NKey seed.
	CAFile            string // The authorities to trust. It makes TLS required.
	CertFile, KeyFile string // This client's certificate.

	// Monitors are the servers' monitoring URLs. They are asked whether the servers sync, if NATS itself does not say.
	Monitors []string
	// AssumeSync vouches that the servers sync every write. Without it, Init and Open refuse any that is not known to.
	AssumeSync bool

	// Wait has Connect and Open wait for servers that cannot be reached or refuse the login, for as
	// long as their context lasts.
	Wait bool
	// OnWait, unless it is nil, is told why NATS is being waited for, and then nil. It must not block.
	OnWait func(cause error)
	Logger *slog.Logger // Nil logs nothing. No secret is ever logged.

	builtIn *builtIn // Nil for servers of the operator's own.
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
	for _, monitor := range o.Monitors {
		if _, ok := parseMonitor(monitor); !ok {
			return errBadMonitor
		}
	}
	_, err := o.addresses()
	return err
}

var errBadMonitor = errors.New("a NATS monitor's URL is not like http://HOST:8222")

// parseMonitor fills in the scheme. Like parseURL, it returns no error.
func parseMonitor(text string) (*url.URL, bool) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(strings.TrimSuffix(text, "/varz"))
	if err != nil {
		return nil, false
	}
	isHTTP := u.Scheme == "http" || u.Scheme == "https"
	return u, isHTTP && u.Hostname() != ""
}

// addresses are the servers to connect to.
func (o *Options) addresses() ([]address, error) {
	if o.InProcess != nil {
		return []address{{url: url.URL{Scheme: "nats", Host: "in-process"}}}, nil
	}
	var addresses []address
	for i, text := range strings.Split(o.URLs, ",") {
		text = strings.TrimSpace(text)
		if text == "" {
			continue
		}
		u, ok := parseURL(text)
		if !ok {
			return nil, fmt.Errorf("NATS URL %d is not like nats://HOST:4222 or tls://HOST:4222; in a password, write , / ? # @ and %% as %%XX", i+1)
		}
		addresses = append(addresses, address{url: *u})
	}
	if len(addresses) == 0 {
		return nil, errors.New("no NATS URL is given")
	}
	return addresses, nil
}

// parseURL fills in the scheme and the port. It returns no error, since the parser's would quote the password.
func parseURL(text string) (*url.URL, bool) {
	if !strings.Contains(text, "://") {
		text = "nats://" + text
	}
	u, err := url.Parse(text)
	if err != nil {
		return nil, false
	}
	isNATS := u.Scheme == "nats" || u.Scheme == "tls"
	// A password with a comma or a slash in it falls apart into what looks like hosts and paths.
	hasMore := strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != ""
	if !isNATS || u.Hostname() == "" || hasMore {
		return nil, false
	}
	if u.Port() == "" {
		u.Host = net.JoinHostPort(u.Hostname(), strconv.Itoa(nats.DefaultPort))
	}
	return u, true
}
