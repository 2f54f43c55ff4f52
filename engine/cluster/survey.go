package cluster

// Asking the NATS servers about themselves
//
// No one way works everywhere, so a survey adds up what these give:
//
//	the way                        it tells            it needs
//	$SYS.REQ.SERVER.PING.VARZ      version and sync    an import from the system account
//	a monitoring URL               version and sync    Options.Monitors
//	$SYS.REQ.ACCOUNT.PING.STATZ    version             the permission to publish there
//	the greeting of a connection   version             the server's address
//	its configuration file         sync                see survey_local_linux.go

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// systemPrefix begins the questions that NATS servers answer about themselves.
	systemPrefix = "$SYS.REQ."
	varzSubject  = systemPrefix + "SERVER.PING.VARZ"
	statzSubject = systemPrefix + "ACCOUNT.PING.STATZ"
	// pingWindow is how long the servers get to answer a question to all of them.
	pingWindow = 400 * time.Millisecond
)

// syncSetting says when a server syncs what it stores.
type syncSetting uint8

const (
	syncUnknown syncSetting = iota
	syncAlways
	syncLater
)

// serverFacts is what is known of one NATS server with JetStream.
type serverFacts struct {
	name, cluster, version string
	host                   string // Where it listens for clients.
	sync                   syncSetting
}

// survey is what has been learnt so far.
type survey struct {
	servers map[string]serverFacts // By name.
	// monitorErrors are of the latest round. They matter only if something stays unknown.
	monitorErrors []error
}

func newSurvey() *survey { return &survey{servers: map[string]serverFacts{}} }

func (s *survey) add(news serverFacts) {
	known := s.servers[news.name]
	s.servers[news.name] = serverFacts{
		name:    news.name,
		cluster: cmp.Or(news.cluster, known.cluster),
		version: cmp.Or(news.version, known.version),
		host:    cmp.Or(news.host, known.host),
		sync:    cmp.Or(news.sync, known.sync),
	}
}

// ask is one round of questions. It stops early once isComplete says so.
func (s *survey) ask(ctx context.Context, l *link, isComplete func() bool) {
	s.ping(ctx, l.session.Load().conn, isComplete)
	s.monitorErrors = nil
	for _, monitor := range l.options.Monitors {
		if isComplete() {
			return
		}
		if err := s.askMonitor(ctx, monitor); err != nil {
			s.monitorErrors = append(s.monitorErrors, err)
		}
	}
	if isComplete() {
		return
	}
	s.readLocalConfigs(l.session.Load().conn)
	for _, to := range l.addresses() {
		if isComplete() {
			return
		}
		s.greet(ctx, &l.options, to)
	}
}

// varz is the part of a server's description of itself that matters here.
type varz struct {
	Name    string `json:"server_name"`
	Version string `json:"version"`
	Cluster struct {
		Name string `json:"name"`
	} `json:"cluster"`
	JetStream struct {
		Config *struct {
			SyncAlways bool `json:"sync_always"`
		} `json:"config"`
	} `json:"jetstream"`
}

func (s *survey) addVarz(v varz) {
	if v.JetStream.Config == nil {
		return
	}
	setting := syncLater
	if v.JetStream.Config.SyncAlways {
		setting = syncAlways
	}
	s.add(serverFacts{name: v.Name, cluster: v.Cluster.Name, version: v.Version, sync: setting})
}

// pingReply answers either question. Its data is empty, to this type, in a reply to STATZ.
type pingReply struct {
	Server struct {
		Name      string `json:"name"`
		Cluster   string `json:"cluster"`
		Version   string `json:"ver"`
		Host      string `json:"host"`
		JetStream bool   `json:"jetstream"`
	} `json:"server"`
	Data varz `json:"data"`
}

// ping asks all servers over NATS itself. A question that cannot be sent is like one that nobody answers.
func (s *survey) ping(ctx context.Context, conn *nats.Conn, isComplete func() bool) {
	replies, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return
	}
	defer unsubscribe(replies)
	_ = conn.PublishRequest(varzSubject, replies.Subject, nil)
	_ = conn.PublishRequest(statzSubject, replies.Subject, []byte(`{"include_unused": true}`))

	ctx, cancel := context.WithTimeout(ctx, pingWindow)
	defer cancel()
	for !isComplete() {
		m, err := replies.NextMsgWithContext(ctx)
		if errors.Is(err, nats.ErrNoResponders) {
			continue // The other question may have some.
		}
		if err != nil {
			return
		}
		var reply pingReply
		err = json.Unmarshal(m.Data, &reply)
		if err == nil && reply.Server.JetStream {
			s.add(serverFacts{name: reply.Server.Name, cluster: reply.Server.Cluster, version: reply.Server.Version, host: reply.Server.Host})
			s.addVarz(reply.Data)
		}
	}
}

func (s *survey) askMonitor(ctx context.Context, monitor string) error {
	address, ok := parseMonitor(monitor)
	if !ok {
		return errBadMonitor
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, address.JoinPath("varz").String(), nil)
	if err != nil {
		return errBadMonitor
	}
	response, err := http.DefaultClient.Do(get)
	if err != nil {
		return fmt.Errorf("the monitor at %s: %w", address.Host, plainCause(errors.Unwrap(err)))
	}
	defer response.Body.Close()
	var server varz
	err = json.NewDecoder(response.Body).Decode(&server)
	if err != nil || server.Name == "" {
		return fmt.Errorf("the monitor at %s answers %s, and not as NATS does", address.Host, response.Status)
	}
	s.addVarz(server)
	return nil
}

// greet learns a server's version from a connection of its own.
func (s *survey) greet(ctx context.Context, o *Options, to address) {
	other, err := openSession(ctx, o, to)
	if err != nil {
		return
	}
	defer other.conn.Close()
	hasJetStream, _ := other.conn.ConnectedServerJetStream()
	if hasJetStream {
		s.add(serverFacts{name: other.conn.ConnectedServerName(), cluster: other.conn.ConnectedClusterName(), version: other.conn.ConnectedServerVersion()})
	}
}

// readLocalConfigs looks up the servers that can only be on this machine: they listen on loopback, and so does the one at hand.
func (s *survey) readLocalConfigs(conn *nats.Conn) {
	reached, _, _ := net.SplitHostPort(conn.ConnectedAddr())
	if !isLoopback(reached) {
		return
	}
	for _, server := range s.servers {
		if server.sync == syncUnknown && isLoopback(server.host) {
			s.add(serverFacts{name: server.name, sync: localSyncSetting("/proc", server)})
		}
	}
}

func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
