//go:build linux

package peer

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/beacon/beacon/qmail"
)

const startedRAIDA qmail.RAIDA = 11

// Beacon is the given program, or else the beacon beside this one or on PATH. It runs with its
// defaults, but for the rate limit and the extra flags and NAME=VALUE variables.
func Beacon(program string, keys *Keys, flags, variables []string) (*Peer, error) {
	candidates := []string{program}
	if program == "" {
		self, _ := os.Executable()
		candidates = []string{filepath.Join(filepath.Dir(self), "beacon"), "beacon"}
	}
	program, err := find(`run "make build", or name it with --beacon`, candidates...)
	if err != nil {
		return nil, err
	}
	unlimited := []string{"--rate-limit", "0"}
	return &Peer{
		Name: "beacon", Version: version(program, "version"), Settings: quote(slices.Concat(variables, unlimited, flags)), IsBeacon: true, ReadsFiles: true,
		Protocol: &qmailProtocol{keys: keys, raida: startedRAIDA},
		command: func(s *Server) ([]string, error) {
			words := []string{program, "serve", "--data", s.Dir, "--coins", keys.Dir, "--raida-id", strconv.Itoa(int(startedRAIDA)),
				"--listen", s.Address.String(), "--admin", s.Admin.String()}
			if retention := s.setup.Retention; retention > 0 {
				reapInterval := cmp.Or(s.setup.ReapInterval, retention/10)
				words = append(words, "--retention", retention.String(), "--reap-interval", reapInterval.String())
			}
			if !s.setup.Limited {
				words = append(words, unlimited...)
			}
			return slices.Concat(words, s.setup.Flags, flags), nil
		},
		environment: func(*Server) []string { return variables },
	}, nil
}

// RunningBeacon is a beacon that someone else started, or several nodes of one cluster. If it is
// local, process may name it.
func RunningBeacon(ctx context.Context, addresses []string, raida qmail.RAIDA, keys *Keys, process Process) (*Server, error) {
	p := &Peer{
		Name: "beacon", Version: "unknown", Settings: "already running at " + strings.Join(addresses, ", "),
		Protocol: &qmailProtocol{keys: keys, raida: raida},
	}
	var nodes []netip.AddrPort
	for _, address := range addresses {
		resolved, err := net.ResolveTCPAddr("tcp", address)
		if err != nil {
			return nil, err
		}
		node := &Server{Peer: p, Address: resolved.AddrPort()}
		if err := node.probe(ctx); err != nil {
			return nil, fmt.Errorf("%w; is a beacon at %s, with RAIDA id %d and the coins of %s?", err, address, raida, keys.Dir)
		}
		nodes = append(nodes, node.Address)
	}
	return &Server{Peer: p, Process: process, Address: nodes[0], OtherNodes: nodes[1:]}, nil
}

// Rebuild times "beacon rebuild" on the data of a stopped beacon.
func (s *Server) Rebuild(ctx context.Context) (time.Duration, error) { return s.verb(ctx, "rebuild") }

// SetRetention changes the retention of a stopped beacon, which reads its whole index for that.
func (s *Server) SetRetention(ctx context.Context, to time.Duration) error {
	_, err := s.verb(ctx, "retention", "set", to.String(), "--apply")
	return err
}

// verb times one of the beacon's verbs on its data.
func (s *Server) verb(ctx context.Context, arguments ...string) (time.Duration, error) {
	start := time.Now()
	_, err := s.run(ctx, slices.Concat(arguments, []string{"--data", s.Dir})...)
	return time.Since(start), err
}

// run returns the standard output of the beacon's program, also beside an error.
func (s *Server) run(ctx context.Context, arguments ...string) ([]byte, error) {
	words, err := s.command(s)
	if err != nil {
		return nil, err
	}
	child := s.newChild(ctx, slices.Concat(words[:1], arguments))
	var complaints strings.Builder
	child.Stderr = &complaints
	output, err := child.Output()
	if err != nil {
		return output, fmt.Errorf("%s: %w\n%s%s", child, err, output, &complaints)
	}
	return output, nil
}

// SaveProfile writes a beacon's CPU profile of the coming period to a file.
func (s *Server) SaveProfile(ctx context.Context, period time.Duration, path string) error {
	profile, err := s.pprof(ctx, fmt.Sprintf("profile?seconds=%.0f", math.Ceil(period.Seconds())))
	if err != nil {
		return err
	}
	return os.WriteFile(path, profile, 0o644)
}

// LiveBytes is what a beacon's heap and stacks hold after a collection.
func (s *Server) LiveBytes(ctx context.Context) (int64, error) {
	var text []byte
	for range 2 { // The second one empties the pools.
		var err error
		text, err = s.pprof(ctx, "heap?gc=1&debug=1")
		if err != nil {
			return 0, err
		}
	}
	heap := numberAfter(text, "# HeapAlloc =")
	if heap == 0 {
		return 0, fmt.Errorf("the heap profile of %s has no HeapAlloc", s.Admin)
	}
	return heap + numberAfter(text, "# Stack ="), nil
}

// Metric reads one of a beacon's metrics that has no labels.
func (s *Server) Metric(ctx context.Context, name string) (float64, error) {
	text, err := s.get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(text)) {
		if value, found := strings.CutPrefix(line, name+" "); found {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, fmt.Errorf("the beacon has no metric %s", name)
}

func (s *Server) pprof(ctx context.Context, what string) ([]byte, error) {
	return s.get(ctx, "/debug/pprof/"+what)
}

func (s *Server) get(ctx context.Context, path string) ([]byte, error) {
	body, err := s.open(ctx, path, http.Header{})
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

// AdminAPI is a beacon's, with a token that may read.
type AdminAPI struct {
	server *Server
	token  string
}

// AdminAPI adds the token, unless it has done so before.
func (s *Server) AdminAPI(ctx context.Context) (AdminAPI, error) {
	file := s.Dir + ".token"
	if _, err := s.verb(ctx, "token", "add", "bench", "--role", "read", "--token-file", file); err != nil {
		return AdminAPI{}, err
	}
	token, err := os.ReadFile(file)
	return AdminAPI{server: s, token: strings.TrimSpace(string(token))}, err
}

// Open returns the body of a reply, for the caller to close.
func (a AdminAPI) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	return a.server.open(ctx, "/api/v1"+path, http.Header{"Authorization": {"Bearer " + a.token}})
}

func (s *Server) open(ctx context.Context, path string, header http.Header) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.Admin.String()+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header = header
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, fmt.Errorf("GET %s: %s", request.URL, response.Status)
	}
	return response.Body, nil
}
