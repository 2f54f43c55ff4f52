package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/beacon/beacon/internal/natstest"
)

// TestClusterScripts runs testdata/cluster/*.txtar. They have the commands of TestScripts, flip, and
// three NATS servers at $URLS. They also have:
//
//	haproxy NAME NODE1 NODE2 NODE3   start HAProxy with the shipped file, in front of three names of "serve".
//	                                 It sets $NAME for --server, and writes to NAME.err
func TestClusterScripts(t *testing.T) {
	servers, err := natstest.Start(nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(servers.Close)
	params := scriptParams("testdata/cluster")
	params.Cmds["haproxy"] = scriptHAProxy
	params.Cmds["flip"] = scriptFlip
	setup := params.Setup
	params.Setup = func(env *testscript.Env) error {
		env.Setenv("URLS", servers.URLs())
		return setup(env)
	}
	testscript.Run(t, params)
}
