package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// varzWindow is how long the servers get to answer a question to all of them.
const varzWindow = 400 * time.Millisecond

// varz is the part of a NATS server's description of itself that says whether it syncs.
type varz struct {
	Name      string `json:"server_name"`
	JetStream struct {
		Config *struct {
			SyncAlways bool `json:"sync_always"`
		} `json:"config"`
	} `json:"jetstream"`
}

// SyncSettings says, by server, whether it syncs every write. NATS tells only those whose account
// imports $SYS.REQ.SERVER.PING.VARZ, and those who ask at its monitoring URLs, which may be given.
func (c *Cluster) SyncSettings(ctx context.Context, monitors []string) (map[string]bool, error) {
	var servers []varz
	for _, monitor := range monitors {
		server, err := askMonitor(ctx, monitor)
		if err != nil {
			return nil, fmt.Errorf("ask a NATS monitor: %w", err)
		}
		servers = append(servers, server)
	}
	answers, err := c.askServers(ctx)
	if err != nil {
		return nil, err
	}
	servers = append(servers, answers...)

	settings := map[string]bool{}
	for _, server := range servers {
		if server.JetStream.Config != nil {
			settings[server.Name] = server.JetStream.Config.SyncAlways
		}
	}
	return settings, nil
}

// askServers returns the answers that come over NATS itself, which may be none.
func (c *Cluster) askServers(ctx context.Context) ([]varz, error) {
	replies, err := c.conn.SubscribeSync(c.conn.NewInbox())
	if err != nil {
		return nil, err
	}
	defer unsubscribe(replies)
	// A question that cannot be sent is like one that nobody answers.
	_ = c.conn.PublishRequest("$SYS.REQ.SERVER.PING.VARZ", replies.Subject, nil)
	messages, err := collect(ctx, replies, varzWindow)
	if err != nil {
		return nil, err
	}
	var servers []varz
	for _, m := range messages {
		var reply struct{ Data varz }
		if err := json.Unmarshal(m.Data, &reply); err == nil {
			servers = append(servers, reply.Data)
		}
	}
	return servers, nil
}

func askMonitor(ctx context.Context, url string) (varz, error) {
	if !strings.Contains(url, "://") {
		url = "http://" + url
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(url, "/")+"/varz", nil)
	if err != nil {
		return varz{}, errors.New("its URL is not like http://HOST:8222")
	}
	response, err := http.DefaultClient.Do(get)
	if err != nil {
		return varz{}, err
	}
	defer response.Body.Close()
	var server varz
	if err := json.NewDecoder(response.Body).Decode(&server); err != nil {
		return varz{}, fmt.Errorf("%s answers %s, and not as NATS does", get.URL.Redacted(), response.Status)
	}
	return server, nil
}
