//go:build linux

package server

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/beacon/beacon/qmail/wire"
)

// The node has two addresses of each family, and its clients use the second.
func TestMigrationPagesRedirectStepsKeepEveryConnectionOpen(t *testing.T) {
	for name, addresses := range map[string][3]string{
		"IPv4": {"192.0.2.1/24", "192.0.2.2/24", "192.0.2.9/24"},
		"IPv6": {"2001:db8::1/64 nodad", "2001:db8::2/64 nodad", "2001:db8::9/64 nodad"},
	} {
		t.Run(name, func(t *testing.T) {
			if inOwnNetwork(t) {
				followRedirectSteps(t, addresses[0], addresses[1], addresses[2])
			}
		})
	}
}

func followRedirectSteps(t *testing.T, first, second, clients string) {
	outside := connectOutside(t, clients, first, second)
	host, _, _ := strings.Cut(second, "/")
	port := net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(host), 50011))
	raidax, err := net.Listen("tcp", ":50011")
	must(t, err)
	serveStandIn(t, raidax, mirror)
	run(t, Options{Upstream: "127.0.0.1:50011"}, func(s *Server) { s.options.Listen = net.JoinHostPort(host, "50111") })

	askRaidax := func(c client) {
		r := wait(bob, wire.Wait{NoPark: true})
		c.write(r.packet).expectBytes(r.packet)
	}
	askBeacon := func(c client) {
		r := wait(bob, wire.Wait{NoPark: true})
		c.write(r.packet).expect(wire.StatusOK, r)
	}
	relay := func(c client) { c.write(foreign).expectBytes(foreign) }
	var checks []func()
	step := func(command string, newConnections ...func(client)) {
		t.Log("after", command)
		must(t, shell(command))
		for _, use := range newConnections {
			var conn *net.TCPConn
			must(t, outside(func() (err error) { conn, err = net.DialTCP("tcp", nil, port); return err }))
			t.Cleanup(func() { conn.Close() })
			must(t, conn.SetDeadline(time.Now().Add(testTimeout)))
			checks = append(checks, func() { use(client{conn, t}) })
		}
		for _, check := range checks {
			check()
		}
	}
	load, lift := documentedNft(t, "Redirect the port"), documentedNft(t, "Restart or roll back")
	step("true", askRaidax)
	step(load, askBeacon, relay)
	step(load, askBeacon)
	step(`nft 'flush ruleset; include "./deploy/redirect.nft"'`, askBeacon) // A reload of /etc/nftables.conf.
	step(lift, askRaidax)
	step(load, askBeacon)
}

// documentedNft returns the first nft command under a heading of the migration page.
func documentedNft(t *testing.T, heading string) string {
	match := regexp.MustCompile(`(?s)\n## ` + heading + `\n.*?\n(nft [^\n]*)`).FindStringSubmatch(readText(t, "../docs/migration.md"))
	if match == nil {
		t.Fatalf("the migration page has no nft command under %q", heading)
	}
	return match[1]
}

// inOwnNetwork reports whether the test is alone in a new network namespace. If not, it runs the
// test again in one, where it needs no privilege and cannot touch the machine's firewall.
func inOwnNetwork(t *testing.T) bool {
	const marker = "REDIRECT_TEST_OUTER_NETWORK"
	network, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		t.Skip(err)
	}
	if outer := os.Getenv(marker); outer != "" && outer != network {
		return true
	}
	again := exec.Command(os.Args[0], "-test.v", "-test.timeout=2m", "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), marker+"="+network, "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	switch output, err := again.CombinedOutput(); {
	case again.ProcessState == nil:
		t.Skipf("cannot make a network namespace: %v", err)
	case err != nil:
		t.Fatalf("%v\n%s", err, output)
	case strings.Contains(string(output), "--- SKIP"):
		t.Skipf("%s", output)
	}
	return false
}

// connectOutside makes a second namespace with a cable to ours, and returns a way to run in it.
// It skips the test if the tools or the kernel's modules are missing.
func connectOutside(t *testing.T, theirs, ourFirst, ourSecond string) (outside func(func() error) error) {
	jobs, results := make(chan func() error), make(chan error)
	t.Cleanup(func() { close(jobs) })
	go func() {
		runtime.LockOSThread() // The thread ends with the goroutine, and its namespace with it.
		for job := range jobs {
			results <- job()
		}
	}()
	outside = func(job func() error) error { jobs <- job; return <-results }
	need := func(err error) {
		if err != nil {
			t.Skipf("needs nft, ip, and a kernel with veth and NAT: %v", err)
		}
	}
	var thread int
	need(outside(func() error { thread = unix.Gettid(); return unix.Unshare(unix.CLONE_NEWNET) }))
	need(shell(`nft --check 'table inet probe { chain c { type nat hook prerouting priority 0; fib daddr type local ct state new redirect; }; }'`))
	need(shell("ip link set lo up && ip link add name inside type veth peer name outside netns " + strconv.Itoa(thread) +
		" && ip address add dev inside " + ourFirst + " && ip address add dev inside " + ourSecond + " && ip link set inside up"))
	need(outside(func() error { return shell("ip address add dev outside " + theirs + " && ip link set outside up") }))
	return outside
}

// shell runs a command in the project's root, and in the calling thread's namespace.
func shell(command string) error {
	cmd := exec.Command("sh", "-c", command)
	cmd.Dir = ".."
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", command, err, output)
	}
	return nil
}

func TestConnectionTrackingIsLoadedBeforeItsSettingIsApplied(t *testing.T) {
	for path, want := range map[string]string{
		"../deploy/sysctl.conf":       "net.netfilter.nf_conntrack_max =",
		"../deploy/modules-load.conf": "\nnf_conntrack\n",
		"../docs/install.md":          "deploy/modules-load.conf /etc/modules-load.d/",
	} {
		if !strings.Contains(readText(t, path), want) {
			t.Errorf("%s lacks %q", path, want)
		}
	}
}
