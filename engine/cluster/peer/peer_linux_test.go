package peer

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/beacon/beacon/internal/ports"
)

// patience only bounds a failing test.
const patience = time.Minute

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func fileOnLoopback(t *testing.T) *File {
	t.Parallel()
	var reserved ports.Set
	t.Cleanup(reserved.Release)
	var addresses []string
	for range 3 {
		address, err := reserved.Reserve()
		must(t, err)
		addresses = append(addresses, address.String())
	}
	return newFile(t, addresses)
}

// start runs a peer until the test ends, or it is closed.
func start(t *testing.T, file *File, self Peer) *Server {
	dir, err := OpenDir(t.TempDir(), file, self.Address, quiet)
	must(t, err)
	t.Cleanup(func() { must(t, dir.Close()) })
	s, err := Start(t.Context(), dir, self, "", quiet)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func dial(t *testing.T, address string) net.Conn {
	conn, err := net.Dial("tcp", address)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

// greets reports whether NATS sends its first line.
func greets(conn io.Reader) bool {
	line, _ := bufio.NewReader(conn).ReadString('\n')
	return strings.HasPrefix(line, "INFO ")
}

// answers reports whether NATS serves a client.
func answers(conn io.ReadWriter) bool {
	_, _ = fmt.Fprint(conn, "CONNECT {\"verbose\":false}\r\nPING\r\n")
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		if lines.Text() == "PONG" {
			return true
		}
	}
	return false
}

func TestSettingsSyncEveryWriteAndNameEveryVoter(t *testing.T) {
	file := newFile(t, []string{"a:1", "b:1", "c:1", "d:1", "e:1"})
	o := natsOptions(file, file.Peers[1], "replica")
	if !o.SyncAlways || !o.NoSigs || o.ServerName != "peer2" || len(o.Routes) != 5 {
		t.Errorf("sync: %v, no signals: %v, name: %s, routes: %v", o.SyncAlways, o.NoSigs, o.ServerName, o.Routes)
	}
}

func TestOnlyThoseWhoHaveTheFileGetIn(t *testing.T) {
	file := fileOnLoopback(t)
	self := file.Peers[0]
	running := start(t, file, self).nats.Load().server

	// These two trust the peer, so it is the peer that must refuse them.
	withoutKey := file.tls.Clone()
	withoutKey.Certificates = nil
	withOtherKey := file.tls.Clone()
	withOtherKey.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return &newFile(t, threeAddresses).tls.Certificates[0], nil
	}
	doors := map[string]func(*tls.Config) bool{
		"as a client": func(config *tls.Config) bool {
			conn := dial(t, self.Address)
			_, _ = conn.Write([]byte{firstOfClient})
			return answers(tls.Client(conn, config))
		},
		"as a route": func(config *tls.Config) bool { return greets(tls.Client(dial(t, self.Address), config)) },
		"at the routes' port": func(config *tls.Config) bool {
			return greets(tls.Client(dial(t, running.ClusterAddr().String()), config))
		},
		"at the clients' port": func(config *tls.Config) bool {
			conn := dial(t, running.Addr().String())
			return greets(conn) && answers(tls.Client(conn, config))
		},
	}
	for door, getsIn := range doors {
		if !getsIn(file.tls) {
			t.Errorf("the file's key does not get in %s", door)
		}
		if getsIn(withoutKey) || getsIn(withOtherKey) {
			t.Errorf("a stranger gets in %s", door)
		}
	}
	for _, address := range []string{self.Address, running.Addr().String(), running.ClusterAddr().String()} {
		if answers(dial(t, address)) {
			t.Errorf("%s answers without TLS", address)
		}
	}
	refused(t, newFile(t, threeAddresses).Probe(t.Context(), self.Address), "the file of another cluster")
}

func TestIdleStrangersKeepNoNodeOut(t *testing.T) {
	file := fileOnLoopback(t)
	self := file.Peers[0]
	start(t, file, self)
	admitted, err := file.Dial(t.Context(), self.Address, unwrapped)
	must(t, err)
	defer admitted.Close()
	if !greets(admitted) {
		t.Fatal("a node is not greeted")
	}
	for range maxStrangers + 1 {
		dial(t, self.Address)
	}
	must(t, file.Probe(t.Context(), self.Address))
	if !answers(admitted) {
		t.Error("the strangers have pushed a node out")
	}
}

func TestServerIsStartedAgainOnceJetStreamHasTurnedItselfOff(t *testing.T) {
	file := fileOnLoopback(t)
	s := start(t, file, file.Peers[0])
	first := s.nats.Load()
	must(t, first.server.ShutdownJetStream())
	eventually(t, "another run", func() bool {
		next := s.nats.Load()
		return next != nil && next != first && next.server.JetStreamEnabled()
	})
}

func TestFatalErrorEndsOnlyTheServersRun(t *testing.T) {
	file := fileOnLoopback(t)
	s := start(t, file, file.Peers[0])
	first := s.nats.Load()
	first.server.Fatalf("the disk is gone")
	eventually(t, "another run", func() bool {
		next := s.nats.Load()
		return next != nil && next != first
	})
}

