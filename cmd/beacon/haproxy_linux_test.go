package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"

	"github.com/rogpeppe/go-internal/testscript"
)

// scriptHAProxy does not leave the process to testscript, which would end it with SIGINT. HAProxy ignores
// that if its parent did, as under a shell's "&".
func scriptHAProxy(ts *testscript.TestScript, _ bool, args []string) {
	name, nodes := args[0], args[1:]
	scriptFreePort(ts, false, []string{name + "_ADDR"})
	front := ts.Getenv(name + "_ADDR")
	ts.Setenv(name, "11="+front)

	haproxy := exec.Command("haproxy", "-db", "-f", "../../deploy/haproxy.cfg")
	haproxy.Env = []string{"BEACON_FRONT=" + front, "BEACON_FRONT_CONNECTIONS=100"}
	for i, node := range nodes {
		if ts.Getenv(node+"_ADDR") == "" { // It has not been served yet.
			scriptFreePort(ts, false, []string{node + "_ADDR", node + "_ADMIN"})
		}
		_, adminPort, err := net.SplitHostPort(ts.Getenv(node + "_ADMIN"))
		ts.Check(err)
		variable := fmt.Sprintf("BEACON_NODE%d", i+1)
		haproxy.Env = append(haproxy.Env, variable+"="+ts.Getenv(node+"_ADDR"), variable+"_ADMIN="+adminPort)
	}
	output, err := os.Create(ts.MkAbs(name + ".err"))
	ts.Check(err)
	defer output.Close()
	haproxy.Stderr = output
	ts.Check(haproxy.Start())
	ts.Defer(func() {
		_ = haproxy.Process.Kill()
		_ = haproxy.Wait()
	})
}
