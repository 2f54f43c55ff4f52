package main

import (
	"net"
	"os"
	"os/exec"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// The scripts in testdata/remote need an address that is not loopback, so the test runs again in a
// network namespace of its own. There "remoteserver VAR ADDR" is oldserver on such an address.
func TestListenerBeyondLoopback(t *testing.T) {
	const (
		insideVariable = "LISTEN_TEST_IN_OWN_NETWORK"
		host           = "192.0.2.1"
		makeNetwork    = "PATH=$PATH:/usr/sbin:/sbin && ip link set lo up && ip address add " + host + " dev lo"
	)
	if os.Getenv(insideVariable) == "" {
		if output, err := exec.Command("unshare", "-rn", "sh", "-c", makeNetwork).CombinedOutput(); err != nil {
			t.Skipf("cannot make a network namespace: %v\n%s", err, output)
		}
		again := exec.Command("unshare", "-rn", "sh", "-c", makeNetwork+` && exec "$@"`, "sh", os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=5m")
		again.Env = append(os.Environ(), insideVariable+"=1")
		if output, err := again.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	params := scriptParams("testdata/remote")
	params.Cmds["remoteserver"] = func(ts *testscript.TestScript, _ bool, args []string) {
		listener, err := net.Listen("tcp", host+":0")
		ts.Check(err)
		ts.Defer(func() { _ = listener.Close() })
		ts.Setenv(args[0], listener.Addr().String())
		beacon := args[1]
		go func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				go relayOneOldRequest(conn, beacon)
			}
		}()
	}
	testscript.Run(t, params)
}
