package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/beacon/beacon/internal/natstest"
)

// TestClusterScripts runs testdata/cluster/*.txtar. They have the commands of TestScripts, and
// three NATS servers at $URLS.
func TestClusterScripts(t *testing.T) {
	servers, err := natstest.Start(nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(servers.Close)
	params := scriptParams("testdata/cluster")
	setup := params.Setup
	params.Setup = func(env *testscript.Env) error {
		env.Setenv("URLS", servers.URLs())
		return setup(env)
	}
	testscript.Run(t, params)
}