func TestOnlyTheServersOwnWordsOfAWriteErrorEndItsRun(t *testing.T) {
	file := fileOnLoopback(t)
	s := start(t, file, file.Peers[0])
	first := s.nats.Load()
	natsLogger{first}.Errorf("TLS route handshake error: %v", "a certificate for ://critical write error")
	if first.failure.Load() != nil {
		t.Fatal("a stranger's words ended the run")
	}
	natsLogger{first}.Errorf("Critical write error: %v", "no space left")
	eventually(t, "another run", func() bool { return s.nats.Load() != first })
}

// A write that times out ends a TLS connection, so a socket with short deadlines must lie under it.
func TestDialRunsTLSOverTheCallersSocket(t *testing.T) {
	file := fileOnLoopback(t)
	start(t, file, file.Peers[0])
	type socket struct{ net.Conn }
	conn, err := file.Dial(t.Context(), file.Peers[0].Address, func(tcp net.Conn) net.Conn { return socket{tcp} })
	must(t, err)
	defer conn.Close()
	if _, isUnder := conn.(*tls.Conn).NetConn().(socket); !isUnder || !greets(conn) {
		t.Fatalf("the socket is under TLS: %t", isUnder)
	}
}

func TestOnlyReplicasAreRemovedFromTheirFolder(t *testing.T) {
	file := fileOnLoopback(t)
	dir, err := OpenDir(t.TempDir(), file, file.Peers[0].Address, quiet)
	must(t, err)
	defer dir.Close()
	const earlier = "abcdefgh2345"
	stays := map[string]bool{earlier: false, "zbcdefgh2345.removed": false, earlier + ".bak": true, "photos": true, file.Journal: true}
	for name := range stays {
		must(t, os.MkdirAll(replicaPath(dir.dir, name), 0o700))
	}
	must(t, dir.RemoveOtherReplicas())
	for name, want := range stays {
		_, err := os.Stat(replicaPath(dir.dir, name))
		if isThere := err == nil; isThere != want {
			t.Errorf("%s is there: %t", name, isThere)
		}
	}
}

func TestRunAsRootLeavesAReplicaOfTheStoresOwner(t *testing.T) {
	const owner = 12345
	path := t.TempDir()
	if os.Geteuid() != 0 || os.Chown(path, owner, owner) != nil {
		t.Skip("it takes root")
	}
	file := fileOnLoopback(t)
	dir, err := OpenDir(path, file, file.Peers[0].Address, quiet)
	must(t, err)
	defer dir.Close()
	s, err := Start(t.Context(), dir, file.Peers[0], "", quiet)
	must(t, err)
	s.Close()
	must(t, filepath.Walk(path, func(name string, info fs.FileInfo, err error) error {
		must(t, err)
		if stat, ok := info.Sys().(*syscall.Stat_t); !ok || stat.Uid != owner {
			t.Errorf("%s is not the owner's", name)
		}
		return nil
	}))
}

// afterMove returns a copy of the file in which the first peer has another address.
func afterMove(t *testing.T, file *File) *File {
	var reserved ports.Set
	t.Cleanup(reserved.Release)
	address, err := reserved.Reserve()
	must(t, err)
	changed, err := parseFile([]byte(textOf(t, file)))
	must(t, err)
	_, err = changed.Move(file.Peers[0].Address, address.String())
	must(t, err)
	return changed
}

func TestPeerThatHasMovedDoesNotStartAtItsOldAddress(t *testing.T) {
	old := fileOnLoopback(t)
	current := afterMove(t, old)
	start(t, old, old.Peers[1])
	start(t, current, current.Peers[0]).Close()

	// No file that the old machine can reach knows of the move.
	dir, err := OpenDir(t.TempDir(), old, old.Peers[0].Address, quiet)
	must(t, err)
	defer dir.Close()
	_, err = Start(t.Context(), dir, old.Peers[0], "", quiet)
	refused(t, err, "has moved from "+old.Peers[0].Address+" to "+current.Peers[0].Address)
}

func TestPeerThatIsMovedWhileItRunsStopsItsServer(t *testing.T) {
	old := fileOnLoopback(t)
	current := afterMove(t, old)
	left := start(t, old, old.Peers[0])
	moved := start(t, current, current.Peers[0])
	eventually(t, "the old server to stop", func() bool { return left.nats.Load() == nil })
	refused(t, left.startNATS(), "has moved")
	must(t, moved.checkNotMoved())
}

func TestLeaderHandsOverBeforeItStops(t *testing.T) {
	file := fileOnLoopback(t)
	var runs []*natsServer
	for _, p := range file.Peers {
		runs = append(runs, start(t, file, p).nats.Load())
	}
	var leader *natsServer
	eventually(t, "a leader whom all follow", func() bool {
		for _, run := range runs {
			if run.server.JetStreamIsLeader() {
				leader = run
			}
		}
		return leader != nil && len(leader.server.JetStreamClusterPeers()) == len(runs)
	})
	leader.handOver()
	if leader.server.JetStreamIsLeader() {
		t.Error("it still leads")
	}
	eventually(t, "another leader", func() bool {
		return countLeaders(runs) == 1
	})
}

func countLeaders(runs []*natsServer) (count int) {
	for _, run := range runs {
		if run.server.JetStreamIsLeader() {
			count++
		}
	}
	return count
}
