package cluster

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/beacon/beacon/engine/cluster"
)

var binaries = flag.String("bin", "", "the folder with beacon and tools/nats-server; without it the tests are skipped")

const (
	insideVariable = "BEACON_TEST_IN_NAMESPACES"
	password       = "test"
	// waitLimit is how long anything may take on a machine that is busy with other things.
	waitLimit = 3 * time.Minute
)

// TestMain moves into namespaces of its own. No packet can leave them, and no process outlives the test.
func TestMain(m *testing.M) {
	flag.Parse()
	isInside := os.Getenv(insideVariable) != "" && os.Getpid() == 1
	if *binaries == "" || isInside {
		os.Exit(m.Run())
	}
	unshare, err := exec.LookPath("unshare")
	if err == nil {
		args := []string{"unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"}
		err = syscall.Exec(unshare, append(args, os.Args...), append(os.Environ(), insideVariable+"=1"))
	}
	fmt.Fprintln(os.Stderr, "these tests need unshare and nsenter of util-linux, and ip of iproute2:", err)
	os.Exit(1)
}

// site is three machines. The test's own namespace is the router between them, and where the users are.
type site struct {
	t        *testing.T
	dir      string
	machines []*machine
	builtIn  bool // Each node runs its NATS server itself.
}

type machine struct {
	address    string
	nats, node *program // They are one and the same with the built-in NATS.
	replica    string   // The name of its NATS server.
}

func (m *machine) programs() []*program { return slices.Compact([]*program{m.nats, m.node}) }

// program is one that the test starts, and only the test ends.
type program struct {
	site       *site
	name, data string
	args, env  []string
	health     string // The URL that answers 200 once it is well.
	process    *os.Process
	ended      chan struct{}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newBareSite has no machines yet. If the test fails, its files are kept.
func newBareSite(t *testing.T) *site {
	if *binaries == "" {
		t.Skip(`it takes minutes: run "make cluster-faults" or "make cluster-restart"`)
	}
	dir, err := os.MkdirTemp("", "beacon-cluster-") //nolint:usetesting // It outlives a failure.
	must(t, err)
	s := &site{t: t, dir: dir}
	t.Cleanup(s.remove)
	must(t, os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0))
	s.run("ip", "link", "set", "lo", "up")
	return s
}

// newBuiltInSite starts nothing.
func newBuiltInSite(t *testing.T, nodeFlags ...string) *site {
	s := newBareSite(t)
	s.builtIn = true
	t.Setenv("BEACON_CLUSTER_FILE", s.path("cluster.json"))
	t.Setenv("BEACON_PEERS", "10.0.1.2:7011,10.0.2.2:7011,10.0.3.2:7011")
	for number := 1; number <= 3; number++ {
		s.addMachine(number, nodeFlags)
	}
	return s
}

// newSite starts NATS servers of the operator's own.
func newSite(t *testing.T, nodeFlags ...string) *site {
	s := newBareSite(t)
	must(t, os.WriteFile(s.path("password"), []byte(password), 0o600))
	t.Setenv("BEACON_NATS", "nats://10.0.1.2:4222,nats://10.0.2.2:4222,nats://10.0.3.2:4222")
	t.Setenv("BEACON_CLUSTER", "test")
	t.Setenv("BEACON_NATS_USER", "beacon")
	t.Setenv("BEACON_NATS_PASSWORD_FILE", s.path("password"))
	for number := 1; number <= 3; number++ {
		s.addMachine(number, nodeFlags)
	}
	for _, m := range s.machines {
		m.nats.start()
	}
	for _, m := range s.machines {
		m.nats.awaitWell()
	}
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) addMachine(number int, nodeFlags []string) {
	holder := exec.CommandContext(s.t.Context(), "sleep", "infinity")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	must(s.t, holder.Start())
	pid, link := strconv.Itoa(holder.Process.Pid), fmt.Sprint("machine", number)
	router, address := fmt.Sprintf("10.0.%d.1", number), fmt.Sprintf("10.0.%d.2", number)
	inside := []string{"nsenter", "--target", pid, "--net"}
	s.run("ip", "link", "add", "name", link, "up", "type", "veth", "peer", "name", "eth0", "netns", pid)
	s.t.Cleanup(func() { _ = exec.Command("ip", "link", "delete", link).Run() }) // It may have gone with its holder.
	s.run("ip", "address", "add", router+"/24", "dev", link)
	for _, command := range []string{"link set lo up", "link set eth0 up", "address add " + address + "/24 dev eth0", "route add default via " + router} {
		s.run(slices.Concat(inside, []string{"ip"}, strings.Fields(command))...)
	}

	nats := &program{site: s, name: fmt.Sprint("nats", number), health: "http://" + address + ":8222/healthz"}
	nats.data = s.path(nats.name)
	nats.args = slices.Concat(inside, []string{filepath.Join(*binaries, "tools/nats-server"), "-c", "../../deploy/nats.conf"})
	nats.env = []string{
		"NATS_NAME=" + nats.name, "NATS_LISTEN=" + address + ":4222", "NATS_CLUSTER_LISTEN=" + address + ":6222", "NATS_MONITOR=" + address + ":8222",
		"NATS_STORE=" + strconv.Quote(nats.data), "NATS_ROUTE_PASSWORD=" + password, "NATS_BEACON_PASSWORD=" + password,
		fmt.Sprintf(`NATS_ROUTES=["%[1]s1.2:6222", "%[1]s2.2:6222", "%[1]s3.2:6222"]`, "nats://route:"+password+"@10.0."),
	}
	node := &program{site: s, name: fmt.Sprint("node", number), health: "http://" + address + ":9011/readyz"}
	node.data = s.path(node.name)
	node.args = slices.Concat(inside, []string{
		beacon(), "serve", "--data", node.data, "--node-name", node.name, "--listen", address + ":50011", "--admin", address + ":9011",
	}, nodeFlags)
	m := &machine{address: address, nats: nats, node: node, replica: nats.name}
	if s.builtIn {
		node.args = append(node.args, "--node", address+":7011")
		m.nats = node
		m.replica = fmt.Sprint("peer", number)
	}
	s.machines = append(s.machines, m)
}

