package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// TestLocalClusterDoesWhatItPrints types the commands that "make cluster" suggests, which kill a
// node. Then it sends a Tell through the HAProxy configuration of deploy/.
func TestLocalClusterDoesWhatItPrints(t *testing.T) {
	if *binaries == "" {
		t.Skip(`run "make cluster-faults"`)
	}
	s := &site{t: t, dir: t.TempDir()}
	s.run("ip", "link", "set", "lo", "up")
	t.Chdir(filepath.Dir(*binaries))
	script := s.startUntilCleanup("script", nil, "deploy/local-cluster.sh", s.path("cluster"), "24000")
	var printed []byte
	s.await("the suggestions", func() bool {
		script.wantAlive()
		printed, _ = os.ReadFile(script.data + ".log")
		return strings.Contains(string(printed), "Ctrl-C")
	})
	commands := strings.Join(regexp.MustCompile(`(?m)^  .*\n`).FindAllString(string(printed), -1), "")
	// The last one is the status, which fails because it has a problem to report.
	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	defer cancel()
	out, _ := exec.CommandContext(ctx, "sh", "-ec", commands).CombinedOutput()
	if !regexp.MustCompile(`(?s)sent to 2@bit.*from 1@bit.*Problem: `).Match(out) {
		t.Fatalf("these commands:\n%sprinted:\n%s", commands, out)
	}

	if _, err := exec.LookPath("haproxy"); err != nil {
		t.Skip("haproxy is not installed")
	}
	env := []string{"BEACON_FRONT=127.0.0.1:50011", "BEACON_FRONT_CONNECTIONS=100"}
	for n := 1; n <= 3; n++ {
		env = append(env, fmt.Sprintf("BEACON_NODE%d=127.0.0.1:2400%[1]d", n), fmt.Sprintf("BEACON_NODE%d_ADMIN=2401%[1]d", n))
	}
	haproxy := s.startUntilCleanup("haproxy", env, "haproxy", "-db", "-f", "deploy/haproxy.cfg")
	tell := []string{beacon(), "tell", "--server", "127.0.0.1:50011", "--key", s.path("cluster/keys/00060000000001.key"), "--to", "2@bit"}
	s.await("a Tell to pass HAProxy", func() bool {
		haproxy.wantAlive()
		return exec.CommandContext(ctx, tell[0], tell[1:]...).Run() == nil
	})
	for range 6 { // None may go to the node that is gone.
		s.run(tell...)
	}
}

func (s *site) startUntilCleanup(name string, env []string, args ...string) *program {
	p := &program{site: s, name: name, data: s.path(name), args: args, env: env}
	p.start()
	s.t.Cleanup(func() { p.end(syscall.SIGTERM) })
	return p
}
