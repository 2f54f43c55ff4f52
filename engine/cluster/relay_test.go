package cluster

import (
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// relayMode is what a relay does with connections.
type relayMode string

const (
	passing  relayMode = "passing"
	refusing relayMode = "refusing" // Each is closed.
	dropping relayMode = "dropping" // What is sent is lost without a word.
	frozen   relayMode = "frozen"   // Nothing is read, as by a paused process.
)

// relay stands on loopback between clients and one NATS server.
type relay struct {
	url string

	mu    sync.Mutex
	mode  relayMode
	conns []net.Conn
}

// unadvertised keeps the servers from telling clients a way round the relays.
func unadvertised(o *server.Options) { o.Cluster.NoAdvertise = true }

// newRelays returns one for each URL, and their own URLs.
func newRelays(t *testing.T, urls string) (relays []*relay, ownURLs string) {
	var own []string
	for url := range strings.SplitSeq(urls, ",") {
		r := &relay{mode: passing}
		r.url = listen(t, func(conn net.Conn) { r.serve(conn, strings.TrimPrefix(url, "nats://")) })
		t.Cleanup(func() { r.set(refusing) })
		relays, own = append(relays, r), append(own, r.url)
	}
	return relays, strings.Join(own, ",")
}

// listen serves each connection to a port on loopback, and returns that as a NATS URL.
func listen(t *testing.T, serve func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return "nats://" + listener.Addr().String()
}

// set ends the connections too, unless they are only to fall silent or have been passing.
func (r *relay) set(mode relayMode) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if mode == refusing || r.mode != passing {
		for _, conn := range r.conns {
			_ = conn.Close()
		}
		r.conns = nil
	}
	r.mode = mode
}

func (r *relay) is(mode relayMode) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.mode == mode
}

func (r *relay) serve(client net.Conn, to string) {
	if r.is(refusing) {
		return
	}
	behind, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	defer behind.Close()
	r.mu.Lock()
	r.conns = append(r.conns, client, behind)
	r.mu.Unlock()
	go r.pass(client, behind)
	r.pass(behind, client)
}

func (r *relay) pass(from, to net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		for r.is(frozen) {
			time.Sleep(10 * time.Millisecond)
		}
		if err != nil {
			_ = to.Close()
			return
		}
		if r.is(passing) {
			_, _ = to.Write(buffer[:n])
		}
	}
}