func beacon() string { return filepath.Join(*binaries, "beacon") }

func (s *site) remove() {
	for _, m := range s.machines {
		m.node.end(syscall.SIGKILL)
		m.nats.end(syscall.SIGKILL)
	}
	if s.t.Failed() {
		s.t.Log("the data and the logs are in", s.dir)
	} else {
		must(s.t, os.RemoveAll(s.dir))
	}
}

func (s *site) run(args ...string) {
	s.t.Helper()
	if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
		s.t.Fatalf("%q: %v: %s", args, err, out)
	}
}

// await returns how long it waited. No program may end by itself meanwhile.
func (s *site) await(what string, holds func() bool) time.Duration {
	s.t.Helper()
	start := time.Now()
	for ; !holds(); time.Sleep(max(20*time.Millisecond, min(time.Since(start)/50, time.Second))) {
		for _, m := range s.machines {
			m.nats.wantAlive()
			m.node.wantAlive()
		}
		if time.Since(start) > waitLimit {
			s.t.Fatalf("waited %v for %s; the status is %+v", waitLimit, what, s.status())
		}
	}
	return time.Since(start)
}

// status is empty if the cluster does not say.
func (s *site) status() (status cluster.Status) {
	ctx, cancel := context.WithTimeout(s.t.Context(), waitLimit/6)
	defer cancel()
	out, _ := exec.CommandContext(ctx, beacon(), "cluster", "status", "--json").Output()
	_ = json.Unmarshal(out, &status)
	return status
}

// awaitWell waits as the manual asks of an operator before the next machine is touched.
func (s *site) awaitWell(nodes int) (status cluster.Status) {
	s.t.Helper()
	problems := 0
	if nodes == 1 {
		problems = 1 // That it is alone.
	}
	s.await("the cluster to be well", func() bool {
		status = s.status()
		return len(status.Nodes) == nodes && len(status.Problems) == problems &&
			!slices.ContainsFunc(s.machines, func(m *machine) bool { return !m.nats.well() || m.node.process != nil && !m.node.well() })
	})
	return status
}

func (p *program) start() {
	output, err := os.OpenFile(p.data+".log", os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	must(p.site.t, err)
	defer output.Close()
	command, ended := exec.Command(p.args[0], p.args[1:]...), make(chan struct{})
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), p.env...), output, output
	must(p.site.t, command.Start())
	p.process, p.ended = command.Process, ended
	go func() {
		_ = command.Wait()
		close(ended)
	}()
}

func (p *program) wantAlive() {
	select {
	case <-p.ended:
		p.site.t.Fatalf("%s has ended by itself", p.name)
	default:
	}
}

func (p *program) signal(signal syscall.Signal) { _ = p.process.Signal(signal) }

func (p *program) end(signal syscall.Signal) {
	if p.process == nil {
		return
	}
	p.signal(signal)
	select {
	case <-p.ended:
		p.process, p.ended = nil, nil
	case <-time.After(waitLimit):
		p.site.t.Fatalf("%s does not end on %v", p.name, signal)
	}
}

func (p *program) wipe() { must(p.site.t, os.RemoveAll(p.data)) }

// healthStatus is zero if there is no answer.
func (p *program) healthStatus() int {
	reply, err := (&http.Client{Timeout: 10 * time.Second}).Get(p.health)
	if err != nil {
		return 0
	}
	defer reply.Body.Close()
	return reply.StatusCode
}

func (p *program) well() bool { return p.healthStatus() == http.StatusOK }

func (p *program) awaitWell() { p.site.await(p.name+" to be well", p.well) }
