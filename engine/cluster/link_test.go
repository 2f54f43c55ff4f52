package cluster

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/beacon/beacon/engine"
	"github.com/beacon/beacon/internal/ports"
)

// freePort is one on loopback where nothing listens.
func freePort(t *testing.T) int {
	var reserved ports.Set
	t.Cleanup(reserved.Release)
	address, err := reserved.Reserve()
	must(t, err)
	return int(address.Port())
}

func (c *Cluster) answers() error { return c.link.explain(c.conn().FlushTimeout(time.Second)) }

func TestRotatedPasswordIsTakenUpAndTheRefusalBeforeItIsNamed(t *testing.T) {
	t.Parallel()
	first := oneServer(t, &server.Options{Username: "beacon", Password: "first"})
	second := oneServer(t, &server.Options{Username: "beacon", Password: "second"})
	relays, urls := newRelays(t, first+","+second)
	var password atomic.Value
	password.Store("first")
	c := connect(t, Options{URLs: urls, Name: "rotated", User: "beacon", Secrets: func() (string, string, error) {
		return password.Load().(string), "", nil
	}})

	relays[0].set(refusing)
	eventually(t, func() error { return lacksWords(c.answers(), "the server refuses this login") })
	password.Store("second")
	eventually(t, c.answers)
}

func TestRotatedNKeyIsTakenUp(t *testing.T) {
	t.Parallel()
	_, firstID, firstSeed := keyPair(t, nkeys.PrefixByteUser)
	_, secondID, secondSeed := keyPair(t, nkeys.PrefixByteUser)
	first := oneServer(t, &server.Options{Nkeys: []*server.NkeyUser{{Nkey: firstID}}})
	second := oneServer(t, &server.Options{Nkeys: []*server.NkeyUser{{Nkey: secondID}}})
	relays, urls := newRelays(t, first+","+second)
	file := saved(t, firstSeed)
	c := connect(t, Options{URLs: urls, Name: "rotated", NKeyFile: file})

	// The file is empty for a moment, as while it is rewritten.
	must(t, os.WriteFile(file, nil, 0o600))
	relays[0].set(refusing)
	eventually(t, func() error { return lacksWords(c.answers(), file) })
	must(t, os.WriteFile(file, secondSeed, 0o600))
	eventually(t, c.answers)
}

func lacksWords(err error, words string) error {
	if err == nil || !strings.Contains(err.Error(), words) {
		return fmt.Errorf("the error is %q, want one with %q", fmt.Sprint(err), words)
	}
	return nil
}

func TestEachFailureToConnectNamesItsCause(t *testing.T) {
	t.Parallel()
	cert, key, config := selfSigned(t)
	otherCert, otherKey, _ := selfSigned(t)
	secure := oneServer(t, &server.Options{TLSConfig: config, TLS: true, TLSVerify: true, TLSTimeout: 30})
	plain := oneServer(t, &server.Options{Username: "beacon", Password: "right"})
	full := oneServer(t, &server.Options{MaxConn: 1})
	connect(t, Options{URLs: full, Name: "first"})
	silent := listen(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	web := listen(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
		_, _ = io.Copy(io.Discard, conn)
	})

	for _, c := range []struct {
		options Options
		cause   string
	}{
		{Options{URLs: fmt.Sprint("127.0.0.1:", freePort(t))}, "refused"},
		{Options{URLs: listen(t, func(net.Conn) {})}, "the other end closed the connection"},
		{Options{URLs: silent}, "no answer within 2s"},
		{Options{URLs: web}, "is not a NATS server"},
		{Options{URLs: full}, "maximum connections"},
		{Options{URLs: plain, User: "beacon", Password: "wrong"}, "the server refuses this login"},
		{Options{URLs: plain, CAFile: cert}, "the server offers no TLS"},
		{Options{URLs: secure, CAFile: otherCert, CertFile: cert, KeyFile: key}, "unknown authority"},
		{Options{URLs: secure, CAFile: cert}, "client's certificate"},
		{Options{URLs: secure, CAFile: cert, CertFile: otherCert, KeyFile: otherKey}, "client's certificate"},
	} {
		c.options.Name = "causes"
		// On a busy machine any attempt may time out.
		eventually(t, func() error {
			_, err := Connect(t.Context(), c.options)
			return errors.Join(lacksWords(err, c.cause), lacksWords(err, "at 127.0.0.1:"))
		})
	}
}

func TestWaitingNodeTellsTheCauseAndConnectsOnceItCan(t *testing.T) {
	t.Parallel()
	relays, urls := newRelays(t, oneServer(t, new(server.Options)))
	relays[0].set(refusing)
	var causes []error
	c := connect(t, Options{URLs: urls, Name: "waiting", Wait: true, OnWait: func(cause error) {
		causes = append(causes, cause)
		if cause != nil {
			relays[0].set(passing)
		}
	}})
	refused(t, causes[0], "closed the connection")
	must(t, causes[len(causes)-1])
	eventually(t, c.answers)
}

func TestNodeLeavesAServerThatHasLostItsPeers(t *testing.T) {
	servers := ownServers(t, unadvertised)
	relays, urls := newRelays(t, servers.URLs())
	dir := t.TempDir()
	o := Options{URLs: urls, Name: "parted"}
	_, err := found(t, Options{URLs: servers.URLs(), Name: o.Name}, dir)
	must(t, err)
	n := join(t, o, dir)
	before := send(t, n.Engine)

	relays[1].set(refusing)
	relays[2].set(refusing)
	servers.Stop(0)
	servers.Options(0).Cluster.Port = freePort(t)
	servers.Options(0).Routes = []*url.URL{{Scheme: "nats", Host: fmt.Sprint("127.0.0.1:", freePort(t))}}
	must(t, servers.Restart(0))
	eventually(t, func() error {
		if name := n.cluster.conn().ConnectedServerName(); name != "nats1" {
			return fmt.Errorf("the node is at %q", name)
		}
		return nil
	})

	relays[1].set(passing)
	relays[2].set(passing)
	lists(t, n.Engine, engine.Query{}, before, send(t, n.Engine))
}

func TestWriteFailsInTimeWhenNoServerCanBeReached(t *testing.T) {
	// The promise is 5 s. The rest is for a busy machine, and is less than one round of attempts to connect.
	const limit = 5*time.Second + 3*time.Second
	for _, mode := range []relayMode{refusing, dropping, frozen} {
		t.Run(string(mode), func(t *testing.T) {
			servers := ownServers(t, unadvertised)
			relays, urls := newRelays(t, servers.URLs())
			nodes := threeNodes(t, Options{URLs: urls, Name: "unreached"})
			send(t, nodes[0].Engine)

			for _, r := range relays {
				r.set(mode)
			}
			// Writes begin while the old connection is still open, and while new ones are tried.
			var writes sync.WaitGroup
			for range 8 {
				for _, n := range nodes {
					writes.Go(func() {
						start := time.Now()
						_, err := n.Publish(newTell())
						took := time.Since(start)
						if !errors.Is(err, engine.ErrCluster) || took > limit {
							t.Errorf("a write ended after %v with %v", took, err)
						}
					})
				}
				time.Sleep(500 * time.Millisecond)
			}
			writes.Wait()

			for _, r := range relays {
				r.set(passing)
			}
			for _, n := range nodes {
				send(t, n.Engine)
			}
		})
	}
}
