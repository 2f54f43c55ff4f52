package cluster

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/beacon/beacon/engine"
)

// serverOfVersion only greets and answers pings.
func serverOfVersion(t *testing.T, name, version string) string {
	return listen(t, func(conn net.Conn) {
		fmt.Fprintf(conn, `INFO {"server_name": %q, "version": %q, "proto": 1, "headers": true, "jetstream": true, "cluster": "test", "max_payload": 1048576}`+"\r\n", name, version)
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			if lines.Text() == "PING" {
				_, _ = io.WriteString(conn, "PONG\r\n")
			}
		}
	})
}

func TestOldServerIsRefusedByNameEvenByANodeThatWaits(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"1.4.1", "2.9.10", "2.10.29", "2.11.17-beta"} {
		_, err := Connect(t.Context(), Options{URLs: serverOfVersion(t, "elder", version), Name: "old", Wait: true, AssumeSync: true})
		refused(t, err, "needs nats-server 2.12 or later, and elder is "+version)
	}
	for _, version := range []string{"2.12.0", "2.100.0", "3.0.0-RC.1"} {
		connect(t, Options{URLs: serverOfVersion(t, "recent", version), Name: "new", Wait: true})
	}
}

func TestOneOldServerAmongNewOnesIsFound(t *testing.T) {
	t.Parallel()
	relays, urls := newRelays(t, serverOfVersion(t, "recent", "2.12.0")+","+serverOfVersion(t, "elder", "2.11.9"))
	relays[1].set(refusing)
	c := connect(t, Options{URLs: urls, Name: "mixed", Wait: true, AssumeSync: true})
	relays[1].set(passing)
	refused(t, c.requireOfAllServers(t.Context()), "elder is 2.11.9")
}

func open(t *testing.T, o Options, dir string) error {
	e, _, err := connect(t, o).Open(t.Context(), dir, engine.Options{}, Node{})
	if err != nil {
		return err
	}
	return e.Close()
}

func TestServerThatDoesNotSyncIsRefusedByNameUnlessVouchedFor(t *testing.T) {
	const refusal = "these NATS servers do not sync every write: nats2;"
	servers := ownServers(t, func(o *server.Options) { o.SyncAlways = o.ServerName != "nats2" })
	o, dir := Options{URLs: servers.URLs(), Name: "lazy"}, t.TempDir()
	_, err := found(t, o, dir)
	refused(t, err, refusal)

	vouched := o
	vouched.AssumeSync = true
	_, err = found(t, vouched, dir)
	must(t, err)
	must(t, open(t, vouched, dir))
	eventually(t, func() error { return lacksWords(open(t, o, dir), refusal) })
	c := connect(t, o)
	eventually(t, func() error {
		status, err := c.Status(t.Context())
		if err != nil || !slices.ContainsFunc(status.Problems, func(p string) bool { return strings.Contains(p, refusal) }) {
			return fmt.Errorf("the problems are %q, and the error is %s", status.Problems, fmt.Sprint(err))
		}
		return nil
	})

	// A server that is down cannot be asked, and keeps no node from starting.
	servers.Stop(1)
	o.Wait = true
	must(t, open(t, o, dir))
}

func TestEachServerMustBeKnownToSync(t *testing.T) {
	servers := ownServers(t, func(o *server.Options) {
		o.HTTPHost, o.HTTPPort = "127.0.0.1", server.RANDOM_PORT
		noQuestions := &server.Permissions{Publish: &server.SubjectPermission{Deny: []string{systemPrefix + ">"}}}
		o.Users = []*server.User{{Username: "beacon", Password: "secret", Permissions: noQuestions}}
	})
	var monitors []string
	for _, s := range servers.Servers {
		monitors = append(monitors, s.MonitorAddr().String())
	}
	o, dir := Options{URLs: servers.URLs(), Name: "unknown", User: "beacon", Password: "secret"}, t.TempDir()

	down := fmt.Sprint("127.0.0.1:", freePort(t))
	o.Monitors = []string{monitors[0], down, monitors[2]}
	_, err := found(t, o, dir)
	refused(t, err, "cannot tell whether these NATS servers sync every write: nats2 (the monitor at "+down)

	o.Monitors = append(monitors, down)
	_, err = found(t, o, dir)
	must(t, err)
	must(t, open(t, o, dir))

	o.Monitors = nil
	refused(t, open(t, o, dir), "--nats-assume-sync")
	o.AssumeSync = true
	must(t, open(t, o, dir))
}
